"""Combines the command's flags with what the editor says of a session."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from acp import schema

from codeact.cli.flags import Flags, interactive_defaults
from codeact.config.mcp_variables import literal
from codeact.errors import ConfigError


def agent_arguments(flags: Flags, cwd: str, servers: Sequence[object], folders: Sequence[str]) -> dict[str, Any]:
    """Return the arguments of the session's `Agent`. The editor's servers and folders are added to the user's own."""
    for folder in (cwd, *folders):
        if not os.path.isabs(folder):
            raise ConfigError(f"The editor named the folder {folder!r}, but it must give an absolute path.")
    flags = replace(flags, workspace=flags.workspace or cwd)
    settings = flags.configure().settings
    arguments = flags.agent_arguments(interactive_defaults(settings))
    if servers:
        own = {name: each.model_dump(exclude_unset=True) for name, each in settings.mcp.servers.items()}
        arguments["settings"]["mcp.servers"] = own | dict(map(_server, servers))
    if folders:
        arguments["settings"]["sandbox.add_dirs"] = [*settings.sandbox.add_dirs, *folders]
    return arguments


def _server(server: object) -> tuple[str, dict[str, Any]]:
    """The editor has filled in its variables, so nothing in its values is taken for one of ours."""
    if isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
        headers = {each.name: literal(each.value) for each in server.headers}
        return server.name, {"type": server.type, "url": literal(server.url), "headers": headers}
    if isinstance(server, schema.McpServerStdio):
        env = {each.name: literal(each.value) for each in server.env}
        return server.name, {"command": literal(server.command), "args": list(map(literal, server.args)), "env": env}
    raise ConfigError("One of the editor's MCP servers is of a kind that codeact cannot use. Give it by stdio or HTTP.")
