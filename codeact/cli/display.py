"""Calls, results and diffs as styled text. Nothing that a user, a model or a tool wrote is read as markup."""

import json
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from codeact.diffs import unified_diff
from codeact.events import Call
from codeact.patches import patch_of
from codeact.text import inert

_SHOWN_LINES, _SHOWN_WIDTH = 12, 300
_CODE = {"execute_ipython_cell": (">>> ", "code", "python"), "browser": ("browser ", "code", "python")}
_CODE |= dict.fromkeys(("execute_bash", "bash", "terminal"), ("$ ", "command", "bash"))
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def plain(text: str, style: str = "") -> Text:
    return Text(inert(text), style=style, tab_size=4)


def folded(text: Text, max_lines: int = _SHOWN_LINES) -> Text:
    lines, half = list(text.split()), max_lines // 2
    if len(lines) > max_lines + 1:
        lines[half:-half] = [Text(f"... {len(lines) - 2 * half} more lines", "dim italic")]
    return Text("\n").join(line if len(line) <= _SHOWN_WIDTH else line[:_SHOWN_WIDTH] + "..." for line in lines)


def last_lines(console: Console, renderable: RenderableType) -> Segments:
    """As many as a live area may take."""
    lines = console.render_lines(renderable, pad=False, new_lines=True)
    shown = (
        lines[-min(_SHOWN_LINES, max(1, console.height // 3)) :]
        if any(Segment.get_line_length(each) for each in lines)
        else []
    )
    return Segments(segment for line in shown for segment in line)


def coloured_diff(lines: Iterable[str]) -> Text:
    return Text("\n").join(plain(line.removesuffix("\r"), _DIFF_STYLES.get(line[:1], "")) for line in lines)


def print_diff(console: Console, lines: Iterable[str]) -> None:
    """Print a whole diff, with its tabs. Laying it out as a `Text` would take a second for 10,000 lines."""
    styles = {mark: Style.parse(colour) for mark, colour in _DIFF_STYLES.items()}
    segments = []
    for line in lines:
        segments.append(Segment(inert(line.removesuffix("\r")), styles.get(line[:1])))
        segments.append(Segment.line())
    console.print(Segments(segments))


def call_text(call: Call, highlight: bool, replaced: str = "") -> Text:
    """All of it. `replaced` is the content of a file that the call would write anew."""
    arguments: dict[str, object] = (
        dict(call.arguments) if isinstance(call.arguments, dict) else {"arguments": call.arguments}
    )
    if call.name in _CODE:
        prompt, key, language = _CODE[call.name]
        code = inert(str(arguments.pop(key, ""))).rstrip("\n")
        options = ", ".join(f"{name}={value}" for name, value in arguments.items() if value)
        shown = _highlighted(code, language) if highlight else Text(code)
        return Text.assemble((prompt, "bold cyan"), shown, plain(f"  ({options})" if options else "", "dim"))
    if call.name == "think":
        return plain(str(arguments.get("thought", "")), "dim italic")
    if call.name in ("str_replace_editor", "file_editor", "edit_file"):
        where = arguments.get("view_range") or (f"after line {n}" if (n := arguments.get("insert_line")) else "")
        heading = plain(f"{arguments.get('command', 'edit')} {arguments.get('path', '')} {where}".rstrip(), "bold")
        return Text("\n").join(filter(None, [heading, coloured_diff(_edit_lines(arguments, replaced))]))
    if patch := patch_of(call):
        return _patch_text(patch)
    return plain(signature_of(call), "bold")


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


def _edit_lines(arguments: dict[str, object], replaced: str) -> list[str]:
    if "diff" in arguments:
        return str(arguments["diff"]).split("\n")[2:-1]
    used = {
        "create": (replaced, arguments.get("file_text")),
        "str_replace": (arguments.get("old_str"), arguments.get("new_str")),
        "insert": ("", arguments.get("new_str")),
    }
    old, new = used.get(str(arguments.get("command")), ("", ""))
    sides = [str(each).removesuffix("\n").split("\n") if each else [] for each in (old, new)]
    lines = list(unified_diff(sides[0], sides[1]))[1:]
    return ["@@" if line.startswith("@@") else line for line in lines]


def _highlighted(code: str, language: str) -> Text:
    from rich.syntax import Syntax  # Pygments is slow to import.

    text = Syntax("", language, theme="ansi_dark", background_color="default").highlight(code)
    text.rstrip()
    text.justify = None
    return text
