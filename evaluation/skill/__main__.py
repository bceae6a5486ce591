"""Run one set of `everyday` through a peer, with the model in LLM_MODEL and LLM_BASE_URL.

The folder is one that `codeact compare` reads. The same command again runs only what is missing.
"""

import argparse
import asyncio
import os
import tempfile
import time
from pathlib import Path

from codeact.config.schema import Settings
from codeact.portal import together

from ..benchmarks import everyday
from ..images import Images
from ..records import Task
from ..report import write_report
from ..results import Results, Row, digest
from .peer_trial import PEERS, PeerTrial

_TIME_LIMIT_SECONDS = 4 * 3600  # Only steps should limit a peer, however slow the model is.


async def _run(peer: str, task: Task, max_steps: int, results: Results) -> None:
    started = time.monotonic()
    settings = Settings()
    with tempfile.TemporaryDirectory() as folder:
        trial = PeerTrial(
            settings,
            "agent",
            _TIME_LIMIT_SECONDS,
            Path(folder),
            Images(settings),
            peer=peer,
            task=task,
            max_steps=max_steps,
        )
        verdict = await everyday.attempt(task, trial)
    row = Row(
        id=task["id"],
        outcome="resolved" if verdict.is_resolved else "failed",
        resolved=verdict.is_resolved,
        reason=verdict.reason,
        answer=verdict.answer,
        stop=trial.stop,
        steps=trial.steps,
        usage=trial.usage,
        cost=None,
        seconds=round(time.monotonic() - started, 1),
    )
    results.add(row, trial.logs)
    print(f"{row.id} {row.outcome}: {row.reason}", flush=True)


async def _run_all(peer: str, tasks: list[Task], max_steps: int, workers: int, results: Results) -> None:
    waiting = iter(tasks)

    async def work() -> None:
        for task in waiting:
            await _run(peer, task, max_steps, results)

    await together(*(work() for _ in range(workers)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--set", choices=everyday.SETS, default="test")
    parser.add_argument("--max-steps", type=int, default=6)
    parser.add_argument("--workers", type=int, default=1, help="How many tasks run at once.")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if not (os.environ.get("LLM_MODEL") and os.environ.get("LLM_BASE_URL")):
        parser.error("export LLM_MODEL=openai/NAME, and its server's URL as LLM_BASE_URL")
    if arguments.workers < 1:
        parser.error("--workers must be 1 or more")
    tasks = [task for task in everyday.load(None) if task["id"].startswith(arguments.set)]
    described = {
        "benchmark": "everyday",
        "mode": "agent",
        "agent": arguments.peer,
        "model": os.environ["LLM_MODEL"],
        "settings": {"core.max_iterations": arguments.max_steps},
    }
    results = Results(arguments.out, described, {task["id"]: digest(task) for task in tasks})
    done = {row.id for row in results.rows}
    missing = [task for task in tasks if task["id"] not in done]
    asyncio.run(_run_all(arguments.peer, missing, arguments.max_steps, arguments.workers, results))
    print(write_report(results))


main()
