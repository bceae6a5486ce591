"""Runs one task from start to verdict, on whichever machine it was sent to."""

import tempfile
import time
from pathlib import Path
from typing import Any, Literal

from codeact.config.schema import Settings
from codeact.errors import CodeactError
from codeact.events import Usage, total_cost
from codeact.masking import Masker
from codeact.portal import in_thread
from codeact.text import clipped, well_formed

from .benchmarks import benchmark_of
from .images import Images
from .results import AttemptRow, Row
from .trial import Trial, Verdict, trial_settings

Job = dict[str, Any]
"""One task to run, with the keys `benchmark`, `source`, `task`, `mode` and `time_limit`."""
Outcome = tuple[dict[str, Any], dict[str, str]]
"""A `Row`'s fields, and files by their suffix."""

_MAX_LOG_CHARS = 2_000_000


async def run_job(job: Job, settings: Settings) -> Outcome:
    """Run each attempt at the task by itself. An error of infrastructure in any of them makes the task an error."""
    assert isinstance(settings.agent.attempts, int)
    trials: list[tuple[Row, dict[str, str]]] = []
    images = Images(trial_settings(settings))
    try:
        for _ in range(settings.agent.attempts):
            trials.append(await _run_trial(job, settings, images))
            if trials[-1][0].outcome == "error":
                break
    finally:
        await in_thread(images.release)
    row, files = trials[0] if settings.agent.attempts == 1 else _combined(trials, bool(settings.agent.check))
    return Masker(settings).masked((row.model_dump(), files))


def _combined(trials: list[tuple[Row, dict[str, str]]], has_check: bool) -> tuple[Row, dict[str, str]]:
    """The attempt that counts is the first that passed the user's check, or else the first. No hidden test picks it."""
    rows = [row for row, _ in trials]
    errors = [row for row in rows if row.outcome == "error"]
    checked = [row for row in rows if has_check and row.stop == "finished"]
    totals = {
        "steps": sum(row.steps for row in rows),
        "usage": sum((row.usage for row in rows), Usage()),
        "cost": total_cost(row.cost for row in rows),
        "seconds": round(sum(row.seconds for row in rows), 1),
        "attempts": tuple(AttemptRow(resolved=row.resolved, reason=row.reason, stop=row.stop) for row in rows),
    }
    files = {f".{number}{suffix}": text for number, (_, each) in enumerate(trials, 1) for suffix, text in each.items()}
    return [*errors, *checked, *rows][0].model_copy(update=totals), files


async def _run_trial(job: Job, settings: Settings, images: Images) -> tuple[Row, dict[str, str]]:
    started = time.monotonic()
    files = {}
    with tempfile.TemporaryDirectory(prefix="codeact-eval-", ignore_cleanup_errors=True) as folder:
        trial = Trial(settings, job["mode"], job["time_limit"], Path(folder).resolve(), images)
        outcome: Literal["resolved", "failed", "error"]
        try:
            verdict = await benchmark_of(job["benchmark"], job["source"]).attempt(job["task"], trial)
            outcome = "resolved" if verdict.is_resolved else "failed"
        except Exception as error:  # One task's crash must not stop the rest.
            verdict = Verdict(False, str(error) if isinstance(error, CodeactError) else repr(error))
            outcome = "error"
        row = Row(
            id=job["task"]["id"],
            outcome=outcome,
            resolved=verdict.is_resolved,
            reason=well_formed(clipped(verdict.reason, 2000)),
            answer=well_formed(verdict.answer),
            reward=verdict.reward,
            stop=trial.stop,
            steps=trial.steps,
            seconds=round(time.monotonic() - started, 1),
        )
        if trial.agent is not None and await trial.agent.aevents():
            row = row.model_copy(update={"usage": trial.agent.usage, "cost": trial.agent.cost})
            files[".html"] = await trial.agent.aexport("html")
            files[".jsonl"] = await trial.agent.aexport("jsonl")
    if verdict.log:
        trial.logs[".log"] = verdict.log
    return row, files | {suffix: clipped(log, _MAX_LOG_CHARS) for suffix, log in trial.logs.items()}
