"""Seeded questions about a shop that need many dependent calls of typed tools.

With Jupyter on, the tools are imports. With it off, they are single function calls, and the shell is off too.
"""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from codeact.builtin.catalog import all_except
from codeact.errors import ToolError
from codeact.tool_names import CELL, FINISH, SHELL

from ..records import Task, read_records
from ..trial import Trial, Verdict
from .gsm8k import judged

_REGIONS = ("north", "south", "east", "west")
_TASKS = 40
# Each question is paired with its reference solution.
_QUESTIONS = (
    (
        "How many cents have the customers of the {region} region spent, not counting returned orders?",
        "sum(o.quantity * price(o.product) for c in customers('{region}') for o in orders(c) if not o.is_returned)",
    ),
    (
        "What is the id of the customer of the {region} region who has ordered the most items? Of equals, the lowest.",
        "max(sorted(customers('{region}')), key=lambda c: sum(o.quantity for o in orders(c)))",
    ),
    (
        "Follow who referred customer {customer}, who referred that one, and so on. How many orders do they all have, "
        "customer {customer} included?",
        "c, n = {customer}, 0\nwhile c: n, c = n + len(orders(c)), referrer(c)\nn",
    ),
    (
        "How many cents would one of each product cost that any customer of the {region} region has returned?",
        "sum(map(price, {{o.product for c in customers('{region}') for o in orders(c) if o.is_returned}}))",
    ),
)


# One order of a customer. It has no docstring, since that would be sent to the model with the tools' signatures.
class Order(BaseModel):  # noqa: D101
    product: str
    quantity: int
    is_returned: bool


class _Shop:
    """A shop generated from a seed. Its methods are the tools, so the model reads their docstrings."""

    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        self.ids = rng.sample(range(100, 1000), 24)
        self.region = rng.choice(_REGIONS)
        self._prices = {f"item-{number}": rng.randrange(100, 5000) for number in rng.sample(range(10, 100), 15)}
        self._referrers = {each: self.ids[max(0, n - rng.randint(1, 4))] for n, each in enumerate(self.ids) if n}
        self._orders = {
            each: [
                Order(
                    product=rng.choice(list(self._prices)),
                    quantity=rng.randint(1, 9),
                    is_returned=rng.random() < 0.3,
                )
                for _ in range(rng.randint(1, 4))
            ]
            for each in self.ids
        }

    def customers(self, region: str) -> list[int]:
        """The ids of a region's customers."""
        if region not in _REGIONS:
            raise ToolError(f"The regions are {', '.join(_REGIONS)}.")
        return self.ids[_REGIONS.index(region) :: len(_REGIONS)]

    def orders(self, customer: int) -> list[Order]:
        """A customer's orders."""
        return self._orders[customer]

    def price(self, product: str) -> int:
        """The price of one, in cents."""
        return self._prices[product]

    def referrer(self, customer: int) -> int | None:
        """The customer who referred this one, if any."""
        return self._referrers.get(customer)


def load(data: Path | None) -> list[Task]:
    """Return the usual tasks, or one for each row of a data file, such as {"seed": 7}."""

    def check(record: Task) -> None:
        if not (isinstance(record, dict) and isinstance(record.get("seed"), int)):
            raise ValueError("its seed is missing, or is not a whole number")

    seeds = [each["seed"] for each in read_records(data, (), check)] if data else range(_TASKS)
    return [{"id": str(seed), "seed": seed} for seed in seeds]


async def attempt(task: Task, trial: Trial) -> Verdict:
    shop = _Shop(task["seed"])
    question, code = (
        each.format(region=shop.region, customer=shop.ids[-1]) for each in _QUESTIONS[task["seed"] % len(_QUESTIONS)]
    )
    tools: list[Callable[..., Any]] = [shop.customers, shop.orders, shop.price, shop.referrer]
    for_code = (CELL, SHELL) if trial.settings.agent.codeact_enable_jupyter else ()
    disabled = all_except(*for_code, "browser", "web_read", "think", FINISH)
    async with trial.sandbox({"agent.disabled_tools": disabled}, tools=tools, for_agent=True) as box:
        await trial.work(f"{question} End your answer with the number.")
        if trial.mode == "oracle":
            trial.said = [await box.must("python -", f"from codeact_tools import *\n{_print_last_line(code)}")]
    expected: list[object] = []
    # This runs our own reference solution from `_QUESTIONS`, never a model's code.
    exec(_print_last_line(code), {tool.__name__: tool for tool in tools} | {"print": expected.append})
    return judged(trial.said, str(expected[0]))


def _print_last_line(code: str) -> str:
    statements, _, expression = code.rpartition("\n")
    return f"{statements}\nprint({expression})"
