"""Calls, results and diffs as styled text. Nothing that a user, a model or a tool wrote is read as markup."""

import json
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from codeact.actions import Action, Answer, Code, FileAccess, Patch, Thought
from codeact.builtin.catalog import action_of
from codeact.diffs import unified_diff
from codeact.events import Call
from codeact.text import inert
from codeact_worker.protocol.patch_format import ADD, DELETE, parse
from codeact_worker.protocol.result import Refusal

_SHOWN_LINES = 12
_SHOWN_WIDTH = 300
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def plain(text: str, style: str = "") -> Text:
    return Text(inert(text), style=style, tab_size=4)


def folded(text: Text, max_lines: int = _SHOWN_LINES) -> Text:
    lines = list(text.split())
    half = max_lines // 2
    if len(lines) > max_lines + 1:
        lines[half:-half] = [Text(f"... {len(lines) - 2 * half} more lines", "dim italic")]
    return Text("\n").join(line if len(line) <= _SHOWN_WIDTH else line[:_SHOWN_WIDTH] + "..." for line in lines)


def last_lines(console: Console, renderable: RenderableType) -> Segments:
    """Return as many of its last lines as a live area may take."""
    lines = console.render_lines(renderable, pad=False, new_lines=True)
    shown = (
        lines[-min(_SHOWN_LINES, max(1, console.height // 3)) :]
        if any(Segment.get_line_length(each) for each in lines)
        else []
    )
    return Segments(segment for line in shown for segment in line)


def coloured_diff(lines: Iterable[str]) -> Text:
    return Text("\n").join(plain(line.removesuffix("\r"), _DIFF_STYLES.get(line[:1], "")) for line in lines)


def no_changes(all_turns: bool) -> str:
    return "The conversation changed no file." if all_turns else "The last turn changed no file."


def print_diff(console: Console, lines: list[str]) -> None:
    """Print a whole diff, with its tabs. Laying it out as a `Text` would take a second for 10,000 lines."""
    styles = {mark: Style.parse(colour) for mark, colour in _DIFF_STYLES.items()}
    segments = []
    for line in lines:
        segments.append(Segment(inert(line.removesuffix("\r")), styles.get(line[:1])))
        segments.append(Segment.line())
    console.print(Segments(segments))


def call_text(call: Call, highlight: bool) -> Text:
    """Return the whole call, as its tool says that it should be shown."""
    action = action_of(call)
    return plain(signature_of(call), "bold") if action is None else action_text(action, highlight)


def action_text(action: Action, highlight: bool) -> Text:
    match action:
        case Code():
            code = inert(action.text).rstrip("\n")
            options = ", ".join(f"{name}={value}" for name, value in action.options.items() if value)
            shown = _highlighted(code, action.language) if highlight else Text(code)
            return Text.assemble((action.prompt, "bold cyan"), shown, plain(f"  ({options})" if options else "", "dim"))
        case FileAccess():
            heading = plain(f"{action.verb} {action.path} {action.place}".rstrip(), "bold")
            return Text("\n").join(filter(None, [heading, coloured_diff(changed_lines(action))]))
        case Patch():
            return _patch_text(action.text)
        case Thought():
            return plain(action.text, "dim italic")
        case Answer():
            return plain(action.text)


def signature_of(call: Call) -> str:
    arguments = call.arguments.items() if isinstance(call.arguments, dict) else [("arguments", call.arguments)]
    return f"{call.name}({', '.join(f'{name}={json.dumps(value, ensure_ascii=False)}' for name, value in arguments)})"


def _patch_text(patch: str) -> Text:
    """Return a patch as a coloured diff, with each file's header in bold."""
    shown = [Text("apply_patch", "bold")]
    for line in patch.strip().split("\n"):
        if line.rstrip() not in ("*** Begin Patch", "*** End Patch"):
            shown.append(plain(line.rstrip(), "bold") if line.startswith("***") else coloured_diff([line]))
    return Text("\n").join(shown)


def changed_lines(access: FileAccess) -> list[str]:
    """Return the lines of the change that the call's arguments tell, without the diff's header."""
    if access.diff is not None:
        return access.diff.split("\n")[2:-1]
    sides = [each.removesuffix("\n").split("\n") if each else [] for each in (access.old, access.new)]
    lines = list(unified_diff(sides[0], sides[1]))[1:]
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


def _highlighted(code: str, language: str) -> Text:
    from rich.syntax import Syntax  # Pygments is slow to import.

    text = Syntax("", language, theme="ansi_dark", background_color="default").highlight(code)
    text.rstrip()
    text.justify = None
    return text
