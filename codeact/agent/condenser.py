"""Keeps the prompt near `llm.context_budget`, and inside the context window.

It acts rarely and by a lot, since each time loses the provider's cache. The budget only ever costs steps older than
the last 20. The window may cost more, but the first request and the newest one always stay word for word.
"""

import json
from collections.abc import Sequence

from codeact.agent.folding import folded, is_note, staying
from codeact.agent.history import History, size_of
from codeact.agent.summaries import summary_of
from codeact.builtin.catalog import BUILTINS
from codeact.errors import ContextOverflow, ModelError
from codeact.events import Condensed, Feedback, Listener, Notice, Observation, Progress, Reply, UserMessage
from codeact.llm.model import Model
from codeact.llm.models import Models
from codeact.llm.prompt import Item, Prompt, ToolSpec

_WHOLE_STEPS = 20
# Shares of the budget: what a fold must come down to if it does not pay for itself, and how long its lines may grow.
_WELL_INSIDE = 0.75
_MOST_NOTES = 0.25
_ASSUMED_WINDOW = 128_000
# Shares of the room for steps: when to condense, when a fold alone has done enough, and else down to what.
_FULL = 0.8
_TIGHT = 0.7
_ROOMY = 0.4
_MOST_LASTING = 0.6  # The share of the window that earlier requests and guidance may take.
_LEAST_TOKENS_A_CHAR = 0.25
_OLD_RESULT_CHARS = 200
_LEAST_SAVING_CHARS = 100
_MAX_SUMMARY_CHARS = 6000


