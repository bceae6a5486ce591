"""Finds a file whose name looks like the one given, and refuses a new name that cannot have been meant.

macOS stores `é` as `e` and an accent (NFD), while people and models type one character (NFC).
"""

from __future__ import annotations

import os
import re
import unicodedata
from pathlib import Path

from codeact_worker.protocol.result import Refusal


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def as_stored(path: str | Path) -> Path:
    """Return the path with each part that exists spelt as it is on disk. An exact match always wins."""
    stored = Path()
    for part in Path(os.path.expanduser(path)).parts:
        if part.isascii() or os.path.lexists(stored / part):
            stored /= part
        else:
            stored /= _look_alike(stored, part)
    return stored


def check_new_name(given: str, path: Path) -> None:
    """Refuse the path of a new file if it was written for a shell, or names a folder."""
    if given.endswith("/"):
        raise Refusal(f"Nothing changed: {given} names a folder. Give a file's path, and its folders are made too.")
    has_variable = bool(re.match(r"\$\{?[A-Z_]+\}?/", given)) and not path.parent.exists()
    if has_variable or "\\ " in given or "\n" in given:
        raise Refusal(
            f"Nothing changed: a path is taken as it is, so write {given!r} without variables, escapes or line breaks."
        )


def spelling_notes(given: Path, stored: Path) -> list[str]:
    if given == stored:
        return []
    return [f"On disk the name is in another Unicode form, which the shell and open() need: {str(stored)!a}"]


def _look_alike(folder: Path, name: str) -> str:
    try:
        matches = sorted(entry for entry in os.listdir(folder) if composed(entry) == composed(name))
    except OSError:
        return name
    if len(matches) > 1:
        raise Refusal(f"{folder} has several names that look like {name}: {matches!a}. Give one of them exactly.")
    return matches[0] if matches else name
