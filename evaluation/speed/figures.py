"""Every speed benchmark takes its measurements and reports them with these."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    """A figure is one measurement, which prints as one line of the report."""

    name: str
    value: float
    unit: str
    target: float | None = None
    """The target is met if the value is no greater than this."""

    def __str__(self) -> str:
        verdict = ""
        if self.target is not None:
            outcome = "met" if self.value <= self.target else "MISSED"
            verdict = f"target {self.target:.4g}: {outcome}"
        return f"{self.name:<56}{self.value:9.2f} {self.unit:<7}{verdict}"


def times_of(action: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return times


def megabytes(process_status: str, field: str) -> float:
    return int(process_status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6
