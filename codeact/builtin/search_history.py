"""The tool with which the model gets back what condensing has taken out of its prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from codeact.builtin.context import Context, HistoryView
from codeact.builtin.definition import Builtin, always
from codeact.errors import ToolError
from codeact.events import Reply, UserMessage
from codeact.llm.prompt import plain_text
from codeact.tool_names import CELL

_AROUND_CHARS = 150
_MAX_EXCERPTS = 3
_KINDS = {"user": "user", "reply": "reply", "tool_result": "result", "feedback": "note"}


@dataclass
class HistoryHit:
    """A user's message, a reply with its calls, a result or a note."""

    step: int
    kind: str
    text: str


async def search_history(context: Context, text: str = "", step: int | None = None) -> list[HistoryHit]:
    """Find earlier messages, calls and results, condensed ones included, oldest first.

    Args:
        text: What to find, in any case. Failing that, all its words. A long hit shows only what is near it.
        step: Give this step whole.
    """
    assert context.agent is not None
    history = context.agent.history
    if step is not None:
        if not (whole := [hit for hit in _entries(history) if hit.step == step]):
            raise ToolError(f"There is no step {step}. The steps so far are 1 to {history.steps}.")
        return whole
    if not text.strip():
        raise ToolError("Give a text to find, or a step to read.")
    return _hits(history, [text]) or _hits(history, text.split())


def _entries(history: HistoryView) -> Iterator[HistoryHit]:
    """A result counts towards the step that it follows, and a user's message towards the one that answers it."""
    step = 0
    for item in history.archive:
        if isinstance(item, Reply):
            step += 1
        yield HistoryHit(step + 1 if isinstance(item, UserMessage) else step, _KINDS[item.type], plain_text(item))


def _hits(history: HistoryView, parts: list[str]) -> list[HistoryHit]:
    """The step that is searching is left out, since it would find its own call."""
    patterns = [re.compile(re.escape(part), re.IGNORECASE) for part in parts]
    return [
        HistoryHit(entry.step, entry.kind, _excerpts(entry, patterns[0]))
        for entry in _entries(history)
        if (entry.step, entry.kind) != (history.steps, "reply") and all(each.search(entry.text) for each in patterns)
    ]


def _excerpts(entry: HistoryHit, pattern: re.Pattern[str]) -> str:
    text = entry.text
    excerpts: list[str] = []
    end = 0
    while len(excerpts) < _MAX_EXCERPTS and (found := pattern.search(text, end)):
        start = max(end, found.start() - _AROUND_CHARS)
        gap = "…" if start > end else ""
        end = found.end() + _AROUND_CHARS
        excerpts.append(gap + text[start:end])
    shown = "".join(excerpts)
    return (
        text if len(text) <= len(shown) + _AROUND_CHARS else f"{shown}… [All of it: search_history(step={entry.step})]"
    )


TOOL = Builtin(
    search_history,
    is_harmless=always,
    suits_agent=always,
    suits_external_model=False,
    is_offered=lambda _, others: CELL not in others,  # A model that has cells calls it from there.
    gives_way=True,
)
