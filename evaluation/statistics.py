"""A run's figures, and how two runs differ."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from codeact.errors import ConfigError
from codeact.events import Usage, total_cost

from .results import Row, differences, read_run

_Z = 1.959964  # This is the z-score of a 95% confidence interval.


def summary_of(rows: Sequence[Row]) -> dict[str, Any]:
    total = len(rows)
    resolved = len([row for row in rows if row.resolved])
    errors = len([row for row in rows if row.outcome == "error"])
    usage = sum((row.usage for row in rows), Usage())
    attempts = max((len(row.attempts) for row in rows if row.outcome != "error"), default=0)
    optional: dict[str, Any] = {}
    if attempts:
        optional["pass_at_k"] = {str(k): _pass_at(k, rows) for k in range(1, attempts + 1)}
    if any(row.reward is not None for row in rows):
        optional["mean_reward"] = sum(row.resolved if row.reward is None else row.reward for row in rows) / total
    return optional | {
        "total": total,
        "resolved": resolved,
        "failed": total - resolved - errors,
        "errors": errors,
        "score": resolved / (total or 1),
        "confidence_interval": _wilson(resolved, total),
        "steps": sum(row.steps for row in rows),
        "tokens": usage.model_dump(),
        "cost": total_cost(row.cost for row in rows),
    }


def headline(summary: dict[str, Any]) -> str:
    low, high = summary["confidence_interval"]
    cost = "cost unknown" if summary["cost"] is None else f"${summary['cost']:.2f}"
    by_k = list(summary.get("pass_at_k", {}).items())
    first_and_last = "".join(f"pass@{k} {share:.1%}; " for k, share in by_k[:1] + by_k[1:][-1:])
    has_partial_credit = summary.get("mean_reward", summary["score"]) != summary["score"]
    mean_reward = f"mean reward {summary['mean_reward']:.3g}; " if has_partial_credit else ""
    return (
        f"{summary['resolved']} of {summary['total']} resolved: {summary['score']:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}); {first_and_last}{mean_reward}"
        f"{summary['errors']} errors, {summary['steps'] / (summary['total'] or 1):.1f} steps a task, {cost}"
    )


def comparison(first: str, second: str) -> str:
    old, old_rows = read_run(Path(first))
    new, new_rows = read_run(Path(second))
    old_graded = {row.id: row for row in old_rows if row.outcome != "error"}
    new_graded = {row.id: row for row in new_rows if row.outcome != "error"}
    shared = [name for name in old_graded if name in new_graded]
    if old["benchmark"] != new["benchmark"] or not shared:
        raise ConfigError(f"{first} and {second} have graded no task in common. Compare runs of one benchmark.")
    only_old = [name for name in shared if old_graded[name].resolved and not new_graded[name].resolved]
    only_new = [name for name in shared if new_graded[name].resolved and not old_graded[name].resolved]
    p_value = _mcnemar(len(only_old), len(only_new))
    return "\n".join(
        [
            f"On the {len(shared)} tasks that both graded:",
            f"{first}: {headline(summary_of([old_graded[name] for name in shared]))}",
            f"{second}: {headline(summary_of([new_graded[name] for name in shared]))}",
            f"Only {first} resolved: {', '.join(only_old) or 'none'}",
            f"Only {second} resolved: {', '.join(only_new) or 'none'}",
            f"Chance of a split this uneven if both runs are equally good (exact McNemar test): {p_value:.3g}",
            *(f"Differs: {each}" for each in differences(old, new)),
        ]
    )


def _pass_at(k: int, rows: Sequence[Row]) -> float:
    """Return the mean chance that k of a task's attempts, drawn at random, include one that resolved it."""
    chances = [
        1 - math.comb(len([each for each in row.attempts if not each.resolved]), k) / math.comb(len(row.attempts), k)
        for row in rows
        if row.outcome != "error" and len(row.attempts) >= k
    ]
    return round(sum(chances) / len(rows), 6)


def _wilson(hits: int, count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion."""
    if not count:
        return 0, 1
    centre = hits + _Z**2 / 2
    spread = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4)
    low = round((centre - spread) / (count + _Z**2), 4) + 0.0  # Adding zero turns -0.0 into 0.0.
    high = round((centre + spread) / (count + _Z**2), 4)
    return low, high


def _mcnemar(one: int, other: int) -> float:
    """Return the two-sided p-value of the exact McNemar test, given how many tasks only each run resolved."""
    return min(1.0, 2 * sum(math.comb(one + other, n) for n in range(min(one, other) + 1)) / (1 << (one + other)))
