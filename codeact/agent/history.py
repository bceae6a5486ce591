"""The conversation as the model sees it. It is a pure function of the events."""

import copy
import json
from collections.abc import Sequence

from codeact.actions import Answer
from codeact.builtin.catalog import action_of
from codeact.events import (
    Approval,
    Call,
    Condensed,
    Event,
    Feedback,
    Fork,
    MicroagentFired,
    Observation,
    Repaired,
    Reply,
    Result,
    Spend,
    Start,
    ToolCall,
    UserMessage,
    VariablesSaved,
)
from codeact.llm.prompt import Item
from codeact.llm.repairs import repaired, unsigned
from codeact.prompts import render
from codeact.text import clipped
from codeact.tool_names import CELL

_ITEM_CHARS = 40  # What a role, an id and the punctuation round them weigh.
_IMAGE_CHARS = 5000
SHORT_ANSWER_CHARS = 400
# The notes that last, by their reason. Of those with the same subject only the newest does.
_LASTING = {
    "microagent": None,
    "skill": None,
    "given": None,
    "tools": None,
    "workspace": "workspace",
    "read-only": "mode",
    "writable": "mode",
}


class History:
    """Follows the events, and holds what the next request will carry."""

    def __init__(self) -> None:
        self.start: Start | None = None
        self.items: list[Item] = []
        self.archive: list[Item] = []
        """Every item as it first was, whatever has become of it since."""
        self.steps = 0
        self.chars = 0
        self.last_measure: tuple[int, int] | None = None
        """The tokens that the provider counted in the last step's request, and `chars` at that time."""
        self.open_calls: list[Call] = []
        """The calls of the last reply that have no result yet."""
        self.started: set[str] = set()
        """The ids of those among them that may have had an effect."""
        self.is_told_read_only = False
        self.is_briefed = False
        """Whether the items tell the model of the workspace, as the running sandbox has it."""
        self.microagents: set[str] = set()
        self.counts_on_sandbox = False
        """Whether the model has used the sandbox, and has not been told since that it is gone."""
        self.finished: Result | None = None
        """The result of the newest request, if that has its answer."""
        self.check: tuple[str, bool] | None = None
        """The check of the newest request, and whether that is a function."""
        self.attempts: int | tuple[str, ...] = 1
        """Those of the newest request."""
        self.variables: VariablesSaved | None = None
        self.has_unsaved_cells = False
        self._first_request: UserMessage | None = None
        self._newest_request: UserMessage | None = None
        self._first_is_done = False
        self._is_loading_a_skill = False
        self._skill_times: set[float] = set()
        """When each result that brought a skill was recorded. Unlike its id, that stays and is its own."""

    @property
    def first_step(self) -> int:
        """Return the number of the oldest step that is still among the items."""
        return self.steps + 1 - len([item for item in self.items if isinstance(item, Reply)])

    def lasting(self) -> list[int]:
        """Return the indexes of what should outlast condensing: requests, guidance, skills, and the sandbox's state."""
        newest_of_its_kind: dict[object, int] = {}
        for index, item in enumerate(self.items):
            if isinstance(item, UserMessage):
                newest_of_its_kind[index] = index
            elif isinstance(item, Observation) and item.time in self._skill_times:
                newest_of_its_kind[render("kept_skill", text=item.text)] = index
            elif isinstance(item, Feedback) and item.reason in _LASTING:
                newest_of_its_kind[_LASTING[item.reason] or item.text] = index
        return sorted([*newest_of_its_kind.values(), *self._answer_before_newest_request()])

    def _answer_before_newest_request(self) -> list[int]:
        """A request such as "do that" means nothing without it. A short one fits in the notes as it is."""
        found: list[int] = []
        candidate: list[int] = []
        for index, item in enumerate(self.items):
            if isinstance(item, Reply):
                is_answer = all(isinstance(action_of(call), Answer) for call in item.calls)
                candidate = [index] if is_answer and size_of([item]) > SHORT_ANSWER_CHARS else []
            elif isinstance(item, Feedback) and item.reason == "last_answer":
                candidate = [index]
            elif isinstance(item, UserMessage) and not item.during_turn:
                found = candidate
                candidate = []
        return found

    def is_first_or_newest_request(self, index: int) -> bool:
        return self.items[index] is self._first_request or self.items[index] is self._newest_request

    def apply(self, event: Event) -> None:
        match event:
            case Reply() if event.calls or event.text.strip():  # Providers refuse an empty message.
                self._add(event)
                self.steps += 1
                self.open_calls = list(event.calls)
                self.started = set()
            case ToolCall(parent=None):
                self.started.add(event.id)
                self.counts_on_sandbox = True
                self.has_unsaved_cells |= event.name == CELL and not self.is_told_read_only
            case Approval(parent=None, state="allowed"):
                self.started.add(event.id)
            case Approval(parent=None):
                self.started.discard(event.id)
            case Observation(parent=None):
                self._add(event)
                self.open_calls = [call for call in self.open_calls if call.id != event.id]
                if self._is_loading_a_skill:
                    self._skill_times.add(event.time)
                self._is_loading_a_skill = False
            case Spend(purpose="step"):
                self.last_measure = (event.usage.input_tokens, self.chars)
            case UserMessage():
                self._add(event)
                self._first_request = self._first_request or event
                self._newest_request = event
                self.finished = None
                if not event.during_turn or event.check is not None:
                    self.check = None if event.check is None else (event.check, event.check_is_function)
                    self.attempts = event.attempts
            case Fork(is_in_other_folder=True):  # It has a copy already.
                self.attempts = 1
            case VariablesSaved():
                self.variables = event
                self.has_unsaved_cells = False
            case Feedback():
                self._add(event)
                self._follow_feedback(event)
            case Condensed():
                # Claude binds its thinking to all that stands before it, and refuses it once that has changed.
                self._replace([unsigned(each) if _is_claudes(each) else each for each in self.condensed(event)])
                if not any(isinstance(each, Feedback) and each.reason == "workspace" for each in self.items):
                    self.is_briefed = False
            case Repaired():
                self._replace(repaired(self.items, event.repair))
            case MicroagentFired():
                self.microagents.add(event.name)
                if event.kind == "skill" and self.open_calls:
                    self._is_loading_a_skill = True
            case Start():
                self.start = event
            case Result(status="finished"):
                self.finished = event
                if self._newest_request is self._first_request:
                    self._first_is_done = True

    def _follow_feedback(self, feedback: Feedback) -> None:
        match feedback.reason:
            case "restart":
                self.counts_on_sandbox = False
                self.is_briefed = False
            case "workspace":
                self.is_briefed = True
            case "read-only":
                self.is_told_read_only = True
            case "writable":
                self.is_told_read_only = False

    def copy(self) -> "History":
        other = History()
        vars(other).update(
            {key: copy.copy(each) if isinstance(each, list | set) else each for key, each in vars(self).items()}
        )
        return other

    def rewind_to(self, earlier: "History") -> None:
        """Become the earlier history again. The sandbox does not go back with it."""
        vars(self).update(vars(earlier), start=self.start, counts_on_sandbox=self.counts_on_sandbox)

    def condensed(self, how: Condensed) -> list[Item]:
        """Return the items as this event would leave them."""
        old = self.items[: how.upto]
        recent = self.items[how.upto :]
        if how.replacement is not None:
            return [*(old[each] if isinstance(each, int) else each for each in how.replacement), *recent]
        if how.summary is None:
            return [*(item if index in how.spared else _trimmed(item, how) for index, item in enumerate(old)), *recent]
        # A log from before `replacement` keeps only these two requests.
        first = [item for item in old if item is self._first_request]
        newest = [item for item in old if item is self._newest_request and item is not self._first_request]
        return [*first, self.summary_note(how.summary, can_search=False), *newest, *recent]

    def summary_note(self, summary: str, can_search: bool) -> Feedback:
        """Return the note that carries a summary. It stands between the earlier requests and the newest."""
        earlier_requests = len([item for item in self.items if isinstance(item, UserMessage)]) - 1
        facts = {"earlier_requests": earlier_requests, "is_first_done": self._first_is_done, "can_search": can_search}
        return Feedback(reason="summary", text=render("summary", summary=summary, **facts))

    def _add(self, item: Item) -> None:
        self.items.append(item)
        self.archive.append(item)
        self.chars += size_of([item])

    def _replace(self, items: list[Item]) -> None:
        self.items = items
        self.chars = size_of(items)


