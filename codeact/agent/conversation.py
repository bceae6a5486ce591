"""Every event passes through here: into the log, then to the views of it and to the listener."""

import contextlib

from codeact.agent.history import History
from codeact.agent.ledger import Ledger
from codeact.errors import Stopped, StorageError
from codeact.events import Delta, Event, Listener, Notice, Progress, Result
from codeact.store.log import Log


class Conversation:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.history = History()
        self.ledger = Ledger()
        self.listener: Listener | None = None
        self._unpriced_and_said: set[str] = set()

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

    def check_budget(self, budget: float | None) -> None:
        if budget is None:
            return
        if self.ledger.known_cost >= budget:
            raise Stopped("limit", f"Stopped at the limit of ${budget:g}. Raise it with --max-cost.")
        for model in self.ledger.unpriced_models - self._unpriced_and_said:
            self._unpriced_and_said.add(model)
            advice = "Set llm.input_cost_per_token and llm.output_cost_per_token."
            self.record(Notice(text=f"The price of {model} is unknown, so the money limit cannot hold. {advice}"))

    def _apply(self, event: Event) -> None:
        self.history.apply(event)
        self.ledger.apply(event)
