"""Runs tasks on a Ray cluster, each of whose nodes has codeact and a sandbox."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from codeact.config.schema import Settings
from codeact.errors import ConfigError
from codeact.extras import import_evaluation, import_extra
from codeact.masking import key_variables

from .results import Row
from .worker import Job, Outcome

_RETRIES = 3  # Ray retries a task after the loss of a node or a worker.


@contextlib.contextmanager
def on_cluster(address: str, settings: Settings) -> Iterator[Callable[[Job], Awaitable[Outcome]]]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    try:
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise ConfigError(f"No Ray cluster answers at {address}: {error} Check --ray.") from None
    # Ray logs arguments and environments. Keys go through its object store, and a task gets only a reference.
    variables = key_variables() | {name: os.environ[name] for name in settings.sandbox.secrets if name in os.environ}
    private = [ray.put((settings, variables))]

    def attempt(job: Job, references: list[Any]) -> Any:
        settings, variables = import_extra("ray", "ray").get(references[0])
        os.environ.update(variables)
        return asyncio.run(import_evaluation("worker").run_job(job, settings))

    remote = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(attempt)

    async def run(job: Job) -> Outcome:
        reference = remote.remote(job, private)
        try:
            fields, files = await reference
        except asyncio.CancelledError:
            ray.cancel(reference, force=True)
            raise
        except ray.exceptions.RayError as error:
            return Row(id=job["task"]["id"], outcome="error", reason=str(error)[-2000:]).model_dump(), {}
        return fields, files

    try:
        yield run
    finally:
        ray.shutdown()
