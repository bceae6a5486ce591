"""Runs the user's check in a fresh shell, which has nothing of what the model did in its own."""

from __future__ import annotations

from collections.abc import Callable

from codeact_worker.processes.program import run_program
from codeact_worker.protocol.result import Result
from codeact_worker.session import Session

_MAX_CHARS = 20_000
# The project's own programs come last on PATH, so a name means what it does in the model's shell, if it means anything.
# Without pipefail, `pytest | tail` would always pass.
_SCRIPT = """
cd -- "$1" || exit
[[ ! -f $2 ]] || source "$2"
export CODEACT_CALLER=process PATH=$PATH:$PWD/.venv/bin:$PWD/node_modules/.bin
exec "$BASH" -o pipefail -c -- "$3" "$4"
"""


async def run_check(session: Session, show: Callable[[str], object], command: str, name: str, timeout: float) -> Result:
    """Run the command in the workspace, and end the jobs that it leaves. The shell calls itself `name` in errors."""
    argv = ["bash", "-c", _SCRIPT, "bash", session.workspace, str(session.exported), command, name]
    return await run_program(session, argv, "", timeout, _MAX_CHARS, show, may_leave_jobs=False)