class Condenser:
    """Asks the model for each step, with a history that it has made small enough."""

    def __init__(self, history: History, models: Models, record: Listener) -> None:
        self._history = history
        self._models = models
        self._record = record
        self._overflowed_at: dict[str, int] = {}
        self._tools: Sequence[ToolSpec] = []
        self._tool_chars = 0
        self._can_search = False

    def offer(self, tools: Sequence[ToolSpec], can_search: bool) -> None:
        """Set the tools of the next steps, and whether the model can get condensed steps back."""
        if tools != self._tools:
            self._tools = tools
            self._tool_chars = sum(len(tool.description) + len(json.dumps(tool.parameters)) for tool in tools)
        self._can_search = can_search

    async def next_reply(self, may_be_empty: bool) -> Reply:
        """Ask the model for its next step, condensing ahead of an overflow and after one."""
        await self._keep_to_budget()
        if self._tokens() > _ROOMY * self._window and self._step_chars > _FULL * self._room > 0:
            await self._shrink(self._room)
        while True:
            try:
                return await self._model.reply(self._prompt(may_be_empty))
            except ContextOverflow as overflow:
                if not await self._make_smaller():
                    advice = "shorten the task, or choose a model with a larger window"
                    raise ContextOverflow(f"{overflow} Nothing more can be condensed: {advice}.") from None

    async def compact(self) -> bool:
        """Summarise every step now. Return False if that would gain nothing."""
        return await self._summarise(len(self._history.items), round(_ROOMY * self._room))

    @property
    def share_used(self) -> float:
        return self._tokens() / self._window if self._history.start else 0

    @property
    def _model(self) -> Model:
        return self._models.get()

    def _prompt(self, may_be_empty: bool) -> Prompt:
        start = self._history.start
        assert start is not None
        return Prompt(
            start.instructions,
            self._history.items,
            self._tools,
            start.code_instructions,
            tokens=self._tokens(),
            may_be_empty=may_be_empty,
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
        """Return the ratio in the provider's own last count, so that no tokenizer is needed."""
        tokens, chars = self._history.last_measure or (0, 0)
        return max(_LEAST_TOKENS_A_CHAR, tokens / (self._fixed_chars + chars))

    def _tokens(self) -> int:
        return round((self._fixed_chars + self._history.chars) * self._tokens_a_char)

    @property
    def _history_room(self) -> int:
        """Return how many characters of history the window holds."""
        return round(self._window / self._tokens_a_char) - self._fixed_chars

    def _kept(self) -> dict[int, int]:
        """Return the size of each item that stays word for word, by its index. The oldest give way first."""
        history = self._history
        sizes = {index: size_of([history.items[index]]) for index in history.lasting()}
        kept = {index: size for index, size in sizes.items() if history.is_first_or_newest_request(index)}
        room = _MOST_LASTING * (self._history_room - sum(kept.values()))
        for index, size in reversed(sizes.items()):
            if index not in kept and size <= room:
                kept[index] = size
                room -= size
        return kept

    @property
    def _step_chars(self) -> int:
        return self._history.chars - sum(self._kept().values())

    @property
    def _room(self) -> int:
        """Return how many characters of steps the window holds, beside what stays."""
        return max(0, self._history_room - sum(self._kept().values()))

    async def _keep_to_budget(self) -> None:
        """Fold the steps before the last 20. Once their lines grow long, the model sums those up."""
        budget = self._model.context_budget
        if not (0 < budget < self._tokens() and self._end_of_old_steps()):
            return
        budget_chars = budget / self._tokens_a_char
        fold = self._fold()
        items = self._history.condensed(fold)
        left = size_of(items)
        is_well_inside = self._fixed_chars + left <= _WELL_INSIDE * budget_chars
        # All after the fold is written to the cache again. Waiting until it frees as much gives the lowest bill.
        pays_for_itself = self._history.chars - left >= size_of(self._history.items[fold.upto :])
        if not (is_well_inside or pays_for_itself):
            return
        most_notes = round(_MOST_NOTES * budget_chars)
        is_long = size_of(list(filter(is_note, items))) > max(most_notes, _MAX_SUMMARY_CHARS)
        try:
            if is_long and await self._summarise(fold.upto, most_notes):
                return
        except ModelError as error:  # The run needs no summary while the window has room.
            self._record(Notice(text=f"Older steps could not be summarised, so they stay as a line each. {error}"))
        self._record(fold)

    def _end_of_old_steps(self) -> int:
        """Return the index at which the last 20 steps begin, or 0 if there is none before them."""
        replies = [index for index, item in enumerate(self._history.items) if isinstance(item, Reply)]
        return replies[-_WHOLE_STEPS] if len(replies) > _WHOLE_STEPS else 0

    def _fold(self) -> Condensed:
        return folded(self._history, self._end_of_old_steps(), self._kept(), self._can_search)

    async def _make_smaller(self) -> bool:
        """The estimate was wrong, so the prompt that overflowed is the new measure of the window."""
        before = self._history.chars
        self._overflowed_at[self._model.name] = self._tokens()
        room = min(self._room, self._step_chars)
        await self._shrink(room)
        if self._history.chars >= before:  # The bulk is in the model's own last reply.
            await self._summarise(len(self._history.items), round(_ROOMY * room))
        return self._history.chars < before

    async def _shrink(self, room: int) -> None:
        """Make the steps fit in the window, by the gentlest means that is enough."""
        history = self._history
        target = round(_ROOMY * room)
        if self._apply(self._fold()) and self._step_chars <= _TIGHT * room:
            return
        for name in (builtin.name for builtin in BUILTINS if builtin.outdates_earlier_results):
            places = [n for n, item in enumerate(history.items) if isinstance(item, Observation) and item.name == name]
            if places:
                self._apply(self._trimming(places[-1], _OLD_RESULT_CHARS, tool=name))
        if self._step_chars > target:
            await self._cut_or_summarise_old_steps(target)
        self._cut_recent_results(round(_FULL * room))

    async def _cut_or_summarise_old_steps(self, target: int) -> None:
        """A summary is made where cutting their results would leave much of the old steps."""
        history = self._history
        kept = self._kept()
        old = _start_of_recent(history.items, target // 2)
        trimming = self._trimming(old, _OLD_RESULT_CHARS)
        recent_chars = size_of(history.items[old:]) - sum(size for index, size in kept.items() if index >= old)
        left = size_of(history.condensed(trimming)) - sum(kept.values())
        if left <= max(target, recent_chars + target // 4) or not await self._summarise(old, target):
            self._apply(trimming)

    def _cut_recent_results(self, limit: int) -> None:
        max_chars = max(limit // 2, _OLD_RESULT_CHARS)
        while self._step_chars > limit and max_chars >= _OLD_RESULT_CHARS:
            self._apply(self._trimming(len(self._history.items), max_chars))
            max_chars //= 2

    def _trimming(self, upto: int, max_chars: int, tool: str | None = None) -> Condensed:
        skills = tuple(index for index in self._kept() if isinstance(self._history.items[index], Observation))
        return Condensed(upto=upto, max_chars=max_chars, tool=tool, spared=skills)

    def _apply(self, how: Condensed) -> bool:
        is_smaller = size_of(self._history.condensed(how)) <= self._history.chars - _LEAST_SAVING_CHARS
        if is_smaller:
            self._record(how)
        return is_smaller

    async def _summarise(self, upto: int, target: int) -> bool:
        history = self._history
        old = history.items[:upto]
        kept = {index: size for index, size in sorted(self._kept().items()) if index < upto}
        freed = size_of(old) - sum(kept.values())
        if freed < 2 * _OLD_RESULT_CHARS or not any(isinstance(item, Reply) or is_note(item) for item in old):
            return False
        self._record(Progress(text="Summarising older steps"))
        max_chars = min(freed // 2, max(target // 2, 1000), _MAX_SUMMARY_CHARS)
        read_chars = round(self._window / self._tokens_a_char / 2)
        summary = await summary_of(old, self._model, self._window, read_chars, max_chars)
        if summary is None:
            return False
        # The notes go before the newest request, so that the model reads that one as the one to work on.
        requests = [index for index, item in enumerate(history.items) if isinstance(item, UserMessage)]
        place = requests[-1] if len(requests) > 1 else upto
        replacement = [
            *(staying(history, index) for index in kept if index < place),
            history.summary_note(summary, self._can_search),
            *(staying(history, index) for index in kept if index >= place),
        ]
        return self._apply(Condensed(upto=upto, summary=summary, replacement=tuple(replacement)))


def _start_of_recent(items: Sequence[Item], max_chars: int) -> int:
    """Return where the steps begin that fit in `max_chars`, or else the last step.

    That is never between a call and its result.
    """
    start = len(items)
    size = 0
    has_step = False
    for index in range(len(items) - 1, 0, -1):
        size += size_of([items[index]])
        if size > max_chars and has_step:
            break
        if not isinstance(items[index], Observation):
            start = index
            has_step = has_step or not isinstance(items[index], Feedback)
    return start
