"""Every event passes through here: into the log, then to the views of it and to the listener."""

import contextlib

from codeact.agent.history import History
from codeact.errors import StorageError
from codeact.events import Delta, Event, Listener, Progress, Result
from codeact.llm.ledger import Ledger
from codeact.store.log import Log


class Conversation:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.history = History()
        self.ledger = Ledger()
        self.listener: Listener | None = None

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
        if isinstance(event, Result):
            with contextlib.suppress(StorageError):  # It may be the very thing that this reports.
                self.log.append(event)
        elif not isinstance(event, Delta | Progress):
            event = self.log.append(event)
        self._apply(event)
        if self.listener:
            self.listener(event)

    def _apply(self, event: Event) -> None:
        self.history.apply(event)
        self.ledger.apply(event)
