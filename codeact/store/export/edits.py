"""The change that a call made to files, or asked for, as the lines of a diff."""

from collections.abc import Iterator
from dataclasses import dataclass

from codeact.actions import FileAccess, Patch
from codeact.builtin.catalog import action_of
from codeact.diffs import DiffLine, lines_of, numbered, unified_diff
from codeact.store.export.transcript import Action

_DIFF_MARKS = (" ", "+", "-", "@@")
_PATCH_FRAME = ("*** Begin Patch", "*** End Patch", "*** End of File")


@dataclass(frozen=True)
class Edit:
    """A change to files, in the two forms that the exports show."""

    text: str
    """What goes in a `diff` fence."""
    lines: list[DiffLine]
    """They have numbers only if the result told where the change landed."""
    is_made: bool


def edit_of(action: Action) -> Edit | None:
    """Return what the call really changed if its result tells, and else what its arguments ask for."""
    result = action.result
    is_made = result is not None and not action.trouble
    does = action_of(action.call)
    if result and is_made:
        if result.diff:
            return _from_diff(result.diff)
        if isinstance(does, FileAccess) and does.result_is_diff and _is_whole_diff(result.output):
            return _from_diff(result.output)
    if isinstance(does, Patch):
        return Edit(does.text, list(_patch_lines(does.text)), is_made)
    if isinstance(does, FileAccess) and (hunks := list(unified_diff(lines_of(does.old), lines_of(does.new)))):
        text = "\n".join("@@" if line.startswith("@@") else line for line in hunks[1:])
        return Edit(text, [line._replace(number=None) for line in numbered(hunks)], is_made)
    return None


def _from_diff(diff: str) -> Edit:
    return Edit(diff.removesuffix("\n"), list(numbered(lines_of(diff))), is_made=True)


def _is_whole_diff(output: str) -> bool:
    """A long output has lost its middle, after which the numbers would be wrong, and a hook may have replaced it."""
    return output.startswith("--- ") and all(line.startswith(_DIFF_MARKS) for line in lines_of(output))


def _patch_lines(patch: str) -> Iterator[DiffLine]:
    """Read a patch line by line, so that one which is not valid can be shown too."""
    for line in lines_of(patch.strip()):
        if line.rstrip() in _PATCH_FRAME:
            continue
        if line.startswith("*** "):
            yield DiffLine("file", line.removeprefix("*** "))
        elif line.startswith("@@"):
            yield DiffLine("gap", line.removeprefix("@@").strip())
        elif line.startswith("+"):
            yield DiffLine("added", line[1:])
        elif line.startswith("-"):
            yield DiffLine("removed", line[1:])
        else:
            yield DiffLine("context", line.removeprefix(" "))
