"""Fills in `${NAME}` in an MCP server's settings. That happens as it starts, so the settings never hold the values."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from codeact.config.schema import McpServer
from codeact.errors import ConfigError

_REFERENCE = re.compile(
    r"\$(?P<escape>\$)?\{(?:(?P<source>env|input|config|command):(?=\w))?"
    r"(?P<name>(?(source)[\w.-]+|[A-Za-z_]\w*))(?::-(?P<default>[^}]*))?\}"
)
_SECRET_NAME = re.compile(r"token|key|secret|passw|credential|authorization|cookie|(\b|_)(pat|auth|pass)(\b|_)", re.I)
_ENDS_AS_SECRET_NAME = re.compile(r"(token|key|secret|password|authorization|cookie|(\b|_)pat)$", re.I)
_IDENTIFIER = re.compile(r"[a-z_.:/-]+")
_SCHEME = re.compile(r"^(bearer|basic|token) +", re.I)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s]*:[^/@\s]+@")
_SHORTEST_HIDDEN = 4
_SHORTEST_WRITTEN_SECRET = 16  # To mask a sample password such as `postgres` would garble ordinary text.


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


def without_values(text: str, server: McpServer) -> str:
    """Return a message about the server, with the value of each variable that it uses written as `${NAME}` again."""
    names = {os.environ[name].strip(): name for _, name in _references(server)}
    values = sorted((value for value in names if len(value) >= _SHORTEST_HIDDEN), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, values)) or "(?!)", lambda found: f"${{{names[found[0]]}}}", text)


def secret_variables(server: McpServer) -> dict[str, str]:
    """Return the variables that the server uses and that look secret. To mask `${HOME}` would garble every path."""
    secrets = {}
    for key, name in _references(server):
        value = os.environ[name]
        has_secret_name = _SECRET_NAME.search(f"{key} {name}") and not os.path.exists(value)
        if has_secret_name or _URL_WITH_PASSWORD.search(value):
            secrets[name] = value
    return secrets


def written_secrets(server: McpServer) -> dict[str, str]:
    """Return the values in `env` and `headers` that look secret and are written out there, if only as a default."""
    secrets = {}
    for key, text in [*server.env.items(), *server.headers.items()]:
        value = _SCHEME.sub("", _REFERENCE.sub(lambda found: found["default"] or "", text))
        if len(value) < _SHORTEST_WRITTEN_SECRET or not all(found["default"] for found in _REFERENCE.finditer(text)):
            continue
        if key.lower().endswith("key") and _IDENTIFIER.fullmatch(value):  # It is the key of a project, say.
            continue
        has_secret_name = _ENDS_AS_SECRET_NAME.search(key) and not os.path.exists(value)
        if has_secret_name or _URL_WITH_PASSWORD.search(value):
            secrets[key] = value
    return secrets


def _references(server: McpServer) -> list[tuple[str, str]]:
    """Return each variable that the server uses and that is set, after the name of the setting that uses it."""
    texts = [*server.env.items(), *server.headers.items(), ("url", server.url or "")]
    texts += [("args", each) for each in server.args]
    used = [(key, found["name"]) for key, text in texts for found in _REFERENCE.finditer(text)]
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

    return _REFERENCE.sub(value_of, text)
