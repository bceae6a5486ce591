"""What is running in the sandbox between actions: the shells' jobs, and the ports on which something listens."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from codeact_worker.processes.table import all_processes

_LISTENING = "0A"
# These are the addresses that `localhost` reaches, as /proc writes them: any address and loopback, in IPv4 and IPv6.
_LOCAL_ADDRESSES = {"00000000", "0100007F", "0" * 32, "0" * 24 + "01000000", "0" * 16 + "FFFF00000100007F"}
_MAX_COMMAND_CHARS = 200


def running_jobs() -> list[str]:
    """Return the command of each job that a shell has started, in the foreground or the background."""
    processes = sorted(all_processes())
    shells = {process.pid for process in processes if process.parent == os.getpid()}
    commands: dict[int, str] = {}
    for process in processes:
        is_job = process.session in shells and process.group != process.session
        if is_job and process.group not in commands and (command := _command_of(process.pid)):
            commands[process.group] = command
    return list(commands.values())


def listening_ports() -> set[int]:
    """Return the TCP ports of this network namespace that take connections to `localhost`."""
    ports = set()
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):  # A kernel may lack IPv6.
            for row in Path("/proc/net", table).read_text().splitlines()[1:]:
                _, local, _, state, *_ = row.split()
                address, _, port = local.partition(":")
                if state == _LISTENING and address in _LOCAL_ADDRESSES:
                    ports.add(int(port, 16))
    return ports


def _command_of(pid: int) -> str:
    """Return a process's command line, which is empty if it has ended."""
    try:
        words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    except OSError:
        return ""
    return " ".join([os.path.basename(words[0]), *words[1:]]).strip()[:_MAX_COMMAND_CHARS]
