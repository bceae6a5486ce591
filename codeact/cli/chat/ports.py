"""Points out a server that has begun to listen in the sandbox."""

import asyncio
from collections.abc import Callable

from codeact import Sandbox
from codeact.cli.slash.sandbox import on_port

_POLL_SECONDS = 1
_FIRST_RANDOM_PORT = 32768


async def watch_ports(sandbox: Sandbox, say: Callable[[str], None]) -> None:
    """Name each port once. A test's server is brief, or takes a random port, and is left out."""
    named: set[int] = set()
    before: dict[int, int | None] = {}
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        now = await sandbox.aports()
        for port in sorted(now.keys() & before.keys() - named):
            if port < _FIRST_RANDOM_PORT:
                named.add(port)
                say(on_port(port, now[port]))
        before = now
