"""What the web page shows of each call, and how it groups the calls that another call made."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from codeact.actions import Answer, Code, FileAccess, Patch, Place, Thought
from codeact.builtin.catalog import action_of
from codeact.events import ToolResult
from codeact.store.export.edits import Edit, edit_of
from codeact.store.export.transcript import Action, Remark
from codeact_worker.protocol.patch_format import named_paths

_PLACES: dict[Place, str] = {"shell": "Shell", "kernel": "Python", "browser": "Browser"}
_HINT_CHARS = 120
_PART_SIZE = 100
_NAMES_SHOWN = 8


@dataclass
class Card:
    """One call as a person reads it. All its text is plain, apart from `markdown`."""

    action: Action
    name: str
    """The kind of call in words, or else the name of its tool."""
    subject: str = ""
    """What stands beside the name, such as a path."""
    hint: str = ""
    """What stands there too while the card is folded."""
    code: str = ""
    arguments: dict[str, str] = field(default_factory=dict)
    markdown: str = ""
    edit: Edit | None = None
    output: str = ""
    notes: Sequence[str] = ()
    inner: "Group | None" = None

    @property
    def reason(self) -> str:
        """Return the last line of a failure's text, which is where a traceback names its error."""
        return _one_line((self.output.strip() or "\n".join(self.notes)).rpartition("\n")[2])


@dataclass
class Group:
    """The calls that one call made, and what its sub-agent said between them."""

    rows: list[Card | Remark]

    @cached_property
    def calls(self) -> list[Card]:
        """Return its calls at every depth."""
        calls = []
        for row in self.rows:
            if isinstance(row, Card):
                calls.append(row)
                calls += row.inner.calls if row.inner else []
        return calls

    @property
    def failures(self) -> list[Card]:
        return [card for card in self.calls if card.action.trouble]

    @property
    def counts(self) -> str:
        """Return how many calls there are of each name, as in `3 calls: lookup (2), Shell (1)`."""
        names = Counter(card.name for card in self.calls)
        if not names:
            return "What the sub-agent said"
        counts = [f"{name} ({count:,})" for name, count in names.most_common(_NAMES_SHOWN)]
        if len(names) > _NAMES_SHOWN:
            counts.append("and others")
        total = "1 call" if names.total() == 1 else f"{names.total():,} calls"
        return f"{total}: {', '.join(counts)}"

    def parts(self) -> Iterator[tuple[str, "Group"]]:
        """Yield a long group in parts, each with its range, so that one click never unfolds thousands of rows."""
        if len(self.rows) > _PART_SIZE:
            for start in range(0, len(self.rows), _PART_SIZE):
                rows = self.rows[start : start + _PART_SIZE]
                yield f"{start + 1:,} to {start + len(rows):,}", Group(rows)


def card_of(action: Action) -> Card:
    card = _request(action)
    card.edit = edit_of(action)
    if action.inner:
        card.inner = Group([card_of(each) if isinstance(each, Action) else each for each in action.inner])
    if card.edit:
        card.arguments = {}
    if result := action.result:
        is_shown_already = bool(card.edit) or isinstance(action_of(action.call), Thought | Answer)
        if action.trouble or not is_shown_already:
            card.output = result.output.removesuffix("\n")
        card.notes = _notes(result)
    return card


def _notes(result: ToolResult) -> Sequence[str]:
    """A command's last note gives its exit code, or tells the model how to go on with it."""
    if result.is_unfinished:
        return [*result.notes[:-1], "Still running" if result.state == "running" else "Waiting for input"]
    return result.notes[:-1] if result.exit_code == 0 else result.notes


def _request(action: Action) -> Card:
    """Return a card with what the call asks for."""
    match action_of(action.call):
        case Code() as code if code.in_words:
            return Card(action, _PLACES[code.runs_in], subject=code.in_words)
        case Code() as code if code.text.strip():
            subject = "Restarted first" if code.options.get("reset") else ""
            return Card(action, _PLACES[code.runs_in], subject, _one_line(code.text), code.text.strip("\n"))
        case FileAccess() as access:
            card = Card(action, access.verb_in_words, subject=f"{access.path} {access.place}".strip())
            if access.result_is_diff:  # Without a diff, only its arguments tell what it asked for.
                card.arguments = _arguments(action)
            return card
        case Patch(text):
            return Card(action, "Patch", subject=_one_line(", ".join(dict.fromkeys(named_paths(text)))))
        case Thought(text):
            return Card(action, "Thought", hint=_one_line(text), markdown=text)
        case Answer(text):
            return Card(action, "Answer", hint=_one_line(text), markdown=text)
    arguments = _arguments(action)
    hint = ", ".join(f"{name}: {value}" for name, value in arguments.items())
    return Card(action, action.call.name, hint=_one_line(hint), arguments=arguments)


def _arguments(action: Action) -> dict[str, str]:
    """Return each argument as text. A string is left as it is, without JSON's escapes."""
    arguments = action.call.arguments
    if isinstance(arguments, str):
        return {"arguments": arguments}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in arguments.items()
    }


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _HINT_CHARS else f"{line[:_HINT_CHARS]}…"
