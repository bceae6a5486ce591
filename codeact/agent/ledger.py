"""The one total of every request to any model in a conversation."""

from codeact.events import Event, Spend, Usage


class Ledger:
    def __init__(self) -> None:
        self.usage = Usage()
        self.known_cost = 0.0
        self.unpriced_models: set[str] = set()

    @property
    def cost(self) -> float | None:
        """Unknown, not zero, once a model without a price has been used."""
        return None if self.unpriced_models else self.known_cost

    def apply(self, event: Event) -> None:
        if isinstance(event, Spend):
            self.usage += event.usage
            self.known_cost += event.cost or 0.0
            if event.cost is None:
                self.unpriced_models.add(event.model)
