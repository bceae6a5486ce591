"""What an action gives back."""

from __future__ import annotations

from typing import Literal, TypedDict

# Providers refuse larger images, and would then refuse every later request too.
MAX_IMAGE_BYTES = 3_750_000
CONTEXT_LINES = 3
MAX_CHANGE_CHARS = 500_000

State = Literal["done", "running", "waiting_for_input", "interrupted", "lost"]


class Refusal(Exception):
    """The error for an action that was not done. The message says why, and what to do instead."""


class Image(TypedDict):
    """An image for the model to see, with its bytes in base64."""

    media_type: str
    base64: str


class FileChange(TypedDict):
    """The changed part of a file, before and after, with some lines of context."""

    old_name: str | None
    """It is None for a new file."""
    name: str | None
    """It is None for a file that was deleted."""
    line: int
    """The number of the first line of both texts."""
    old: str
    new: str


class Result(TypedDict, total=False):
    """The outcome of one action, as the worker sends it to the host."""

    output: str
    notes: list[str]
    exit_code: int
    is_error: bool
    state: State
    images: list[Image]
    changes: list[FileChange]
