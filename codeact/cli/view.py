"""Shows events. What is over is printed for good, and `live` gives what is still going on."""

import functools
import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from codeact import events
from codeact.actions import Action, Answer, FileAccess, Thought
from codeact.builtin.catalog import action_of
from codeact.cli import sentences
from codeact.cli.display import call_text, changed_lines, coloured_diff, folded, plain, signature_of
from codeact.text import dollars, inert

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_CALLS_SHOWN_EACH = 6  # Under one parent. A loop can make thousands.
_DIFF_LINES = 40
_FILES_SHOWN = 50
_LIVE_CHARS = 4000
_FENCE = re.compile(r"^\s*(```|~~~)", re.MULTILINE)
_ATTEMPT_STYLES = {"failed": "yellow", "passed": "green"}
_OUTSIDE_A_TURN = ("setup", "user")


class View:
    """Prints one conversation's events for a person, in the order in which they come."""

    def __init__(self, console: Console, is_chat: bool) -> None:
        """Outside a chat, the answer is not shown here: it goes to stdout."""
        self._console = console
        self._is_chat = is_chat
        self._activity = ""
        self._thought = ""
        self._answer = ""
        self._draft = ""
        self._streamed = 0  # How much of the draft has been printed.
        self._open: dict[str, tuple[events.ToolCall, int]] = {}
        self._inner: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._shown_reply = ""
        self._last_error: str | None = None
        self._was_checked = False

    def take_last_error(self) -> str | None:
        """Return the error that the last result showed, once."""
        error = self._last_error
        self._last_error = None
        return error

    def live(self) -> RenderableType:
        if draft := f"{self._draft[self._streamed :]}\n\n{self._answer}".strip():
            return _markdown(draft[-_LIVE_CHARS:])
        return plain(self._thought[-_LIVE_CHARS:].strip() or self._activity.rstrip("\n"), "dim")

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Delta) and event.is_answer:
            self._answer += event.text  # It is printed for good only once the run has ended with it.
        elif isinstance(event, events.Delta):
            self._stream(event.text)
        elif isinstance(event, events.ThinkingDelta):
            self._thought += event.text
        elif isinstance(event, events.LiveOutput) or (isinstance(event, events.Progress) and self._console.is_terminal):
            self._activity = event.text
        elif isinstance(event, events.ToolCall):
            self._begin(event)
        elif isinstance(event, events.Observation):
            self._end(event)
        elif isinstance(event, events.Thinking):
            self._show_thinking(event.text)
        elif not isinstance(event, events.Spend | events.Repaired | events.Approval | events.SubAgentMessage):
            self._tell(event)
            self._activity = ""
            self._thought = ""
            self._answer = ""
            self._draft = ""
            self._streamed = 0

    def _tell(self, event: events.Event) -> None:
        match event:
            case events.Reply() if self._is_chat or event.calls:
                printed = self._draft[: self._streamed]
                is_continued = event.text.startswith(printed)
                self._print_reply(event.text.removeprefix(printed) if is_continued or not event.calls else "")
                self._shown_reply = event.text.strip()
            case events.Notice(level="warning"):
                self._say(f"Warning: {event.text}", "yellow")
            case events.Notice() | events.Progress():
                self._say(event.text)
            case events.Feedback(reason="loop" | "answer"):
                self._say(f"To the model: {event.text}", "yellow")
            case events.Check():
                self._show_check(event)
            case events.Attempt():
                self._say(sentences.on_attempt(event), _ATTEMPT_STYLES.get(event.state, "dim"))
            case events.Condensed():
                self._say(sentences.on_condensing(event), "dim")
            case events.MicroagentFired():
                self._say(f"Microagent: {event.name}", "dim")
            case events.Start() if not self._is_chat:
                self._say(f"Model {event.model}, sandbox {event.sandbox}, workspace {event.workspace}", "dim")
            case events.Result():
                self._conclude(event)

    def _show_check(self, check: events.Check) -> None:
        self._was_checked = True
        self._say(sentences.on_check(check), "green" if check.passed else "yellow")
        if check.output and not check.passed:
            self._console.print(folded(plain(check.output, "dim")))

    def _show_thinking(self, text: str) -> None:
        """Print it once, above its reply: when that begins, or else when the whole of it is known."""
        if not (self._thought and self._draft):
            self._console.print(folded(plain(text.strip(), "dim italic")))

    def _stream(self, text: str) -> None:
        """Paragraphs are printed as they end, so that a long reply scrolls."""
        if self._thought and not self._draft:
            self._show_thinking(self._thought)
        self._draft += text
        end = self._draft.rfind("\n\n", self._streamed)
        if (
            self._is_chat
            and "\n" in text
            and end > self._streamed
            and len(_FENCE.findall(self._draft, 0, end)) % 2 == 0
        ):
            self._print_reply(self._draft[self._streamed : end])
            self._streamed = end

    def _print_reply(self, text: str) -> None:
        if text.strip() and self._console.is_terminal:
            self._console.print(Padding(_markdown(text), (0, 0, 1, 0)), soft_wrap=False)
        elif text.strip():
            self._say(text.strip())

    def _begin(self, call: events.ToolCall) -> None:
        depth = self._open[call.parent][1] + 1 if call.parent in self._open else 0
        if depth:
            siblings = self._inner[call.parent or ""]
            siblings[call.name] += 1
            if siblings.total() > _CALLS_SHOWN_EACH:
                self._activity = f"{siblings.total():,} calls so far"
                return
            self._branch(depth, signature_of(call), "cyan")
        elif call.parent not in (None, *_OUTSIDE_A_TURN):
            return  # Its parent was not shown.
        elif not isinstance(action_of(call), Answer) and call.parent != "user":
            self._console.print(folded(call_text(call, self._console.is_terminal), _DIFF_LINES))
        self._open[call.id] = (call, depth)

    def _end(self, result: events.Observation) -> None:
        if result.id not in self._open and result.parent:
            return
        call, depth = self._open.pop(result.id, (None, 0))
        inner = self._inner.pop(result.id, Counter())
        if inner.total() > _CALLS_SHOWN_EACH:
            self._branch(
                depth + 1, "in all: " + ", ".join(f"{name} x {count:,}" for name, count in inner.items()), "dim"
            )
        if depth and result.is_error:
            self._branch(depth, f"{result.name} failed: {result.text}", "red")
        elif not depth:
            self._activity = ""
            self._answer = ""
            self._print_result(result, action_of(call) if call else None)

    def _print_result(self, result: events.Observation, action: Action | None) -> None:
        if result.is_error:
            self._print_output(result)
        elif isinstance(action, FileAccess) and action.result_is_diff:
            self._console.print(folded(coloured_diff(result.text.split("\n")), _DIFF_LINES))
        elif isinstance(action, FileAccess) and changed_lines(action):  # The call has shown the change already.
            self._print_output(result.model_copy(update={"output": ""}))
        elif not isinstance(action, Thought | Answer):
            self._print_output(result)
        for image in result.images:
            self._say(f"Image saved: {image.path}")
        if self._is_chat and not isinstance(action, Answer):
            self._console.print()

    def _print_output(self, result: events.Observation) -> None:
        if result.exit_code == 0:  # A command's last note is its exit code.
            result = result.model_copy(update={"notes": result.notes[:-1]})
        if result.text:
            shown = plain(result.text, "red" if result.is_error else "dim")
            self._console.print(shown if result.parent == "user" else folded(shown))

    def _conclude(self, result: events.Result) -> None:
        self._open.clear()
        self._last_error = result.error
        if self._was_checked:  # A check proves little if the model has edited it.
            self._say(_what_changed(result.files))
        self._was_checked = False
        if result.status == "error":
            self._say(f"Error: {result.error}", "red")
        elif result.error:
            self._say(result.error, "yellow")
        if self._is_chat:
            self._print_reply("" if result.answer in (None, self._shown_reply) else str(result.answer))
        elif result.steps:
            tokens = result.usage.input_tokens + result.usage.output_tokens
            steps = "1 step" if result.steps == 1 else f"{result.steps} steps"
            self._say(f"{steps}, {tokens:,} tokens, {dollars(result.cost)}; conversation {result.conversation}", "dim")
            if result.status != "finished":
                self._say(f"To go on: codeact run --resume {result.conversation}", "dim")

    def _branch(self, depth: int, text: str, style: str) -> None:
        line = Text.assemble(("│ " * (depth - 1) + "├ ", "dim"), plain(" ".join(text[:300].split()), style))
        self._console.print(line, no_wrap=True, overflow="ellipsis", crop=True, soft_wrap=False)

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(plain(text, style))


def _what_changed(files: list[str] | None) -> str:
    if files is None:
        return "Without checkpoints, it is not known which files changed."
    more = f", and {len(files) - _FILES_SHOWN:,} more, which `codeact diff` shows" if len(files) > _FILES_SHOWN else ""
    return f"Changed: {', '.join(files[:_FILES_SHOWN])}{more}" if files else "No file changed."


def _markdown(text: str) -> RenderableType:
    from rich.markdown import Markdown  # It is slow to import, and a script's run never needs it.

    # Raw HTML would vanish, so `<b>` stays text. A link shows where it leads.
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _parser().parse(inert(text))
    return markdown


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
