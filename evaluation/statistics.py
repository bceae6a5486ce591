"""A run's figures, and how two runs differ."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from codeact.errors import ConfigError
from codeact.events import Usage

from .results import Row, differences, read_run

_Z = 1.959964  # For 95%.


def summary_of(rows: Sequence[Row]) -> dict[str, Any]:
    total, resolved, costs = len(rows), sum(row.resolved for row in rows), [row.cost for row in rows]
    errors, usage = sum(row.outcome == "error" for row in rows), sum((row.usage for row in rows), Usage())
    return {
        "total": total,
        "resolved": resolved,
        "failed": total - resolved - errors,
        "errors": errors,
        "score": resolved / (total or 1),
        "confidence_interval": _wilson(resolved, total),
        "steps": sum(row.steps for row in rows),
        "tokens": usage.model_dump(),
        "cost": None if None in costs else sum(filter(None, costs)),
    }


def headline(summary: dict[str, Any]) -> str:
    low, high = summary["confidence_interval"]
    cost = "cost unknown" if summary["cost"] is None else f"${summary['cost']:.2f}"
    return (
        f"{summary['resolved']} of {summary['total']} resolved: {summary['score']:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}); "
        f"{summary['errors']} errors, {summary['steps'] / (summary['total'] or 1):.1f} steps a task, {cost}"
    )


def comparison(first: str, second: str) -> str:
    (old, old_rows), (new, new_rows) = read_run(Path(first)), read_run(Path(second))
    sides = [{row.id: row for row in rows if row.outcome != "error"} for rows in (old_rows, new_rows)]
    if old["benchmark"] != new["benchmark"] or not (shared := [name for name in sides[0] if name in sides[1]]):
        raise ConfigError(f"{first} and {second} have graded no task in common. Compare runs of one benchmark.")
    only = [
        [name for name in shared if side[name].resolved > other[name].resolved] for side, other in (sides, sides[::-1])
    ]
    return "\n".join(
        [
            f"On the {len(shared)} tasks that both graded:",
            *(
                f"{name}: {headline(summary_of([side[each] for each in shared]))}"
                for name, side in zip((first, second), sides, strict=True)
            ),
            *(
                f"Only {name} resolved: {', '.join(ids) or 'none'}"
                for name, ids in zip((first, second), only, strict=True)
            ),
            f"Chance of so uneven a split between equals (exact McNemar test): {_mcnemar(*map(len, only)):.3g}",
            *(f"Differs: {each}" for each in differences(old, new)),
        ]
    )


def _wilson(hits: int, count: int) -> tuple[float, float]:
    if not count:
        return 0, 1
    centre, spread = hits + _Z**2 / 2, _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4)
    return round((centre - spread) / (count + _Z**2), 4) + 0.0, round((centre + spread) / (count + _Z**2), 4)


def _mcnemar(one: int, other: int) -> float:
    return min(1.0, 2 * sum(math.comb(one + other, n) for n in range(min(one, other) + 1)) / (1 << one + other))
