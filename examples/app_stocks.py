"""A planned app that compares stocks: downloads run in parallel, and each feeds its statistics.

It needs `pip install yfinance`.
"""

import itertools
import math
import statistics
from typing import Literal

from pydantic import BaseModel

from codeact import tool, watch, with_planning


class Prices(BaseModel):
    """A stock's closing prices, oldest first."""

    ticker: str
    closes: list[float]


class Figures(BaseModel):
    """What a stock's prices add up to."""

    ticker: str
    change_percent: float
    yearly_volatility_percent: float


class Comparison(BaseModel):
    """The verdict on several stocks."""

    answer: str
    figures: list[Figures]


@tool
def download(ticker: str, period: Literal["1mo", "6mo", "1y", "5y"] = "1y") -> Prices:
    """A stock's daily closing prices."""
    import yfinance

    return Prices(ticker=ticker, closes=list(yfinance.Ticker(ticker).history(period=period)["Close"]))


@tool(can_use_prior_results=True)
def measure(prices: Prices) -> Figures:
    """How much a stock has gained, and how much it swings."""
    returns = [after / before - 1 for before, after in itertools.pairwise(prices.closes)]
    return Figures(
        ticker=prices.ticker,
        change_percent=round(100 * (prices.closes[-1] / prices.closes[0] - 1), 1),
        yearly_volatility_percent=round(100 * statistics.stdev(returns) * math.sqrt(252), 1),
    )


@with_planning(tools=[download, measure])
async def compare(question: str) -> Comparison:
    """Compare stocks by their past prices."""
    raise NotImplementedError  # The body never runs. Type checkers refuse an empty one.


if __name__ == "__main__":
    print(watch(compare("Which did better last year, NVDA or AMZN?")).answer)
