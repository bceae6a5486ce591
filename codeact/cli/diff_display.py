"""Diffs as styled lines: with line numbers for a person, and as they are for a pipe."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from codeact.actions import FileAccess
from codeact.diffs import DiffLine, lines_of, numbered, unified_diff
from codeact.text import exact
from codeact_worker.protocol.patch_format import ADD, DELETE, parse
from codeact_worker.protocol.result import Refusal

_MARKS = {"context": " ", "removed": "-", "added": "+"}
_STYLES = {"+": "green", "-": "red", "@": "cyan"}

_StyledLine = list[tuple[str, str]]


def no_changes(all_turns: bool) -> str:
    return "The conversation changed no file." if all_turns else "The last turn changed no file."


def print_diff(console: Console, lines: list[str]) -> None:
    """Print a whole diff. Laying it out as a `Text` would take a second for 10,000 lines."""
    segments = []
    for line in _with_numbers(list(numbered(lines))) if console.is_terminal else map(_as_it_is, lines):
        segments += [Segment(text, Style.parse(style) if style else None) for text, style in line]
        segments.append(Segment.line())
    console.print(Segments(segments))


def diff_text(diff: str, names_files: bool) -> Text:
    """Return a unified diff with its line numbers."""
    lines = [line for line in numbered(lines_of(diff)) if names_files or line.kind != "file"]
    return _joined(_with_numbers(lines))


def unnumbered_text(lines: Iterable[str]) -> Text:
    """Return changed lines of which it is not known where in the file they lie."""
    return _joined(map(_as_it_is, lines))


def patch_text(patch: str) -> Text:
    """Return a patch as the model wrote it, with each file's header in bold."""
    lines = [line for line in patch.strip().split("\n") if line.rstrip() not in ("*** Begin Patch", "*** End Patch")]
    return _joined([(exact(line.rstrip()), "bold")] if line.startswith("***") else _as_it_is(line) for line in lines)


def changed_lines(access: FileAccess) -> list[str]:
    """Return the lines of the change that the call's arguments tell, without the diff's header."""
    if access.diff is not None:
        return access.diff.split("\n")[2:-1]
    lines = list(unified_diff(lines_of(access.old), lines_of(access.new)))[1:]
    return ["@@" if line.startswith("@@") else line for line in lines]


def paths_written_anew(patch: str) -> list[str]:
    """Return the paths at which the patch would replace an existing file without showing its deletion."""
    try:
        sections = parse(patch)
    except Refusal:
        return []
    deleted = {section.path for section in sections if section.action == DELETE}
    paths = (section.path if section.action == ADD else section.destination for section in sections)
    return [path for path in dict.fromkeys(paths) if path and path not in deleted]


def _with_numbers(lines: list[DiffLine]) -> Iterator[_StyledLine]:
    width = 2 + len(str(max((line.number or 0 for line in lines), default=0)))
    for line in lines:
        if line.kind == "gap":
            yield [("...".rjust(width), "dim")]
        elif line.kind in _MARKS:
            mark = _MARKS[line.kind]
            yield [(f"{line.number:>{width}} ", "dim"), (mark + exact(line.text).expandtabs(4), _STYLES.get(mark, ""))]
        else:
            yield [(exact(line.text), "bold" if line.kind == "file" else "")]


def _as_it_is(line: str) -> _StyledLine:
    return [(exact(line.removesuffix("\r")), _STYLES.get(line[:1], ""))]


def _joined(lines: Iterable[_StyledLine]) -> Text:
    return Text("\n", tab_size=4).join(Text.assemble(*line) for line in lines)
