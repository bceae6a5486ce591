"""Passes on, while attempts run, what cannot wait for a winner: costs, warnings, questions and the user's messages."""

import contextlib
from collections import deque
from collections.abc import Iterator

from codeact.agent.conversation import Conversation
from codeact.agent.loop import Loop
from codeact.builtin.catalog import summary_of
from codeact.events import Approval, Check, Event, Notice, Observation, Progress, Reply, Spend, ToolCall, UserMessage
from codeact.text import well_formed


class Relay:
    """Stands between the agent's conversation and its running attempts."""

    def __init__(self, conversation: Conversation, inbox: deque[str]) -> None:
        self._conversation = conversation
        self._inbox = inbox
        self._messages: list[str] = []
        """What the user has said since the attempts began. Each attempt gets all of it."""
        self._running: list[Loop] = []
        self._noticed: set[str] = set()

    @contextlib.contextmanager
    def following(self, number: int, loop: Loop) -> Iterator[None]:
        loop.inbox.extend(self._messages)
        loop.conversation.listeners.append(lambda event: self._pass_on(number, event))
        self._running.append(loop)
        try:
            yield
        finally:
            self._running = [each for each in self._running if each is not loop]

    def give_back_messages(self) -> None:
        """Record what the user said to attempts of which nothing is kept."""
        for text in self._messages:
            self._conversation.record(UserMessage(text=well_formed(text), during_turn=True))

    def _pass_on(self, number: int, event: Event) -> None:
        record = self._conversation.record
        match event:
            case Spend():
                record(event.model_copy(update={"purpose": "attempt"}))
            case Approval():
                record(event.model_copy(update={"parent": event.parent or f"attempt-{number}"}))
            case Notice() if event.text not in self._noticed:
                self._noticed.add(event.text)
                record(event)
            case ToolCall(parent=None):
                record(Progress(text=f"Attempt {number}: {summary_of(event)}", attempt=number))
            case Check(passed=False):
                record(Progress(text=f"Attempt {number} has failed the check.", attempt=number))
        if isinstance(event, Reply | Observation | Check):  # After these, that attempt reads its messages.
            self._hand_out_messages()

    def _hand_out_messages(self) -> None:
        with contextlib.suppress(IndexError):  # The user may withdraw one at the same time.
            while True:
                self._messages.append(self._inbox.popleft())
                for loop in self._running:
                    loop.inbox.append(self._messages[-1])
