"""Runs one task from start to verdict, on whichever machine it was sent to."""

import tempfile
import time
from pathlib import Path
from typing import Any

from codeact.config.schema import Settings
from codeact.errors import CodeactError
from codeact.masking import Masker
from codeact.store.export import html
from codeact.store.export.transcript import Transcript
from codeact.text import clipped, well_formed

from .benchmarks import benchmark_named
from .results import Row
from .trial import Trial, Verdict

Job = dict[str, Any]
"""`benchmark`, `task`, `mode` and `time_limit`."""
Outcome = tuple[dict[str, Any], dict[str, str]]
"""A `Row`'s fields, and files by their suffix."""

_MAX_LOG_CHARS = 2_000_000


async def run_job(job: Job, settings: Settings) -> Outcome:
    started, files = time.monotonic(), {}
    with tempfile.TemporaryDirectory(prefix="codeact-eval-", ignore_cleanup_errors=True) as folder:
        trial, is_error = Trial(settings, job["mode"], job["time_limit"], Path(folder).resolve()), False
        try:
            verdict = await benchmark_named(job["benchmark"]).attempt(job["task"], trial)
        except Exception as error:  # One task's crash must not stop the rest.
            verdict, is_error = Verdict(False, str(error) if isinstance(error, CodeactError) else repr(error)), True
        row = Row(
            id=job["task"]["id"],
            outcome="error" if is_error else "resolved" if verdict.is_resolved else "failed",
            resolved=verdict.is_resolved,
            reason=well_formed(clipped(verdict.reason, 2000)),
            answer=well_formed(verdict.answer),
            stop=trial.stop,
            steps=trial.steps,
            seconds=round(time.monotonic() - started, 1),
        )
        if trial.loop and (conversation := trial.loop.conversation).log.path.exists():
            row = row.model_copy(update={"usage": conversation.ledger.usage, "cost": conversation.ledger.cost})
            files = {
                ".html": html.write(Transcript.of(conversation.log)),
                ".jsonl": conversation.log.path.read_text("utf-8"),
            }
    files |= {".log": clipped(verdict.log, _MAX_LOG_CHARS)} if verdict.log else {}
    return Masker(settings).masked((row.model_dump(), files))
