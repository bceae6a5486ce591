"""Every event passes through here: into the log, then to the views of it and to the listener."""

import contextlib
import copy

from codeact.agent.history import History
from codeact.agent.timeline import Timeline
from codeact.errors import StorageError
from codeact.events import Delta, Event, Listener, LiveOutput, Notice, Observation, Progress, Result, Spend, ToolCall
from codeact.llm.ledger import Ledger
from codeact.masking import Masker
from codeact.store.log import Log


class Conversation:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.history = History()
        self.timeline = Timeline(self.history)
        self.ledger = Ledger()
        self.masker = Masker()
        self.listener: Listener | None = None

    @property
    def id(self) -> str:
        return self.log.id

    def close(self) -> None:
        self.log.close()

    @classmethod
    def resumed(cls, log: Log) -> "Conversation":
        conversation = cls(log)
        log.header()  # Before the claim, which would mend a file that is not ours to mend.
        log.claim()
        try:
            for event in log.read():
                conversation._apply(event)
        except BaseException:
            log.close()
            raise
        return conversation

    def record(self, event: Event) -> None:
        event = self.masker.masked(event)
        if isinstance(event, Result):
            with contextlib.suppress(StorageError):  # It may be the very thing that this reports.
                self.log.append(event)
        elif not isinstance(event, Delta | LiveOutput | Progress):
            event = self.log.append(event)
        self._apply(event)
        if self.listener:
            self.listener(event)

    def _apply(self, event: Event) -> None:
        self.timeline.apply(event)
        self.history.apply(event)
        self.ledger.apply(event)


class SubConversation(Conversation):
    """A sub-agent's. Its history is its own; its calls and cost are its parent's, under the call that began it."""

    def __init__(self, parent: Conversation, call: str) -> None:
        super().__init__(parent.log)
        self.ledger, self.masker = parent.ledger, copy.copy(parent.masker)
        self._parent = parent
        self._call = call

    def close(self) -> None:
        pass

    def record(self, event: Event) -> None:
        self.history.apply(event := self.masker.masked(event))
        if isinstance(event, ToolCall | Observation):
            self._parent.record(event.model_copy(update={"parent": event.parent or self._call}))
        elif isinstance(event, Spend):
            self._parent.record(event.model_copy(update={"purpose": "delegate"}))
        elif isinstance(event, Notice):
            self._parent.record(event)
