"""Prints calls with their results, and under each a summary of the calls that it made."""

from collections import Counter
from dataclasses import dataclass, field

from rich.console import Console
from rich.text import Text

from codeact import events
from codeact.actions import Action, Answer, FileAccess, Patch, Thought
from codeact.builtin.catalog import action_of, summary_of
from codeact.cli.diff_display import changed_lines, diff_text, patch_text, unnumbered_text
from codeact.cli.display import call_text, notes_text, output_text, plain
from codeact.cli.folds import Folds
from codeact.cli.sentences import counted
from codeact.diffs import lines_of

_CALLS_SHOWN_EACH = 6  # Under one parent. A loop can make thousands.
_CALLS_KEPT_EACH = 1000
_CODE_LINES = 40
_OUTSIDE_A_TURN = ("setup", "user")


@dataclass
class _OpenCall:
    """A call that has been shown, and has no result yet."""

    call: events.ToolCall
    depth: int
    shown: str = ""
    """What has been printed of it, which may be folded."""
    was_asked_about: bool = False
    inner_counts: Counter[str] = field(default_factory=Counter)
    inner_summaries: list[str] = field(default_factory=list)


class CallView:
    """Shows each call once: its code as it begins, and an edit's diff when it is asked about or made."""

    def __init__(self, console: Console, folds: Folds, is_chat: bool) -> None:
        self.folds_calls = True
        """Where the user is asked about calls, those are printed whole."""
        self._console = console
        self._folds = folds
        self._is_chat = is_chat
        self._open: dict[str, _OpenCall] = {}

    def begin(self, call: events.ToolCall) -> None:
        if parent := self._open.get(call.parent or ""):
            self._begin_inner(call, parent)
        elif call.parent in (None, *_OUTSIDE_A_TURN):  # Any other has a parent that was not shown.
            self._open[call.id] = _OpenCall(call, depth=0)
            if not isinstance(action_of(call), Answer) and call.parent != "user":
                whole = call_text(call, self._console.is_terminal)
                shown = self._folds.folded(whole, "The call", _CODE_LINES) if self.folds_calls else whole
                self._open[call.id].shown = shown.plain
                self._console.print(shown)

    def is_alone(self, call: events.Call) -> bool:
        """Tell whether this is the agent's own call, so that no other can have been printed since."""
        return call.id in self._open and self._open[call.id].depth == 0

    def show_for_approval(self, call: events.Call, change: Text) -> None:
        """Print all that the user must see of the call and has not seen yet. `change` is what it would write."""
        whole = call_text(call, self._console.is_terminal)
        known = self._open.get(call.id)
        if known is None or known.shown != whole.plain:
            self._console.print(whole)
        if change:
            self._console.print(change)
        if known is not None:
            known.was_asked_about = True

    def end(self, result: events.Observation) -> None:
        known = self._open.pop(result.id, None)
        if known is None:
            if result.parent is None:  # It is left over from a run that was stopped.
                self.show_result(result, "The result")
            return
        if known.inner_counts.total() > _CALLS_SHOWN_EACH:
            self._sum_up_inner(known)
        if not known.depth:
            self._show_outcome(result, known)
        elif result.is_error:
            self._branch(known.depth, plain(_one_line(f"{result.name} failed: {result.text}"), "red"))

    def forget_open_calls(self) -> None:
        self._open = {key: known for key, known in self._open.items() if known.call.parent == "user"}

    def show_result(self, result: events.ToolResult, title: str | None) -> None:
        """Print a result's output and notes. Without a title the output is not folded."""
        output = output_text(result)
        for text in (output if title is None else self._folds.folded(output, title), notes_text(result)):
            if text:
                self._console.print(text)

    def _begin_inner(self, call: events.ToolCall, parent: _OpenCall) -> None:
        parent.inner_counts[call.name] += 1
        if len(parent.inner_summaries) < _CALLS_KEPT_EACH:
            parent.inner_summaries.append(summary_of(call))
        if parent.inner_counts.total() <= _CALLS_SHOWN_EACH:
            self._open[call.id] = _OpenCall(call, parent.depth + 1)
            self._branch(parent.depth + 1, plain(summary_of(call), "cyan"))

    def _sum_up_inner(self, known: _OpenCall) -> None:
        counts = ", ".join(f"{name} x {count:,}" for name, count in known.inner_counts.items())
        title = (
            f"The first {_CALLS_KEPT_EACH:,} calls" if known.inner_counts.total() > _CALLS_KEPT_EACH else "The calls"
        )
        summary = self._folds.hidden(plain("\n".join(known.inner_summaries), "cyan"), title, f"in all: {counts}")
        self._branch(known.depth + 1, summary)

    def _show_outcome(self, result: events.Observation, known: _OpenCall) -> None:
        action = action_of(known.call)
        title = summary_of(known.call)
        if result.state == "denied" and known.was_asked_about:
            self._console.print(plain("Denied.", "yellow"))
        elif not result.is_error and isinstance(action, FileAccess | Patch):
            self._show_file_result(result, action, title, known.was_asked_about)
        elif result.is_error or not isinstance(action, Thought | Answer):
            self.show_result(result, None if result.parent == "user" else title)
        for image in result.images:
            self._console.print(plain(f"Image saved: {image.path}"))
        if self._is_chat and not isinstance(action, Answer):
            self._console.print()

    def _show_file_result(self, result: events.Observation, action: Action, title: str, was_shown: bool) -> None:
        if isinstance(action, FileAccess) and action.only_reads:
            if result.output:
                lines = counted(len(lines_of(result.output)), "line")
                self._console.print(self._folds.hidden(output_text(result), title, lines))
        elif not (change := _change_made(result, action)):
            self.show_result(result, title)
            return
        elif not was_shown:
            self._console.print(self._folds.folded(change, title, _CODE_LINES))
        may_have_replaced = isinstance(action, FileAccess) and action.replaces_file and not result.diff
        self.show_result(result if may_have_replaced else result.model_copy(update={"output": ""}), title)

    def _branch(self, depth: int, text: Text) -> None:
        line = Text.assemble(("│ " * (depth - 1) + "├ ", "dim"), text)
        self._console.print(line, no_wrap=True, overflow="ellipsis", crop=True, soft_wrap=False)


def _change_made(result: events.Observation, action: Action) -> Text:
    """Return an edit's diff. Where the result lacks one, the call's arguments tell the change."""
    if result.diff:
        return diff_text(result.diff, names_files=isinstance(action, Patch))
    if isinstance(action, FileAccess):
        return (
            diff_text(result.output, names_files=False)
            if action.result_is_diff
            else unnumbered_text(changed_lines(action))
        )
    return patch_text(action.text) if isinstance(action, Patch) else Text()


def _one_line(text: str) -> str:
    return " ".join(text[:300].split())
