"""Shows events. What is over is printed for good, and `live` gives what is still going on."""

import os
import time
from pathlib import Path

from rich.console import Console, Group, RenderableType

from codeact import events
from codeact.cli import sentences
from codeact.cli.activity import Activity
from codeact.cli.call_view import CallView
from codeact.cli.display import last_lines, plain, print_prose
from codeact.cli.folds import Folds
from codeact.cli.reply_view import ReplyView
from codeact.text import dollars

_FILES_SHOWN = 20
_ATTEMPT_STYLES = {"failed": "yellow", "passed": "green"}


class View:
    """Prints one conversation's events for a person, in the order in which they come."""

    def __init__(self, console: Console, is_chat: bool, has_keys: bool = False) -> None:
        """`has_keys` says that an input line takes Esc and Ctrl-O."""
        self.folds = Folds("Ctrl-O" if has_keys else None)
        self.activity = Activity("Esc" if has_keys else "Ctrl-C")
        self.calls = CallView(console, self.folds, is_chat)
        self._replies = ReplyView(console, self.folds, is_chat)
        self._console = console
        self._is_chat = is_chat
        self._workspace: Path | None = None
        self._live_output = ""
        self._last_error: str | None = None
        self.begin_turn()

    def begin_turn(self) -> None:
        """Count the time and the cost from now."""
        self._began = time.monotonic()
        self._costs: list[float | None] = []
        self._was_checked = False

    def take_last_error(self) -> str | None:
        """Return the error that the last result showed, once."""
        error = self._last_error
        self._last_error = None
        return error

    def live(self) -> RenderableType:
        """Return the last lines of what is being written or printed, and under them what is going on."""
        text = self._replies.draft() or plain(self._live_output.rstrip("\n"), "dim")
        rows = self.activity.rows(self._console.width, self._console.height // 2)
        return Group(last_lines(self._console, text), *rows) if rows else Group()

    def say(self, text: str, style: str = "") -> None:
        print_prose(self._console, plain(text, style))

    def show(self, event: events.Event) -> None:
        self.activity.follow(event)
        match event:
            case events.Delta() | events.ThinkingDelta() | events.Thinking() | events.Reply():
                self._replies.show(event)
            case events.LiveOutput():
                self._live_output = event.text
            case events.ToolCall():
                self.calls.begin(event)
            case events.Observation():
                self.calls.end(event)
                if event.parent in (None, "user", "setup"):
                    self._live_output = ""
            case events.Spend():
                self._costs.append(event.cost)
            case events.Progress():
                if not self._console.is_terminal:
                    self.say(event.text)
            case events.Repaired() | events.Approval() | events.SubAgentMessage() | events.Checkpoint():
                pass
            case _:
                self._live_output = ""
                self._replies.drop_draft()
                self._tell(event)

    def recall(self, result: events.Result) -> None:
        """Show how a turn of an earlier session ended."""
        if result.error:
            self.say(f"{result.error}\n", "dim")
        self._replies.print_text(str(result.answer or result.answer_preview or ""))

    def _tell(self, event: events.Event) -> None:
        match event:
            case events.Notice(level="warning"):
                self.say(f"Warning: {event.text}", "yellow")
            case events.Notice():
                self.say(event.text)
            case events.Feedback(reason="loop" | "answer"):
                self.say(f"To the model: {event.text}", "yellow")
            case events.Check():
                self._show_check(event)
            case events.Attempt():
                self.say(sentences.on_attempt(event), _ATTEMPT_STYLES.get(event.state, "dim"))
            case events.Condensed():
                self.say(sentences.on_condensing(event), "dim")
            case events.MicroagentFired():
                self.say(event.in_words, "dim")
            case events.Start():
                self._workspace = Path(event.workspace)
                if not self._is_chat:
                    self.say(f"Model {event.model}, sandbox {event.sandbox}, workspace {event.workspace}", "dim")
            case events.Result():
                self._conclude(event)

    def _show_check(self, check: events.Check) -> None:
        self._was_checked = True
        self.say(sentences.on_check(check), "green" if check.passed else "yellow")
        if check.output and not check.passed:
            self._console.print(self.folds.folded(plain(check.output, "dim"), check.check))

    def _conclude(self, result: events.Result) -> None:
        self.calls.forget_open_calls()
        self._last_error = result.error
        if result.status == "error":
            self.say(f"Error: {result.error}", "red")
        elif result.error:
            self.say(result.error, "yellow")
        if self._is_chat:
            self._replies.show_answer(result.answer)
        if not (result.steps or result.files):
            return
        changes = self._what_changed(result.files)
        seconds = sentences.duration(time.monotonic() - self._began)
        if self._is_chat:
            summary = " · ".join(filter(None, [*changes, seconds, dollars(events.total_cost(self._costs))]))
            self.say(f"{summary}\n", "" if result.files else "dim")
            return
        for line in changes:
            self.say(line)
        tokens = result.usage.input_tokens + result.usage.output_tokens
        spent = f"{sentences.counted(result.steps, 'step')}, {tokens:,} tokens, {dollars(result.cost)}, {seconds}"
        self.say(f"{spent}; conversation {result.conversation}", "dim")
        if result.status != "finished":
            self.say(f"To go on: codeact run --resume {result.conversation}", "dim")

    def _what_changed(self, files: list[str] | None) -> list[str]:
        if files is None:  # A check proves little if the model has edited it.
            return ["Without checkpoints, it is not known which files changed"] if self._was_checked else []
        deleted = [name for name in files if self._is_gone(name)]
        changed = sorted(set(files).difference(deleted))
        lists = [f"{label}: {_listed(names)}" for label, names in (("Changed", changed), ("Deleted", deleted)) if names]
        return lists or ["No file changed"]

    def _is_gone(self, name: str) -> bool:
        """A name with an escape in it is not that of the file, so nothing can be told of that one."""
        return self._workspace is not None and "\\" not in name and not os.path.lexists(self._workspace / name)


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - _FILES_SHOWN:,} more" if len(names) > _FILES_SHOWN else ""
    return f"{', '.join(names[:_FILES_SHOWN])}{more}"
