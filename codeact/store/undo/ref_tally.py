"""Keeps a report short when a turn changed hundreds of refs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum

_PLURALS = {"refs/tags/": "tags", "refs/remotes/": "remote-tracking branches"}
_MAX_NAMED_OF_A_KIND = 20


class RefOutcome(Enum):
    """An outcome says what undo does with a ref. Each value is the wording that ends a sentence of the report."""

    RESTORED = "put back"
    REMOVED = "removed"
    KEPT_NEW = "made by the turn, and kept"
    KEPT_MOVED = "moved by the turn, and kept"


class RefTally:
    """The tally counts tags and remote-tracking branches that are too many to name, as after a fetch."""

    def __init__(self, names: Iterable[str]) -> None:
        totals = Counter(map(_plural_of, names))
        self._many = {plural for plural, total in totals.items() if plural and total > _MAX_NAMED_OF_A_KIND}
        self._counts: Counter[tuple[str, RefOutcome]] = Counter()

    def count_if_many(self, name: str, outcome: RefOutcome) -> bool:
        """Count the ref if it is one of many, and tell whether it is."""
        plural = _plural_of(name)
        if plural in self._many:
            self._counts[plural, outcome] += 1
        return plural in self._many

    def sentences(self, *outcomes: RefOutcome) -> Iterator[str]:
        for (plural, outcome), count in self._counts.items():
            if outcome in outcomes:
                yield f"{count:,} of the {plural} {'was' if count == 1 else 'were'} {outcome.value}."


def _plural_of(name: str) -> str:
    return next((plural for prefix, plural in _PLURALS.items() if name.startswith(prefix)), "")
