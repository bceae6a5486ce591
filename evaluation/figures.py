"""What the speed benchmarks share."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None


def times_of(action: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return times


def megabytes(process_status: str, field: str) -> float:
    return int(process_status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def report(figures: Iterator[Figure]) -> None:
    for name, value, unit, target in figures:
        verdict = "" if target is None else f"target {target:g}: {'met' if value <= target else 'MISSED'}"
        print(f"{name:<44}{value:8.2f} {unit:<4}{verdict}", flush=True)
