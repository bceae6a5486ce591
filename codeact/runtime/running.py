"""Asks a sandbox what is running in it. That never starts one, and one that does not answer has nothing."""

import asyncio
import contextlib
from typing import Annotated, TypeVar

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from codeact.runtime.supervisor import Supervisor
from codeact_worker.protocol.channel import ChannelClosed
from codeact_worker.protocol.result import Refusal

T = TypeVar("T")

_JOBS = TypeAdapter(list[Annotated[str, StringConstraints(max_length=500)]])
_PORTS = TypeAdapter(list[Annotated[int, Field(gt=0, lt=65536)]])
_SECONDS = 3
_MAX_LISTED = 1000
_FIRST_RANDOM_PORT = 32768  # The kernel listens on a random one itself, and so do test servers and debuggers.


async def jobs_of(supervisor: Supervisor) -> list[str]:
    """Return the commands that the shells have started and that still run."""
    return await _ask(supervisor, "jobs", _JOBS)


async def ports_of(supervisor: Supervisor) -> dict[int, int | None]:
    """Return each port on which something listens in the sandbox's own network, with the host's if it is published."""
    connection = supervisor.connection
    if connection is None or not (await supervisor.launcher()).has_own_loopback:
        return {}
    ports = await _ask(supervisor, "ports", _PORTS)
    published = connection.gateway.published
    return {port: published.get(port) for port in ports if port < _FIRST_RANDOM_PORT or port in published}


async def _ask(supervisor: Supervisor, method: str, answer_type: TypeAdapter[list[T]]) -> list[T]:
    if supervisor.connection is not None:
        with contextlib.suppress(ChannelClosed, Refusal, TimeoutError, ValidationError):
            answer = await asyncio.wait_for(supervisor.connection.channel.call(method, {}), _SECONDS)
            return answer_type.validate_python(answer)[:_MAX_LISTED]
    return []
