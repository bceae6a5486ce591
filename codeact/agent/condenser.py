"""Keeps the prompt inside the context window.

It acts rarely and by a lot, since each time loses the provider's cache. The first request, the
newest one and the recent steps stay word for word; only a result that cannot fit at all is cut.
"""

import json
from collections.abc import Sequence

from codeact.agent.history import History, size_of
from codeact.errors import ContextOverflow
from codeact.events import Condensed, Feedback, Listener, Observation, Progress, Reply, UserMessage
from codeact.llm.model import Model
from codeact.llm.models import Models
from codeact.llm.prompt import Item, Prompt, ToolSpec
from codeact.prompts import render
from codeact.text import clipped

_ASSUMED_WINDOW = 128_000
_FULL, _ROOMY = 0.8, 0.4  # Shares of the room for steps: when to condense, and down to what.
_LEAST_TOKENS_A_CHAR = 0.25
_OLD_RESULT_CHARS = 200
_MAX_SUMMARY_CHARS = 6000
_CAPPED_SUMMARY_WINDOW = 16_384  # Larger models may reason first, and a cap would leave them no room.
_SPEAKERS = {"user": "User", "tool_result": "Result", "feedback": "Note"}


class Condenser:
    def __init__(self, history: History, models: Models, record: Listener) -> None:
        self._history = history
        self._models = models
        self._record = record
        self._overflowed_at: dict[str, int] = {}
        self.offer([])

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = tools
        self._tool_chars = sum(len(tool.description) + len(json.dumps(tool.parameters)) for tool in tools)

    async def next_reply(self) -> Reply:
        """Ask the model for its next step, condensing ahead of an overflow and after one."""
        if self._step_chars > _FULL * self._room > 0:
            await self._shrink(round(_ROOMY * self._room))
            self._cut_recent_results(round(_FULL * self._room))
        while True:
            try:
                return await self._model.reply(self._prompt())
            except ContextOverflow as overflow:
                if not await self._make_smaller():
                    advice = "shorten the task, or choose a model with a larger window"
                    raise ContextOverflow(f"{overflow} Nothing more can be condensed: {advice}.") from None

    async def compact(self) -> bool:
        """Summarise every step now. False if that would gain nothing."""
        return await self._summarise(len(self._history.items), round(_ROOMY * self._room))

    @property
    def share_used(self) -> float:
        return self._tokens() / self._window if self._history.start else 0

    @property
    def _model(self) -> Model:
        return self._models.get()

    async def _make_smaller(self) -> bool:
        """The estimate was wrong, so the prompt that overflowed is the new measure of the window."""
        before, self._overflowed_at[self._model.name] = self._step_chars, self._tokens()
        target, limit = round(_ROOMY * min(self._room, before)), round(_FULL * min(self._room, before))
        await self._shrink(target)
        self._cut_recent_results(limit)
        if self._step_chars >= before:  # The bulk is in the model's own last reply.
            await self._summarise(len(self._history.items), target)
        return self._step_chars < before

    def _prompt(self) -> Prompt:
        start = self._history.start
        assert start is not None
        return Prompt(
            start.instructions, self._history.items, self._tools, start.code_instructions, tokens=self._tokens()
        )

    @property
    def _window(self) -> int:
        known = self._model.window or _ASSUMED_WINDOW
        return min(known, self._overflowed_at.get(self._model.name, known))

    @property
    def _fixed_chars(self) -> int:
        return self._tool_chars + len(self._history.start.instructions if self._history.start else "")

    @property
    def _tokens_a_char(self) -> float:
        """From the provider's own last count, so that no tokenizer is needed."""
        tokens, chars = self._history.last_measure or (0, 0)
        return max(_LEAST_TOKENS_A_CHAR, tokens / (self._fixed_chars + chars))

    def _tokens(self) -> int:
        return round((self._fixed_chars + self._history.chars) * self._tokens_a_char)

    @property
    def _step_chars(self) -> int:
        return self._history.chars - self._history.request_chars

    @property
    def _room(self) -> int:
        """How many characters of steps the window holds, beside what always stays."""
        return max(0, round(self._window / self._tokens_a_char) - self._fixed_chars - self._history.request_chars)

    async def _shrink(self, target: int) -> None:
        """Old pages go first, then old results. A summary is made where that would leave much of the old steps."""
        history = self._history
        trees = [n for n, item in enumerate(history.items) if isinstance(item, Observation) and item.name == "browser"]
        if (
            trees
            and self._apply(Condensed(upto=trees[-1], max_chars=_OLD_RESULT_CHARS, tool="browser"))
            and self._step_chars <= target
        ):
            return
        old = _start_of_recent(history.items, target // 2)
        trimming = Condensed(upto=old, max_chars=_OLD_RESULT_CHARS)
        recent_chars = size_of([item for item in history.items[old:] if not isinstance(item, UserMessage)])
        left = size_of(history.condensed(trimming)) - history.request_chars
        if left <= max(target, recent_chars + target // 4) or not await self._summarise(old, target):
            self._apply(trimming)

    def _cut_recent_results(self, limit: int) -> None:
        max_chars = max(limit // 2, _OLD_RESULT_CHARS)
        while self._step_chars > limit and max_chars >= _OLD_RESULT_CHARS:
            self._apply(Condensed(upto=len(self._history.items), max_chars=max_chars))
            max_chars //= 2

    def _apply(self, how: Condensed) -> bool:
        is_smaller = size_of(self._history.condensed(how)) < self._history.chars
        if is_smaller:
            self._record(how)
        return is_smaller

    async def _summarise(self, upto: int, target: int) -> bool:
        old = self._history.items[:upto]
        freed = self._history.chars - size_of(self._history.condensed(Condensed(upto=upto, summary="")))
        if freed < _OLD_RESULT_CHARS or not any(isinstance(item, Reply) for item in old):
            return False
        max_chars = min(freed // 2, max(target // 2, 1000), _MAX_SUMMARY_CHARS)
        instructions = render("summarise", words=max(20, max_chars // 8))
        max_tokens = max(64, max_chars // 3) if self._window <= _CAPPED_SUMMARY_WINDOW else None
        budget = min(size_of(old), round(self._window / self._tokens_a_char / 2))
        self._record(Progress(text="Summarising older steps"))
        while budget >= _OLD_RESULT_CHARS:
            record = UserMessage(text=f"<record>\n{_transcript(old, budget)}\n</record>\n\nNow write the notes.")
            try:
                reply = await self._model.reply(
                    Prompt(instructions, [record], purpose="summary", max_tokens=max_tokens)
                )
            except ContextOverflow:
                budget //= 2
            else:
                return self._apply(Condensed(upto=upto, summary=clipped(reply.text.strip(), max_chars)))
        return False


def _start_of_recent(items: Sequence[Item], max_chars: int) -> int:
    """Where the steps begin that fit in `max_chars`; at least the last step. Never between a call and its result."""
    start, size, has_step = len(items), 0, False
    for index in range(len(items) - 1, 0, -1):
        size += size_of([items[index]])
        if size > max_chars and has_step:
            break
        if not isinstance(items[index], Observation):
            start, has_step = index, has_step or not isinstance(items[index], Feedback)
    return start


def _transcript(items: Sequence[Item], budget: int) -> str:
    """Every item loses its middle alike until all fit. Requests and earlier notes get more room."""
    entries = [(_as_text(item), 1 if isinstance(item, Reply | Observation) else 16) for item in items]
    share = budget
    while True:
        text = "\n\n".join(clipped(entry, share * weight) for entry, weight in entries)
        if len(text) <= budget or share < _OLD_RESULT_CHARS:
            return clipped(text, budget)
        share //= 2


def _as_text(item: Item) -> str:
    if isinstance(item, Reply):
        calls = (f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}" for call in item.calls)
        return "\n".join(filter(None, ["Engineer:", item.text, *calls]))
    return f"{_SPEAKERS[item.type]}:\n{item.text}"
