"""Every event passes through here: into the log, then to the views of it and to the listeners."""

import contextlib
import copy
import logging
from typing import Any

from codeact.agent.history import History
from codeact.agent.timeline import Timeline
from codeact.errors import StorageError
from codeact.events import (
    Approval,
    Delta,
    Event,
    Feedback,
    Listener,
    LiveOutput,
    Notice,
    Observation,
    Progress,
    Reply,
    Result,
    Spend,
    SubAgentMessage,
    Thinking,
    ThinkingDelta,
    ToolCall,
    UserMessage,
)
from codeact.llm.ledger import Ledger
from codeact.masking import DeltaBuffer, Masker
from codeact.store.log import Log

_KINDS: dict[str, Any] = {"user": "task", "feedback": "note", "thinking": "thinking", "reply": "reply"}


class Conversation:
    """A log together with all that follows from its events: the history, the turns and the cost."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.history = History()
        self.timeline = Timeline(self.history)
        self.ledger = Ledger()
        self.masker = Masker()
        self.listeners: list[Listener] = []
        self._deltas = DeltaBuffer(self.masker)
        self._early_notices: list[Notice] | None = []
        """Notices wait here until there is another event, so that a warning alone makes no conversation."""

    @property
    def id(self) -> str:
        return self.log.id

    def mask_with(self, masker: Masker) -> None:
        self.masker = masker
        self._deltas = DeltaBuffer(masker)

    def stored_events(self) -> list[Event]:
        return list(self.log.read()) if self.log.path.exists() else []

    def close(self) -> None:
        self.log.close()

    @classmethod
    def resumed(cls, log: Log) -> "Conversation":
        """Return the stored conversation, with this process as its only writer."""
        log.header()  # Check the header first: locking truncates a torn last line, and this may not be our file.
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
        for each in self._deltas.release(event):
            self._record_masked(self.masker.masked(each))

    def _record_masked(self, event: Event) -> None:
        if isinstance(event, Result):
            with contextlib.suppress(StorageError):  # It may be the very thing that this reports.
                self._store(event)
        elif not isinstance(event, Delta | ThinkingDelta | LiveOutput | Progress):
            event = self._store(event)
        self._apply(event)
        for listener in self.listeners:
            listener(event)
        if not self.listeners and isinstance(event, Notice) and event.level == "warning":
            logging.getLogger("codeact").warning("%s", event.text)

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
    """A sub-agent's conversation. It has its own history, but its steps and cost are recorded under a parent's call."""

    def __init__(self, parent: Conversation, call: str) -> None:
        super().__init__(parent.log)
        self.ledger = parent.ledger
        self.masker = copy.copy(parent.masker)
        self._parent = parent
        self._call = call

    def close(self) -> None:
        pass

    def record(self, event: Event) -> None:
        event = self.masker.masked(event)
        self.history.apply(event)
        if isinstance(event, ToolCall | Approval | Observation):
            self._parent.record(event.model_copy(update={"parent": event.parent or self._call}))
        elif isinstance(event, Spend):
            self._parent.record(event.model_copy(update={"purpose": "delegate"}))
        elif isinstance(event, Notice | SubAgentMessage):
            self._parent.record(event)
        elif isinstance(event, UserMessage | Feedback | Thinking | Reply) and event.text.strip():
            self._parent.record(SubAgentMessage(parent=self._call, kind=_KINDS[event.type], text=event.text))
