"""What happened to a path whose change undo cannot take back, and how a report says so."""

from enum import Enum
from typing import NamedTuple


class ChangeKind(Enum):
    """These are the ways in which a path without a checkpoint can change, each worded for one path and for many."""

    MADE = ("was made", "were made")
    CHANGED = ("was changed", "were changed")
    DELETED = ("was deleted", "were deleted")
    MOVED = ("was moved", "were moved")
    MODE_CHANGED = ("had its mode changed", "had its mode changed")
    RECREATED = (
        "went missing in the turn, and something is there again",
        "went missing in the turn, and something is there again",
    )
    UNWATCHED = ("may have changed", "may have changed")

    def __init__(self, singular: str, plural: str) -> None:
        self.singular = singular
        self.plural = plural


class UncoveredChange(NamedTuple):
    """This is a change to one path that can be named but not taken back."""

    kind: ChangeKind
    detail: str = ""
    """What the report adds after a colon, such as where a file was moved to."""

    def describe(self) -> str:
        """Return the words that follow the path's name in a report."""
        return f"{self.kind.singular}: {self.detail}" if self.detail else self.kind.singular
