"""Folds old steps to a line each. A line is prose, so that no model takes it for a call to imitate."""

from collections.abc import Collection, Mapping, Sequence

from codeact.actions import Answer, Thought
from codeact.agent.history import SHORT_ANSWER_CHARS, History
from codeact.builtin.catalog import action_of
from codeact.events import Call, Condensed, Feedback, Observation, Reply
from codeact.llm.prompt import plain_text
from codeact.prompts import render

_WORDS_CHARS = 160
_ARGUMENT_CHARS = 80
_RESULT_CHARS = 80


def folded(history: History, upto: int, kept: Collection[int], can_search: bool) -> Condensed:
    """Return the event that folds the first `upto` items, apart from those in `kept`.

    Earlier notes stay as they are, so a provider's cache of the prompt's start still holds.
    """
    items = history.items
    replacement: list[int | Feedback] = []
    lines: list[str] = []
    step = history.first_step - 1
    is_first_note = not any(map(is_note, items))
    for index, item in enumerate(items[:upto]):
        if isinstance(item, Reply):
            step += 1
            lines.append(f"Step {step}: {_line(item, _results_of(items, index))}")
        elif isinstance(item, Feedback) and item.reason in ("restart", "setup", "variables", "fork", "attempts"):
            lines.append(f"You were told: {_shortened(item.text, SHORT_ANSWER_CHARS)}")
        if lines and (index in kept or is_note(item) or index == upto - 1):
            text = render("folded", lines=lines, is_first=is_first_note, can_search=can_search)
            replacement.append(Feedback(reason="summary", text=text))
            lines = []
            is_first_note = False
        if index in kept or is_note(item):
            replacement.append(staying(history, index))
    return Condensed(upto=upto, replacement=tuple(replacement))


def staying(history: History, index: int) -> int | Feedback:
    """Return what keeps an item in a `Condensed` event. What was part of a step becomes a note."""
    item = history.items[index]
    if isinstance(item, Observation):
        return Feedback(reason="skill", text=render("kept_skill", text=item.text))
    if isinstance(item, Reply):
        return Feedback(reason="last_answer", text=render("kept_answer", text=plain_text(item)))
    return index


def is_note(item: object) -> bool:
    """Tell whether condensing wrote this item."""
    return isinstance(item, Feedback) and item.reason == "summary"


def _results_of(items: Sequence[object], index: int) -> list[Observation]:
    results = []
    while (index := index + 1) < len(items) and isinstance(result := items[index], Observation):
        results.append(result)
    return results


def _line(reply: Reply, results: Sequence[Observation]) -> str:
    if not reply.calls:
        return f"you answered “{_shortened(reply.text, SHORT_ANSWER_CHARS)}”"
    words = [f"you said “{_shortened(reply.text, _WORDS_CHARS)}”"] if reply.text.strip() else []
    return "; ".join([*words, *map(_action, reply.calls, results)])


def _action(call: Call, result: Observation) -> str:
    arguments = call.arguments if isinstance(call.arguments, Mapping) else {}
    match action_of(call):
        case Thought(text):
            return f"you thought “{_shortened(text, SHORT_ANSWER_CHARS)}”"
        case Answer(text):
            return f"you answered “{_shortened(text, SHORT_ANSWER_CHARS)}”"
    if "path" in arguments:
        action = f"you used {arguments.get('command', call.name)} on {_shortened(str(arguments['path']), _WORDS_CHARS)}"
    else:
        subject = _shortened(str(next(iter(arguments.values()), "")), _ARGUMENT_CHARS)
        action = (
            f"you ran “{subject}”" if arguments.keys() & {"command", "code"} else f"you gave {call.name} “{subject}”"
        )
    last_line = _shortened((result.output.strip() or result.text).rpartition("\n")[2], _RESULT_CHARS)
    if result.is_error or result.exit_code:
        return f"{action}, which {'went on running' if result.is_unfinished else 'failed'}: {last_line}"
    is_short = 0 < len(result.output.strip()) <= _RESULT_CHARS
    return f"{action}, which gave: {_shortened(result.output, _RESULT_CHARS)}" if is_short else action


def _shortened(text: str, max_chars: int) -> str:
    line = " ".join(text[: 4 * max_chars].split())
    return line if len(line) <= max_chars and len(text) <= 4 * max_chars else f"{line[:max_chars]}…"
