"""Runs the calls of a model that the program drives itself, each as a turn that is stored and can be undone."""

import functools
import json
import secrets
from collections.abc import Mapping
from typing import Any

from codeact.actions import Code, FileAccess
from codeact.agent.answers import AnswerCheck
from codeact.agent.conversation import Conversation
from codeact.agent.loop import ActiveTurn, Loop
from codeact.agent.timeline import Turn
from codeact.builtin.catalog import action_of
from codeact.errors import ConfigError
from codeact.events import Call, Event, Feedback, Notice, Observation, Reply, Result, ToolResult
from codeact.llm.images import within_limits
from codeact.portal import in_thread
from codeact.store.undo.report import listed
from codeact.text import well_formed

_MAX_SUMMARY_CHARS = 200


class ExternalCalls:
    """Such a model reads nothing but results, so each one also carries what our own model or the user would be told."""

    def __init__(self) -> None:
        self._news: list[str] = []
        """What has not been passed on yet. That of a cancelled call waits for the next."""
        self._last_result: Observation | None = None
        self._last_turn: Turn | None = None

    def listen_to(self, conversation: Conversation) -> None:
        """Collect its news from now on. A sandbox that is started ahead of the first call has warnings too."""
        if self._follow not in conversation.listeners:
            conversation.listeners.append(self._follow)

    async def run(self, loop: Loop, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        call = _as_call(name, arguments)
        turns = loop.conversation.timeline.turns
        turn = ActiveTurn(_summary(loop.conversation.masker.masked(call)), AnswerCheck(), max_steps=1)
        turn.run_call = functools.partial(self._run_call, loop, call)
        # A command that still runs changes files between the calls too, and undo must not miss those.
        turn.extends_last = bool(turns) and turns[-1] is self._last_turn and turns[-1].has_running_command
        self._last_result = None
        self.listen_to(loop.conversation)
        try:
            ending = loop.conversation.masker.masked(await loop.run(turn))
        finally:
            self._last_turn = turns[-1] if turns else None
        result = self._result_of(call, ending)
        if ending.files:
            self._news.append(f"Turn {len(turns)} changed {listed(ending.files)}")
        result = await in_thread(_with_images_in_limits, result) if result.images else result
        notes = (*result.notes, *self._news)
        self._news = []
        return result.model_copy(update={"notes": notes})

    async def _run_call(self, loop: Loop, call: Call) -> None:
        if news := await loop.toolbox.news():
            loop.conversation.record(Feedback(reason="tools", text=news))
        await loop.checkpoints.ready()
        loop.conversation.record(Reply(calls=(call,)))
        await loop.toolbox.run(call)

    def _follow(self, event: Event) -> None:
        if isinstance(event, Feedback | Notice):
            self._news.append(event.text.strip())
        elif isinstance(event, Observation) and event.parent is None:
            self._last_result = event

    def _result_of(self, call: Call, ending: Result) -> ToolResult:
        """Return the result as it was recorded, since that has its secrets masked."""
        recorded = self._last_result
        if recorded is None or recorded.id != call.id:
            return ToolResult(output=f"Not run: {ending.error}", is_error=True)
        if ending.error and ending.error not in recorded.text:
            self._news.append(ending.error)
        return ToolResult(**{field: getattr(recorded, field) for field in ToolResult.model_fields})


def _as_call(name: str, arguments: Mapping[str, Any]) -> Call:
    try:
        plain = json.loads(well_formed(json.dumps(dict(arguments), ensure_ascii=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(
            f"A call's arguments must be a dict of JSON values, as a model writes them: {error}."
        ) from None
    return Call(id=f"call_{secrets.token_hex(8)}", name=well_formed(str(name)), arguments=plain)


def _summary(call: Call) -> str:
    """Return the line that stands for the call in lists of turns and of conversations."""
    action = action_of(call)
    subject = ""
    if isinstance(action, Code):
        subject = action.text
    elif isinstance(action, FileAccess):
        subject = f"{action.verb} {action.path}"
    return " ".join(f"Call {call.name}: {subject[:_MAX_SUMMARY_CHARS]}".split()).removesuffix(":")


def _with_images_in_limits(result: ToolResult) -> ToolResult:
    outcomes = [within_limits(image) for image in result.images]
    images = tuple(image for image, _ in outcomes if image is not None)
    notes = (*result.notes, *(note for _, note in outcomes if note))
    return result.model_copy(update={"images": images, "notes": notes})