class Bookmark:
    """A history as it was at one moment. Its long lists only grow or are replaced, so it shares them."""

    def __init__(self, history: History) -> None:
        self._items = (history.items, len(history.items))
        self._archive = (history.archive, len(history.archive))
        rest = copy.copy(history)
        rest.items = []
        rest.archive = []
        self._rest = rest.copy()

    def reopened(self) -> History:
        history = self._rest.copy()
        items, count = self._items
        history.items = items[:count]
        archive, count = self._archive
        history.archive = archive[:count]
        return history


def size_of(items: Sequence[Item]) -> int:
    return sum(_ITEM_CHARS + len(item.text) + _unseen_size(item) for item in items)


def _unseen_size(item: Item) -> int:
    if isinstance(item, Reply):
        arguments = sum(_ITEM_CHARS + len(json.dumps(call.arguments, ensure_ascii=False)) for call in item.calls)
        return arguments + len(item.verbatim.get("reasoning_content", ""))
    return _IMAGE_CHARS * len(item.images) if isinstance(item, Observation | UserMessage) else 0


def _is_claudes(item: Item) -> bool:
    return isinstance(item, Reply) and ("claude" in item.model.lower() or "thinking_blocks" in item.verbatim)


def _trimmed(item: Item, how: Condensed) -> Item:
    if not isinstance(item, Observation) or how.tool not in (None, item.name):
        return item
    notes = (*item.notes, "An image was dropped to save room") if item.images else item.notes
    return item.model_copy(update={"output": clipped(item.output, how.max_chars), "images": (), "notes": notes})
