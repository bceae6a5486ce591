"""Every event passes through here: into the log, then to the views of it and to the listener."""

import contextlib
import copy

from codeact.agent.history import History
from codeact.agent.timeline import Timeline
from codeact.errors import StorageError
from codeact.events import (
    Delta,
    Event,
    Listener,
    LiveOutput,
    Notice,
    Observation,
    Progress,
    Result,
    Spend,
    ThinkingDelta,
    ToolCall,
)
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
        self._early_notices: list[Notice] | None = []
        """Notices wait here until there is another event, so that a warning alone makes no conversation."""

    @property
    def id(self) -> str:
        return self.log.id

    def close(self) -> None:
        self.log.close()

    @classmethod
    def resumed(cls, log: Log) -> "Conversation":
        log.header()  # Before the claim, which would mend a file that is not ours to mend.
        log.claim()
        try:
            return cls.read_only(log)
        except BaseException:
            log.close()
            raise

    @classmethod
    def read_only(cls, log: Log) -> "Conversation":
        """Return the conversation as it is stored, even while another process has it."""
        conversation = cls(log)
        conversation._early_notices = None
        for event in log.read():
            conversation._apply(event)
        return conversation

    def record(self, event: Event) -> None:
        event = self.masker.masked(event)
        if isinstance(event, Result):
            with contextlib.suppress(StorageError):  # It may be the very thing that this reports.
                self._store(event)
        elif not isinstance(event, Delta | ThinkingDelta | LiveOutput | Progress):
            event = self._store(event)
        self._apply(event)
        if self.listener:
            self.listener(event)

    def _store(self, event: Event) -> Event:
        if isinstance(event, Notice) and self._early_notices is not None:
            self._early_notices.append(event)
            return event
        while self._early_notices:
            self.log.append(self._early_notices.pop(0))
        self._early_notices = None
        return self.log.append(event)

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
