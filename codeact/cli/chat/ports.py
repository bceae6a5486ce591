"""Points out a server that has begun to listen in the sandbox."""

import asyncio
from collections.abc import Callable

from codeact import Sandbox
from codeact.cli.slash.sandbox import on_port

_POLL_SECONDS = 1


async def watch_ports(sandbox: Sandbox, say: Callable[[str], None]) -> None:
    """Name each port once. One that is open only for a moment, as in a test, is left out."""
    named: set[int] = set()
    before: dict[int, int | None] = {}
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        now = await sandbox.aports()
        for port in sorted(now.keys() & before.keys() - named):
            named.add(port)
            say(on_port(port, now[port]))
        before = now
