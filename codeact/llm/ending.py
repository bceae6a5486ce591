"""The one place that decides how a reply ended. Only a complete reply may finish a run or start an action."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from codeact.events import Reply
from codeact.llm import thinking
from codeact.llm.failures import BadReply, RefusedReply
from codeact.llm.formats.base import CallFormat
from codeact.llm.formats.code import CodeFormat
from codeact.llm.formats.leaked import Leak, find_leak
from codeact.llm.prompt import Completion
from codeact.text import well_formed

# Each of these patterns is searched for in the provider's finish reason, ignoring case.
_CUT = re.compile(
    r"length|max_?(output_)?tokens|token_limit|context_window|pause_turn|compaction|continuation", re.IGNORECASE
)
_REFUSED = re.compile(r"refus|filter|safety|block|prohibited|spii|sensitive|guardrail|toxic|escalation", re.IGNORECASE)
_FAILED = re.compile(
    r"error|fail|abort|cancel|interrupt|time_?out|malformed|unexpected|too_many|missing|insufficient|recitation"
    r"|repetition|language|other|load|incomplete",
    re.IGNORECASE,
)
_ANNOUNCE_CALLS = frozenset({"tool_calls", "tool_use", "function_call"})

Habit = Literal["makes calls", "may write code", "unknown"]
"""How a model is known to act. If it makes native calls, a doubtful one in its text is a quotation. A small model that
has made none may write blocks of code instead, and believe that they ran."""


class Reading(NamedTuple):
    """A reading is a reply, together with what was taken out of its text."""

    reply: Reply
    thinking: str
    leak: Leak | None


def read(completion: Completion, call_format: CallFormat, tools: Collection[str], habit: Habit) -> Reading:
    """Return the reply with its `ending`, or raise `BadReply` if the provider says that it is of no use."""
    was_cut = _was_cut(completion)
    message = completion.message
    reasoning = well_formed(message.get("reasoning_content") or "").strip()
    inline_thinking, text = thinking.separated(well_formed(message.get("content") or ""), is_set_apart=bool(reasoning))
    thought = "\n\n".join(dict.fromkeys(filter(None, [reasoning, inline_thinking])))
    reply = call_format.decode(message | {"content": text}, was_cut)
    leak = find_leak(text, tools) if tools and not message.get("tool_calls") else None
    if leak and leak.is_doubtful and (habit == "makes calls" or reply.calls):
        leak = None
    if leak and call_format.has_call_by(text, leak.start):
        leak = None
    has_calls = bool(reply.calls or (leak and leak.calls))
    if habit == "may write code" and not has_calls and CodeFormat().has_call_by(text, len(text)):
        leak = Leak(0)
    if leak:
        reply = Reply(text=text[: leak.start].strip() if leak.calls else text, calls=leak.calls)
    ending = reply.ending
    if was_cut:
        ending = "cut"
    elif leak and not leak.calls:
        ending = "unread_call"
    elif not (reply.calls or reply.text.strip()):
        ending = "thinking" if thought else "empty"
    elif not reply.calls and _ANNOUNCE_CALLS.intersection(completion.stop.reasons):
        raise BadReply("the server announced a call and sent none")
    return Reading(reply.model_copy(update={"ending": ending, "was_cut": was_cut}), thought, leak)


def _was_cut(completion: Completion) -> bool:
    """Tell whether the reply was cut off at a limit. Raise `BadReply` if it was refused or ended with an error."""
    stop = completion.stop
    if stop.refusal:
        raise RefusedReply(f"the model refused ({' '.join(stop.refusal.split())[:400]})")
    if not stop.reasons:
        raise BadReply("the reply broke off")
    if refused := next(filter(_REFUSED.search, stop.reasons), None):
        raise RefusedReply(f"the provider withheld the reply ({refused})")
    if failed := next(filter(_FAILED.search, stop.reasons), None):
        raise BadReply(f"the provider ended the reply with {failed}")
    # Some servers report a call that was cut at the limit as a whole one.
    return (stop.is_at_limit and bool(completion.message.get("tool_calls"))) or any(map(_CUT.search, stop.reasons))
