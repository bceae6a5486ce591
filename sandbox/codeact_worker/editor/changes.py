"""The part of a file that an edit has changed, from which the host makes the diff that the user sees."""

from __future__ import annotations

from codeact_worker.protocol.encoding import common_prefix_length, encoding_of, printable
from codeact_worker.protocol.result import CONTEXT_LINES, MAX_CHANGE_CHARS, FileChange, Refusal

_MAX_FILE_BYTES = 2 * 1024 * 1024


def change_of(
    name: str, before: bytes | None, after: bytes, encoding_name: str | None = None, is_rewrite: bool = False
) -> FileChange | None:
    """Return the changed lines with their context, or None if they are too many or are not text.

    A rewrite that keeps under half of the old lines gives None too. The model may never have read those, as with a
    `.env`, and they would end up in the log.
    """
    if max(len(before or b""), len(after)) > _MAX_FILE_BYTES:
        return None
    try:
        old = encoding_of(before or b"", encoding_name).decode(before or b"")
        new = encoding_of(after, encoding_name).decode(after)
    except Refusal:
        return None
    if is_rewrite and not _keeps_most(old, new):
        return None
    same_start = common_prefix_length(old, new)
    same_end = common_prefix_length(old[same_start:][::-1], new[same_start:][::-1])
    start = _context_start(old, same_start)
    after_context = len(old) - _context_end(old, len(old) - same_end)
    old_part = old[start : len(old) - after_context]
    new_part = new[start : len(new) - after_context]
    if len(old_part) + len(new_part) > MAX_CHANGE_CHARS or "\0" in old_part or "\0" in new_part:
        return None
    return FileChange(
        old_name=None if before is None else printable(name),
        name=printable(name),
        line=old.count("\n", 0, start) + 1,
        old=printable(old_part),
        new=printable(new_part),
    )


def deletion_of(name: str) -> FileChange:
    """Its content is left out, since the model may never have read it."""
    return FileChange(old_name=printable(name), name=None, line=1, old="", new="")


def _keeps_most(old: str, new: str) -> bool:
    old_lines = set(filter(None, map(str.strip, old.splitlines())))
    return 2 * len(old_lines.intersection(map(str.strip, new.splitlines()))) >= len(old_lines)


def _context_start(text: str, offset: int) -> int:
    """Return where the context begins that comes before the line with this offset."""
    for _ in range(CONTEXT_LINES + 1):
        offset = text.rfind("\n", 0, offset)
        if offset < 0:
            return 0
    return offset + 1


def _context_end(text: str, offset: int) -> int:
    """Return where the context ends that comes after the line with this offset."""
    for _ in range(CONTEXT_LINES + 1):
        offset = text.find("\n", offset) + 1
        if offset == 0:
            return len(text)
    return offset
