"""The typed tools of the `everyday` tasks. The model reads their docstrings.

This file imports only the standard library, so that another agent can load it too.
"""

from dataclasses import dataclass
from typing import Literal

_STOCK = {"bolt": 140, "nut": 7, "hinge": 3, "screw": 10, "nail": 0, "hook": 26, "latch": 9, "washer": 58, "pin": 4}
_TEMPERATURES = {"harbour": 14, "summit": -9, "airport": 19, "valley": 28, "forest": 11, "lake": 6}
_OPEN_TICKETS = {204: 95, 211: 40, 219: 187, 230: 15, 236: 75}
_CLOSED_TICKETS = {201: 30, 207: 220, 224: 65}


@dataclass
class Invoice:
    """An invoice that we sent."""

    number: int
    amount: int
    is_paid: bool


def list_invoices() -> list[Invoice]:
    """Return all invoices."""
    amounts = {1: 480, 2: 1250, 3: 95, 4: 730, 5: 610, 6: 1010, 7: 345}
    return [Invoice(number, amount, is_paid=number in (2, 5, 7)) for number, amount in amounts.items()]


def list_products() -> list[str]:
    """Return the names of all products."""
    return list(_STOCK)


def units_in_stock(product: str) -> int:
    """Return how many units of a product are in stock.

    Args:
        product: The product's name.
    """
    return _STOCK[product]


def list_stations() -> list[str]:
    """Return the names of all weather stations."""
    return list(_TEMPERATURES)


def temperature(station: str) -> int:
    """Return the temperature at a weather station, in degrees Celsius.

    Args:
        station: The station's name.
    """
    return _TEMPERATURES[station]


def find_tickets(status: Literal["open", "closed"]) -> list[int]:
    """Return the ids of the tickets that have a status.

    Args:
        status: The status to look for.
    """
    return list({"open": _OPEN_TICKETS, "closed": _CLOSED_TICKETS}[status])


def minutes_spent(ticket: int) -> int:
    """Return how many minutes have been spent on a ticket.

    Args:
        ticket: The ticket's id.
    """
    return (_OPEN_TICKETS | _CLOSED_TICKETS)[ticket]
