"""Runs the commands that a project's devcontainer.json has for a new sandbox."""

import shlex

from codeact.deadlines import awake_timeout
from codeact.events import Listener, Notice, Progress
from codeact.runtime.connection import Connection
from codeact.runtime.kept import KeptSandbox, digest
from codeact.runtime.launcher import Provision
from codeact.text import well_formed
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.startup import MAIN_SESSION

_COMMAND_SECONDS = 1800
_SPARE_SECONDS = 30
_SHOWN_CHARS = 1000


async def run_commands(
    connection: Connection, provision: Provision, kept: KeptSandbox | None, emit: Listener
) -> str | None:
    """Run the commands in order until one fails, and return that failure.

    A kept sandbox runs the create commands only once.
    """
    marker = kept.folder / f"created-{digest(repr((provision.base_id, provision.create_commands)))}" if kept else None
    if provision.create_commands and not (marker and marker.exists()):
        if failure := await _run_all(connection, provision.create_commands, emit):
            return failure
        if marker:
            await connection.keeper.save_now()  # Save first, or a kill could leave the marker without the packages.
            marker.touch()
    return await _run_all(connection, provision.start_commands, emit)


async def _run_all(connection: Connection, commands: list[list[str]], emit: Listener) -> str | None:
    for argv in commands:
        shown = argv[-1] if argv[1:2] == ["-c"] else shlex.join(argv)
        emit(Progress(text=f"Running the dev container's command: {shown}"))
        if output := await _failure_of(connection, argv):
            failure = well_formed(f"The dev container's command `{shown[:200]}` failed: {output[-_SHOWN_CHARS:]}")
            emit(Notice(text=failure))
            return failure
    return None


async def _failure_of(connection: Connection, argv: list[str]) -> str | None:
    params = {"argv": argv, "stdin": "", "timeout": _COMMAND_SECONDS, "max_chars": None}
    try:
        async with awake_timeout(_COMMAND_SECONDS + _SPARE_SECONDS):
            reply = await connection.act({"session_id": MAIN_SESSION, "method": "process", "params": params})
    except Refusal as refusal:
        return str(refusal)
    if not isinstance(reply, dict):
        return "its result could not be read"
    if reply.get("exit_code") == 0:
        return None
    ending = f"exit code {reply['exit_code']}" if "exit_code" in reply else f"killed after {_COMMAND_SECONDS} s"
    return f"{str(reply.get('output', '')).strip()}\n[{ending}]".strip()
