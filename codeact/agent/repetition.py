"""Notices a model that goes round in circles: one warning, then a stop."""

import json
import re
from collections import deque
from collections.abc import Sequence

from codeact.errors import Stopped
from codeact.events import Call, Feedback, ToolResult
from codeact.prompts import render

_WARN_AT = 3
_STOP_AT = 5
_LONGEST_CYCLE = 3
_CELL_NUMBER = re.compile(r"In ?\[\d+\]")
_SLEEP = re.compile(r"\bsleep[ (]\d")


class RepetitionGuard:
    """Watches the steps of one turn for a cycle."""

    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=_STOP_AT * _LONGEST_CYCLE)
        self._has_warned = False

    def check(self, calls: Sequence[Call], results: Sequence[ToolResult]) -> Feedback | None:
        if all(map(_is_waiting, calls, results)):
            self._steps.clear()
            return None
        actions = json.dumps([(call.name, call.arguments) for call in calls], sort_keys=True)
        self._steps.append(hash((actions, *((_CELL_NUMBER.sub("", each.text), each.images) for each in results))))
        if self._has_warned and self._repeats(_STOP_AT):
            raise Stopped("stuck", f"Stopped: the model repeated itself {_STOP_AT} times. Resume with a hint.")
        was_warned = self._has_warned
        self._has_warned = self._repeats(_WARN_AT)
        if self._has_warned and not was_warned:
            return Feedback(reason="loop", text=render("loop", count=_WARN_AT))
        return None

    def _repeats(self, times: int) -> bool:
        steps = list(self._steps)
        return any(
            len(steps) >= n * times and steps[-n * times :] == steps[-n:] * times for n in range(1, _LONGEST_CYCLE + 1)
        )


def _is_waiting(call: Call, result: ToolResult) -> bool:
    """Asking a running job for news gives the same answer until it ends."""
    command = call.arguments.get("command", call.arguments.get("code")) if isinstance(call.arguments, dict) else None
    if result.state == "running":
        return True
    return not (result.is_error or result.exit_code) and isinstance(command, str) and bool(_SLEEP.search(command))
