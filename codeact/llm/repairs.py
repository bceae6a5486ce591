"""Changes to a history that a provider refuses. Each is a pure function, so a resumed conversation repeats it."""

import re
from collections.abc import Sequence

from codeact.events import Observation, Repair, Reply, UserMessage
from codeact.llm.formats.base import call_id_from
from codeact.llm.prompt import Item

_TOO_MANY_IMAGES = r"(too (many|much)|at most|number of|only supports one).{0,30}(image|media)|many-image"
_MESSAGES = (
    r"messages?\W{1,2}\d|input\[\d|contents\W{1,2}\d|tool.?(use|call|result)|function.?(call|response)|invalid argument"
    r"|surrogate|unicode|special token|tags in the content"
)
# Each kind of complaint has the repairs to try in turn. The first kind that matches counts.
_REPAIRS: dict[str, tuple[Repair, ...]] = {
    r"signature|thinking|encrypted.content|'reasoning'|reasoning.details": ("signatures",),
    _TOO_MANY_IMAGES: ("old_images", "new_images"),
    r"image|\bmedia\b|multi.?modal|\bvision": ("new_images", "old_images"),
    _MESSAGES: ("call_ids", "last_step"),
}
DONE: dict[Repair, str] = {
    "signatures": "the model's earlier reasoning was dropped",
    "new_images": "the newest images were dropped",
    "old_images": "the older images were dropped",
    "call_ids": "the calls were given new ids",
    "last_step": "the content of the last step was taken out",
}
"""What the user is told of each repair."""
_REFUSED_STEP = (
    "[The provider refused this step, so its content was taken out. Its calls may have run. Avoid that output.]"
)


class Repairs:
    """These are the repairs that are being tried for one reply. They count only if the provider takes the request."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self._original = items
        self._causes: dict[Repair, str] = {}
        self._given_up: set[Repair] = set()

    def try_next(self, candidates: Sequence[Repair], cause: str) -> bool:
        """Apply the first untried candidate that changes something. Return False if there is none."""
        for repair in candidates:
            if repair in self._causes or repair in self._given_up:
                continue
            if (changed := repaired(self.items, repair)) != list(self.items):
                self.items = changed
                self._causes[repair] = cause
                return True
        return False

    def give_up(self) -> None:
        """Take back the repairs that did not help."""
        self._given_up.update(self._causes)
        self._causes = {}
        self.items = self._original

    def accepted(self) -> list[tuple[Repair, str]]:
        """Keep the repairs, and return each with the complaint that led to it."""
        kept = list(self._causes.items())
        self._causes = {}
        self._original = self.items
        return kept


def repairs_for(complaint: str) -> tuple[Repair, ...]:
    """Return the repairs that may fix a history that a provider has refused in these words."""
    return next((each for pattern, each in _REPAIRS.items() if re.search(pattern, complaint, re.IGNORECASE)), ())


def repaired(items: Sequence[Item], repair: Repair) -> list[Item]:
    """Return the items after a repair. Their number and order stay."""
    last = max((index for index, item in enumerate(items) if isinstance(item, Reply)), default=len(items))
    match repair:
        case "signatures":
            return [unsigned(item) for item in items]
        case "new_images":
            return [*items[:last], *map(_without_images, items[last:])]
        case "old_images":
            return [*map(_without_images, items[:last]), *items[last:]]
        case "call_ids":
            return _with_new_ids(items)
        case "last_step":
            return [*items[:last], *map(_emptied, items[last:])]


def unsigned(item: Item) -> Item:
    """Return the item without reasoning and signatures, one of which litellm hides in the id of Gemini's calls."""
    if isinstance(item, Observation):
        return item.model_copy(update={"id": item.id.partition("__thought__")[0]})
    if isinstance(item, Reply):
        calls = tuple(call.model_copy(update={"id": call.id.partition("__thought__")[0]}) for call in item.calls)
        written = {key: text for key, text in item.verbatim.items() if key in ("text", "code")}
        return item.model_copy(update={"verbatim": written, "calls": calls})
    return item


def _without_images(item: Item) -> Item:
    if isinstance(item, UserMessage) and item.images:
        return item.model_copy(
            update={"images": (), "text": f"{item.text}\n[The provider refused the attached images]"}
        )
    if not (isinstance(item, Observation) and item.images):
        return item
    return item.model_copy(update={"images": (), "notes": (*item.notes, "The provider refused the image")})


def _with_new_ids(items: Sequence[Item]) -> list[Item]:
    """Give each call and its result a new id of nine letters and digits, which suits every provider.

    The step's number goes into the id, since some servers reuse an id.
    """
    result = []
    step = 0
    for item in items:
        if isinstance(item, Reply):
            step += 1
            calls = tuple(call.model_copy(update={"id": call_id_from(f"{step} {call.id}")}) for call in item.calls)
            item = item.model_copy(update={"calls": calls})
        elif isinstance(item, Observation):
            item = item.model_copy(update={"id": call_id_from(f"{step} {item.id}")})
        result.append(item)
    return result


def _emptied(item: Item) -> Item:
    if isinstance(item, Reply):
        calls = tuple(call.model_copy(update={"arguments": {}}) for call in item.calls)
        return item.model_copy(update={"text": "" if calls else "[Taken out]", "calls": calls, "verbatim": {}})
    if isinstance(item, Observation):
        return item.model_copy(update={"output": _REFUSED_STEP, "images": ()})
    return item
