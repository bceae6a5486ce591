"""The tool that runs commands in the lasting shell."""

from codeact.actions import code_reader
from codeact.builtin.context import Context, Timeout
from codeact.builtin.definition import Arguments, Builtin
from codeact.events import ToolResult

_SPARE_SECONDS = 10


async def execute_bash(
    context: Context, command: str, timeout: Timeout | None = None, is_input: bool = False, reset: bool = False
) -> ToolResult:
    """Run a command or script in a lasting bash: directory, variables and background jobs persist.

    Exit code -1 means that it still runs. Then the command can be empty, to wait for more output,
    or a key (C-c stops it; C-d, C-z, ENTER, ESC, UP). To type a line, set is_input.
    Start servers in the background: `cmd > log 2>&1 &`.

    Args:
        timeout: Seconds to wait, even in silence; it is not killed then. Set it for slow commands.
        is_input: Type this into the running command.
        reset: First kill the shell and its jobs, and start a fresh one.
    """
    limits = context.settings.sandbox
    seconds = timeout or limits.timeout
    return await context.runtime.call(
        "bash",
        seconds + _SPARE_SECONDS,
        command=command,
        timeout=seconds,
        quiet_timeout=None if timeout else limits.quiet_timeout,
        is_input=is_input,
        reset=reset,
    )


def _only_waits_or_stops(arguments: Arguments) -> bool:
    return arguments["command"] in ("", "C-c", "ctrl+c") and not arguments["reset"]


TOOL = Builtin(
    execute_bash,
    code_reader("shell", "bash", "$ ", "command"),
    aliases=("bash", "terminal"),
    argument_aliases={"code": "command", "cmd": "command"},
    is_harmless=_only_waits_or_stops,
)
