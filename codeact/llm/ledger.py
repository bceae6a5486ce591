"""The one total of every request to any model in a conversation."""

from codeact.errors import Stopped
from codeact.events import Event, Fork, Listener, Notice, Spend, Usage


class Ledger:
    """The ledger adds up the tokens and the cost of a conversation's requests, and enforces the limit on cost."""

    def __init__(self) -> None:
        self.usage = Usage()
        self.known_cost = 0.0
        self.unpriced_models: set[str] = set()
        self._warned_of: set[str] = set()

    @property
    def cost(self) -> float | None:
        """Return the total cost, or None once a model without a price has been used."""
        return None if self.unpriced_models else self.known_cost

    def apply(self, event: Event) -> None:
        if isinstance(event, Spend):
            self.usage += event.usage
            self.known_cost += event.cost or 0.0
            if event.cost is None:
                self.unpriced_models.add(event.model)
        elif isinstance(event, Fork):  # What came before is on the other conversation's bill.
            self.usage = Usage()
            self.known_cost = 0.0
            self.unpriced_models = set()

    def check(self, budget: float | None, warn: Listener) -> None:
        if budget is None:
            return
        if self.known_cost >= budget:
            raise Stopped("limit", f"Stopped at the limit of ${budget:g}. Raise it with --max-cost.")
        for model in self.unpriced_models - self._warned_of:
            self._warned_of.add(model)
            advice = "Set llm.input_cost_per_token and llm.output_cost_per_token."
            warn(Notice(text=f"The price of {model} is unknown, so the money limit cannot hold. {advice}"))
