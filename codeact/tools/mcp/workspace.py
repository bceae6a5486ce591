"""Keeps a server, which runs on the host, from running what the sandbox can write."""

import os
from pathlib import Path

from codeact.config.mcp_variables import expanded
from codeact.config.schema import McpServer, Settings
from codeact.errors import ConfigError

_PROGRAM_SUFFIXES = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".php", ".jar", ".dll")


def check_cwd(server: McpServer, settings: Settings) -> None:
    """Refuse a working directory that is missing, or in which `npx` or `python -m` would find the agent's files."""
    if server.cwd is None or server.command is None:
        return
    if not (os.path.isabs(server.cwd) and os.path.isdir(server.cwd)):
        raise ConfigError(f"its cwd, {server.cwd}, is not a folder. Give the full path of one")
    if _is_shared(server.cwd, settings):
        raise ConfigError(
            f"its cwd, {server.cwd}, is a folder that the agent can write to, so the agent could choose what runs "
            "outside the sandbox. Remove cwd, or name a folder outside the workspace"
        )


def shared_programs(server: McpServer, settings: Settings) -> list[Path]:
    """Return the program and the scripts that the server's command names, if they lie where the sandbox writes."""
    try:
        server = expanded(server, settings.core.workspace_base)
    except ConfigError:
        return []  # It will not start.
    scripts = [each for each in server.args if each.endswith(_PROGRAM_SUFFIXES) or not Path(each).suffix]
    named = [each for each in (server.command or "", *scripts) if os.path.isabs(each) and os.path.isfile(each)]
    return [Path(each) for each in named if _is_shared(each, settings)]


def _is_shared(path: str, settings: Settings) -> bool:
    sandbox = settings.sandbox
    if not sandbox.is_isolated:
        return False
    folders = [str(settings.core.workspace_base)]
    folders += [each for each in sandbox.add_dirs if not each.endswith(":ro")]
    folders += [os.path.expanduser(each.partition(":")[0]) for each in sandbox.volumes if not each.endswith(":ro")]
    # A link in such a folder can be pointed elsewhere, so the path counts as it is written too.
    spellings = (Path(os.path.abspath(path)), Path(os.path.realpath(path)))
    return any(each.is_relative_to(os.path.realpath(folder)) for each in spellings for folder in folders)
