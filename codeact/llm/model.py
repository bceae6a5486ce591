"""A model as the loop sees it: a prompt goes in, and a usable reply or a clear error comes out."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager

from codeact.errors import ContextOverflow, ModelError
from codeact.events import Listener, Notice, Reply
from codeact.llm.endpoint import Endpoint
from codeact.llm.pricing import token_prices
from codeact.llm.prompt import Prompt
from codeact.llm.route import Route

Slots = AbstractAsyncContextManager[object]
"""What a request holds while it is under way, to limit how many are."""


class Model:
    """A model answers prompts through its main endpoint, which is the first, or through its fallbacks.

    A fallback that takes over answers for the rest of the turn.
    """

    def __init__(
        self, endpoints: Sequence[Endpoint], emit: Listener, check_budget: Callable[[], None], slots: Slots
    ) -> None:
        self._slots = slots
        self._routes = [Route(endpoint, emit, check_budget) for endpoint in endpoints]
        self._emit = emit
        self._current = 0

    @property
    def name(self) -> str:
        return self._routes[self._current].endpoint.name

    @property
    def base_url(self) -> str | None:
        """Return the main endpoint's URL, without any user name or password in it."""
        return re.sub(r"(?<=//)[^/]*@", "", self._routes[0].endpoint.settings.base_url or "") or None

    @property
    def window(self) -> int | None:
        return self._routes[self._current].window

    @property
    def can_see(self) -> bool:
        return self._routes[self._current].can_see

    @property
    def call_format(self) -> str:
        return self._routes[self._current].format.name

    @property
    def prices(self) -> tuple[float, float] | None:
        """Return the prices of an input token and an output token in US dollars, if they are known."""
        endpoint = self._routes[self._current].endpoint
        return token_prices(endpoint.settings, endpoint.facts)

    @property
    def context_budget(self) -> int:
        return self._routes[self._current].endpoint.settings.context_budget

    async def load(self) -> None:
        await self._routes[0].load()

    def begin_turn(self) -> None:
        self._current = 0

    async def reply(self, prompt: Prompt) -> Reply:
        """Return the reply. The budget is checked once the request has a slot, so a waiting one spends nothing."""
        async with self._slots:
            while True:
                tried = self._current
                try:
                    return await self._routes[tried].reply(prompt)
                except ModelError as error:
                    if isinstance(error, ContextOverflow) or tried + 1 == len(self._routes):
                        raise
                    if self._current == tried:  # Otherwise a request beside this one has fallen back already.
                        self._current += 1
                        self._emit(Notice(text=f"{error} Falling back to {self.name}."))
