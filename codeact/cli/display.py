"""Calls and results as styled text. Nothing that a user, a model or a tool wrote is read as our markup."""

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text

from codeact.actions import Answer, Code, FileAccess, Patch, Thought
from codeact.builtin.catalog import action_of, signature_of, summary_of
from codeact.events import Call, ToolResult
from codeact.text import exact
from codeact_worker.protocol.shell import CHOICES

_LIVE_LINES = 12
_UNFINISHED = {"running": "It is still running.", "waiting_for_input": "It is waiting for input."}


def plain(text: str, style: str = "") -> Text:
    return Text(exact(text), style=style, tab_size=4)


def print_prose(console: Console, text: Text) -> None:
    """Break lines between words in a terminal, unless that could cut a command or a path that may be copied."""
    fits = all(len(word) < console.width for word in text.plain.split())
    console.print(text, soft_wrap=not (console.is_terminal and fits and "`" not in text.plain))


def last_lines(console: Console, renderable: RenderableType) -> Segments:
    """Return as many of its last lines as a live area may take."""
    lines = console.render_lines(renderable, pad=False, new_lines=True)
    is_blank = not any(Segment.get_line_length(each) for each in lines)
    shown = [] if is_blank else lines[-min(_LIVE_LINES, max(1, console.height // 3)) :]
    return Segments(segment for line in shown for segment in line)


def call_text(call: Call, highlight: bool) -> Text:
    """Return the call as its tool says that it should be shown. Of an edit that is only a heading."""
    match action := action_of(call):
        case Code():
            return _code_text(action, highlight)
        case FileAccess():
            return plain(action.in_words, "bold")
        case Patch():
            return plain(summary_of(call), "bold")
        case Thought():
            return plain(action.text, "dim italic")
        case Answer():
            return plain(action.text)
        case None:
            return plain(signature_of(call), "bold")


def output_text(result: ToolResult) -> Text:
    return plain(result.output.removesuffix("\n").removesuffix(CHOICES), "red" if result.is_error else "dim")


def notes_text(result: ToolResult) -> Text:
    """Return what a person needs of a result's notes. A command's last one tells the model of its state."""
    is_command = result.exit_code is not None and result.state != "interrupted"
    lines = [plain(note, "red" if result.is_error else "dim") for note in result.notes[: -1 if is_command else None]]
    if result.is_unfinished:
        lines.append(plain(_UNFINISHED[result.state], "yellow"))
    elif is_command and result.exit_code:
        lines.append(plain(f"Exit code {result.exit_code}", "red"))
    return Text("\n").join(lines)


def markdown(text: str) -> RenderableType:
    from codeact.cli.highlighting import ReplyMarkdown

    return ReplyMarkdown(text)


def _code_text(code: Code, highlight: bool) -> Text:
    if code.in_words:
        return plain(code.in_words, "bold")
    text = plain(code.text.rstrip("\n"))
    if highlight:
        from codeact.cli.highlighting import highlighted

        text = highlighted(text.plain, code.language)
    restart = "Restart the shell\n" if code.options.get("reset") else ""
    return Text.assemble((restart, "bold"), (code.prompt, "bold cyan"), text)
