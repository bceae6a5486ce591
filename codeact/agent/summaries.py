"""Has the model write notes on old steps."""

from collections.abc import Sequence

from codeact.agent.history import size_of
from codeact.errors import ContextOverflow
from codeact.events import Observation, Reply, UserMessage
from codeact.llm.model import Model
from codeact.llm.prompt import Item, Prompt, plain_text
from codeact.prompts import render
from codeact.text import clipped

_LEAST_CHARS = 200
_CAPPED_SUMMARY_WINDOW = 16_384  # Larger models may reason first, and a cap would leave them no room.
_SPEAKERS = {"user": "User", "reply": "Engineer", "tool_result": "Result", "feedback": "Note"}


async def summary_of(items: Sequence[Item], model: Model, window: int, read_chars: int, max_chars: int) -> str | None:
    """Return notes of at most `max_chars`, made from `read_chars` of the items, or None if no request fits."""
    instructions = render("summarise", words=max(20, max_chars // 8))
    max_tokens = max(64, max_chars // 3) if window <= _CAPPED_SUMMARY_WINDOW else None
    read_chars = min(size_of(items), read_chars)
    while read_chars >= _LEAST_CHARS:
        record = UserMessage(text=f"<record>\n{_transcript(items, read_chars)}\n</record>\n\nNow write the notes.")
        try:
            reply = await model.reply(Prompt(instructions, [record], purpose="summary", max_tokens=max_tokens))
        except ContextOverflow:
            read_chars //= 2
        else:
            return clipped(reply.text.strip(), max_chars)
    return None


def _transcript(items: Sequence[Item], max_chars: int) -> str:
    """Every item loses its middle alike until all fit. Requests and earlier notes get more room."""
    entries = [(f"{_SPEAKERS[item.type]}:\n{plain_text(item)}", _weight(item)) for item in items]
    share = max_chars
    while True:
        text = "\n\n".join(clipped(entry, share * weight) for entry, weight in entries)
        if len(text) <= max_chars or share < _LEAST_CHARS:
            return clipped(text, max_chars)
        share //= 2


def _weight(item: Item) -> int:
    return 1 if isinstance(item, Reply | Observation) else 16
