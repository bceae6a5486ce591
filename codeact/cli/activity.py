"""Follows the events to tell what is going on now, and for how long."""

import math
import time
from dataclasses import dataclass, field

from rich.cells import cell_len
from rich.text import Text

from codeact import events
from codeact.actions import Answer
from codeact.builtin.catalog import action_of, summary_of
from codeact.cli.display import plain
from codeact.cli.sentences import duration

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.2
_MAX_TASKS = 8
_WAITING = "Waiting for the model"
_BRIEF_SECONDS = 0.3
_USUAL_START_SECONDS = 5


@dataclass
class _Task:
    """One thing that is going on."""

    label: str
    since: float = field(default_factory=time.monotonic)
    detail: str = ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


class Activity:
    """The agent's present step, with the sub-agents, attempts and commands that run beside it."""

    def __init__(self, stop_key: str) -> None:
        self._stop_key = stop_key
        self._start: _Task | None = None
        self._step: _Task | None = None
        self._is_in_turn = False
        self._retry_at = 0.0
        self._helpers: dict[tuple[str, int | str | None], _Task] = {}
        """The turn's sub-agents and attempts."""
        self._commands: dict[object, _Task] = {}
        """The user's commands that run beside the turn, and may outlast it."""

    @property
    def is_active(self) -> bool:
        return bool(self._start or self._step or self._others)

    @property
    def _others(self) -> list[_Task]:
        return [*self._helpers.values(), *self._commands.values()]

    def set_starting(self, is_starting: bool) -> None:
        """Say whether the sandbox and the model are still getting ready, which the user need not wait for."""
        self._start = _Task("Starting") if is_starting else None

    def set_step(self, label: str | None) -> None:
        """Name work of which no event tells, or say with None that nothing is going on."""
        self._step = None if label is None else _Task(label)

    def add_command(self, key: object, label: str) -> None:
        self._commands[key] = _Task(label)

    def remove_command(self, key: object) -> None:
        self._commands.pop(key, None)

    def follow(self, event: events.Event) -> None:
        match event:
            case events.Start():
                self._start = None
            case (
                events.UserMessage(during_turn=False)
                | events.Check()
                | events.Condensed()
                | events.Feedback(reason="given")
            ):
                self._is_in_turn |= isinstance(event, events.UserMessage)
                self.set_step(_WAITING)
            case events.Notice(retry_in=float(seconds)):
                self._retry_at = time.monotonic() + seconds
                self._continue(_WAITING)
            case events.ThinkingDelta():
                self._continue("Thinking")
            case events.Delta():
                self._continue("Writing")
            case events.Progress():
                self._follow_progress(event)
            case events.Attempt(state="started"):
                self._continue("Waiting for the attempts")
                self._helpers["attempt", event.number] = _Task(f"Attempt {event.number}")
            case events.Attempt():
                self._helpers.pop(("attempt", event.number), None)
            case events.SubAgentMessage(kind="task"):
                self._helpers["sub-agent", event.parent] = _Task(f"Sub-agent: {event.text[:200]}")
            case events.ToolCall() | events.Observation() | events.Approval():
                self._follow_call(event)
            case events.Result():
                self._is_in_turn = False
                self._retry_at = 0.0
                self._step = None
                self._helpers = {}

    def rows(self, width: int, height: int) -> list[Text]:
        """Return a row for each thing that is going on. What is over in a moment is not shown, or it would flicker."""
        others = self._others
        main = self._main_task() or (others.pop(0) if others else None)
        if main is None:
            return []
        frame = _SPINNER[int(time.monotonic() / _FRAME_SECONDS) % len(_SPINNER)]
        hint = f" · {self._stop_key} stops" if self._step or self._others else ""
        rows = [_row(f"{frame} ", main.label, f"{duration(main.seconds)}{hint}", width)]
        if main.detail:
            rows.append(_row("  ", main.detail, "", width))
        room = max(1, min(_MAX_TASKS, (height - 2) // 2))
        for task in others[:room]:
            rows.append(_row("  ", task.label, duration(task.seconds), width))
            if task.detail:
                rows.append(_row("    ", task.detail, "", width))
        if len(others) > room:
            rows.append(_row("  ", f"and {len(others) - room} more", "", width))
        return rows

    def _main_task(self) -> _Task | None:
        start = self._start
        step = self._step
        if step is not None and not self._is_in_turn and step.seconds < _BRIEF_SECONDS:
            step = None
        if start is not None and (self._is_in_turn or start.detail or start.seconds > _USUAL_START_SECONDS):
            return start
        if step is not None and (wait := self._retry_at - time.monotonic()) > 0:
            return _Task(f"The request failed; trying again in {duration(math.ceil(wait))}", step.since)
        return step

    def _continue(self, label: str) -> None:
        """Rename the step and keep its time, since it is still the same request."""
        if self._step is None:
            self.set_step(label)
        elif not self._helpers:
            self._step.label = label

    def _follow_progress(self, event: events.Progress) -> None:
        if event.attempt is not None and (attempt := self._helpers.get(("attempt", event.attempt))):
            attempt.label = event.text
        elif self._start is None:
            self.set_step(event.text.removesuffix("."))
        elif self._start.detail:
            self._start.detail = event.text
        else:  # The first says what takes the time, and later ones say how far that has come.
            self._start.label = event.text.removesuffix(".")
            self._start.detail = " "

    def _follow_call(self, event: events.ToolCall | events.Observation | events.Approval) -> None:
        if isinstance(event, events.Observation):
            self._helpers.pop(("sub-agent", event.id), None)
        if sub_agent := self._helpers.get(("sub-agent", event.parent)):
            sub_agent.detail = summary_of(event) if isinstance(event, events.ToolCall) else _WAITING
        elif event.parent in (None, "setup"):
            if isinstance(event, events.ToolCall):
                self.set_step("Finishing" if isinstance(action_of(event), Answer) else summary_of(event))
            elif isinstance(event, events.Observation):
                self.set_step(_WAITING)
            elif self._step is not None and event.state == "allowed":  # The user's time is not the call's.
                self.set_step(self._step.label)


def _row(prefix: str, label: str, remark: str, width: int) -> Text:
    """Return one line, in which the label is cut to leave room for the remark."""
    suffix = f" ({remark})" if remark else ""
    text = plain(" ".join(label.split()), "" if remark else "dim")
    text.truncate(max(1, width - 1 - len(prefix) - cell_len(suffix)), overflow="ellipsis")
    return Text.assemble((prefix, "cyan"), text, (suffix, "dim"))
