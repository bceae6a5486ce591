"""What the speed benchmarks share."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None
    """The most that it may be."""

    def __str__(self) -> str:
        is_met = self.target is None or self.value <= self.target
        verdict = "" if self.target is None else f"target {self.target:.4g}: {'met' if is_met else 'MISSED'}"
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
