"""Fills in `${NAME}` in an MCP server's settings. That happens as it starts, so the settings never hold the values."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from codeact.config.schema import McpServer
from codeact.errors import ConfigError

REFERENCE = re.compile(
    r"\$(?P<escape>\$)?\{(?:(?P<source>env|input|config|command):(?=\w))?"
    r"(?P<name>(?(source)[\w.-]+|[A-Za-z_]\w*))(?::-(?P<default>[^}]*))?\}"
)
SERVING_VARIABLE = "CODEACT_MCP_SERVING"
"""`codeact mcp` sets this for the servers that it starts, so that it notices if it is one of them."""
_SHORTEST_HIDDEN = 4


def expanded(server: McpServer, workspace: Path) -> McpServer:
    """Return the server with each reference replaced. Raises `ConfigError` if one has no value."""
    variables = {"workspaceFolder": str(workspace), "userHome": str(Path.home()), **os.environ}
    env = {name: _expand(value, variables, f"env.{name}") for name, value in server.env.items()}
    variables |= env  # Arguments often refer to the server's own variables.
    fields = {
        "env": env,
        "args": tuple(_expand(each, variables, "args") for each in server.args),
        "headers": {name: _expand(value, variables, f"headers.{name}") for name, value in server.headers.items()},
        "command": server.command and os.path.expanduser(_expand(server.command, variables, "command")),
        "cwd": server.cwd and os.path.expanduser(_expand(server.cwd, variables, "cwd")),
        "url": server.url and _expand(server.url, variables, "url"),
    }
    return server.model_copy(update=fields)


def literal(text: str) -> str:
    """Return the setting that stands for exactly this text."""
    return REFERENCE.sub(lambda found: f"${found[0]}", text)


def without_values(text: str, server: McpServer) -> str:
    """Return a message about the server, with the value of each variable that it uses written as `${NAME}` again."""
    names = {os.environ[name].strip(): name for _, name in variables_used(server)}
    values = sorted((value for value in names if len(value) >= _SHORTEST_HIDDEN), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, values)) or "(?!)", lambda found: f"${{{names[found[0]]}}}", text)


def variables_used(server: McpServer) -> list[tuple[str, str]]:
    """Return each variable that the server uses and that is set, after the name of the setting that uses it."""
    texts = [*server.env.items(), *server.headers.items(), ("url", server.url or "")]
    texts += [("args", each) for each in server.args]
    used = [(key, found["name"]) for key, text in texts for found in REFERENCE.finditer(text)]
    return [(key, name) for key, name in used if name in os.environ]


def _expand(text: str, variables: Mapping[str, str], setting: str) -> str:
    def value_of(found: re.Match[str]) -> str:
        name = found["name"]
        if found["escape"]:
            return found[0][1:]
        if found["source"] not in (None, "env"):
            raise ConfigError(
                f"its {setting} uses {found[0]}, which only an editor can fill in. "
                "Write ${NAME} there, and set that environment variable"
            )
        if found["default"] is not None:
            return variables.get(name) or str(found["default"])
        if name not in variables:
            raise ConfigError(f"its {setting} uses {name}, which is not set. Set it, or write ${{{name}:-default}}")
        return variables[name]

    return REFERENCE.sub(value_of, text)
