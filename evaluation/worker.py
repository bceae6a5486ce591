"""Runs one task from start to verdict, on whichever machine it was sent to."""

import tempfile
import time
from pathlib import Path
from typing import Any, Literal

from codeact.config.schema import Settings
from codeact.errors import CodeactError
from codeact.masking import Masker
from codeact.text import clipped, well_formed

from .benchmarks import benchmark_named
from .results import Row
from .trial import Trial, Verdict

Job = dict[str, Any]
"""One task to run, with the keys `benchmark`, `task`, `mode` and `time_limit`."""
Outcome = tuple[dict[str, Any], dict[str, str]]
"""A `Row`'s fields, and files by their suffix."""

_MAX_LOG_CHARS = 2_000_000


async def run_job(job: Job, settings: Settings) -> Outcome:
    started = time.monotonic()
    files = {}
    with tempfile.TemporaryDirectory(prefix="codeact-eval-", ignore_cleanup_errors=True) as folder:
        trial = Trial(settings, job["mode"], job["time_limit"], Path(folder).resolve())
        outcome: Literal["resolved", "failed", "error"]
        try:
            verdict = await benchmark_named(job["benchmark"]).attempt(job["task"], trial)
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
            stop=trial.stop,
            steps=trial.steps,
            seconds=round(time.monotonic() - started, 1),
        )
        if trial.agent is not None and await trial.agent.aevents():
            row = row.model_copy(update={"usage": trial.agent.usage, "cost": trial.agent.cost})
            files[".html"] = await trial.agent.aexport("html")
            files[".jsonl"] = await trial.agent.aexport("jsonl")
    if verdict.log:
        files[".log"] = clipped(verdict.log, _MAX_LOG_CHARS)
    return Masker(settings).masked((row.model_dump(), files))
