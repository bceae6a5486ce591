"""What all call formats share."""

import contextlib
import hashlib
import json
import re
import secrets
from dataclasses import dataclass
from typing import Any, Protocol

from codeact.events import Feedback, Observation, Reply, UserMessage
from codeact.llm.prompt import Item, Message, Prompt
from codeact.prompts import render
from codeact.text import well_formed

# This text stands between two messages that a provider or a chat template will not take side by side.
FILLER = "(waiting)"
NO_OUTPUT = "[No output]"
_MAX_DEPTH = 64  # This is well within the nesting that the log can read back.


@dataclass(frozen=True)
class Reader:
    """The reader is the model that a request is written for."""

    name: str
    can_see: bool


class CallFormat(Protocol):
    """A call format writes a prompt as a request, and reads the calls out of the reply."""

    name: str

    def encode(self, prompt: Prompt, reader: Reader) -> dict[str, Any]:
        """Return the request's `messages`, and its `tools` if it has any."""

    def decode(self, message: Message, was_cut: bool) -> Reply:
        """Read a message as a reply. `was_cut` tells whether the reply ran into the limit on its length."""

    def has_call_by(self, text: str, position: int) -> bool:
        """Tell whether a call in this format begins at or before this position in a reply's text."""


def text_of(item: UserMessage | Feedback, can_see: bool) -> str:
    if not isinstance(item, UserMessage):
        return item.text
    text = item.text
    if item.check is not None:
        text += f"\n\n{render('check', check=item.check, is_function=item.check_is_function)}"
    if item.answer_schema is not None or item.answer_type is not None:
        schema = None if item.answer_schema is None else json.dumps(item.answer_schema)
        text = render("typed_request", request=text, schema=schema, python_type=item.answer_type)
    return (
        text if can_see or not item.images else f"{text}\n[You cannot see the attached images, but code can open them]"
    )


def joins_the_request(item: Item) -> bool:
    """Tell whether the item is appended to the user's message before it, as the workspace briefing is.

    The briefing follows the first request of every conversation, and many chat templates refuse two messages of the
    user in a row.
    """
    return isinstance(item, Feedback) and item.reason in ("workspace", "given", "check", "variables")


def new_call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral takes nine letters or digits and nothing else.


def call_id_from(text: str) -> str:
    """Return an id of the same form that is always the same for this text."""
    return hashlib.sha256(text.encode()).hexdigest()[:9]


def result_text(result: Observation, can_see: bool, if_empty: str = NO_OUTPUT) -> str:
    """Return the text of a result for the model. It is never empty, since providers refuse that."""
    text = result.text if result.text.strip() else if_empty
    return text if can_see or not result.images else f"{text}\n[You cannot see images; the user got this one]"


def tool_name(written: str) -> str:
    """Return a tool's name without the namespace, the counter or the stray tokens that some models add to it."""
    name = re.sub(r"^(functions|default_api)\.|:\d+$|<.*", "", well_formed(written).strip(), flags=re.DOTALL)
    return name or "unnamed"


def arguments_of(text: str) -> dict[str, Any] | str:
    """Return a call's arguments, or the text itself if it is no JSON object."""
    with contextlib.suppress(ValueError, RecursionError):
        # Parsing is not strict, since models write real line breaks inside strings.
        parsed = json.loads(text.strip() or "{}", strict=False)
        if isinstance(parsed, str):  # Some servers encode them twice.
            parsed = json.loads(parsed, strict=False)
        if isinstance(parsed, dict) and _depth(parsed) <= _MAX_DEPTH:
            return dict(json.loads(well_formed(json.dumps(parsed, ensure_ascii=False))))
    return well_formed(text)


def _depth(value: Any) -> int:
    if isinstance(value, dict):
        return 1 + max(map(_depth, value.values()), default=0)
    if isinstance(value, list):
        return 1 + max(map(_depth, value), default=0)
    return 1
