"""Reads MCP servers from the JSON files that Claude, Cursor and VS Code keep them in."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from codeact.config.schema import McpServer, Settings
from codeact.errors import ConfigError
from codeact.text import as_plain_json, read_text

_EXAMPLE = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'
_OTHER_NAMES = {"serverUrl": "url", "httpUrl": "url", "transport": "type", "transportType": "type"}


def with_servers_from_files(settings: Settings, warnings: list[str]) -> Settings:
    """Return the settings with the servers of `mcp.config_files`, and with those files guarded against the sandbox."""
    paths = [Path(name).expanduser().absolute() for name in settings.mcp.config_files]
    unread = [path for path in dict.fromkeys(paths) if path not in settings.files]
    if not unread:
        return settings
    servers = dict(settings.mcp.servers)
    for path in unread:
        for name, server in _servers_in(path, warnings).items():
            if servers.get(name, server) != server:
                warnings.append(f"{path}: its MCP server {name} replaces another of that name.")
            servers[name] = server
    mcp = settings.mcp.model_copy(update={"servers": servers})
    return settings.model_copy(update={"mcp": mcp, "files": (*settings.files, *unread)})


def with_absolute_cwd(server: Any, folder: Path) -> Any:
    """Resolve a server's relative `cwd` against `folder`, which is that of the file that names it."""
    cwd = server.get("cwd") if isinstance(server, dict) else None
    if not isinstance(cwd, str | os.PathLike) or str(cwd).startswith(("~", "${")):
        return server
    return {**server, "cwd": os.path.abspath(folder / cwd)}


def _servers_in(path: Path, warnings: list[str]) -> dict[str, McpServer]:
    servers = {}
    ignored: set[str] = set()
    for name, entry in _table_of_servers(_parsed(path), path).items():
        if not isinstance(entry, dict):
            raise ConfigError(f"{path}: the server {name} is not an object. The file should look like {_EXAMPLE}.")
        fields = _with_our_names(entry)
        ignored.update(fields.keys() - McpServer.model_fields.keys())
        known = {key: value for key, value in fields.items() if key in McpServer.model_fields}
        try:
            servers[name] = McpServer.model_validate(with_absolute_cwd(known, path.parent))
        except ValidationError as error:
            problem = error.errors()[0]  # The value is not shown, since it may be a key.
            where = ".".join([name, *map(str, problem["loc"])])
            message = f"{path}: {where}: {problem['msg'].removeprefix('Value error, ')}."
            if fields.get("disabled") is not True:
                raise ConfigError(f'{message} Correct that server, or give it "disabled": true.') from None
    if ignored:
        warnings.append(f"{path}: these keys mean nothing here and are ignored: {', '.join(sorted(ignored))}")
    if not servers:
        warnings.append(f"{path} names no MCP server.")
    return servers


def _parsed(path: Path) -> Any:
    try:
        return json.loads(as_plain_json(read_text(path), allow_duplicate_keys=False))
    except ValueError as cause:
        raise ConfigError(f"{path} is not valid JSON: {cause}. The file should look like {_EXAMPLE}.") from None


def _table_of_servers(document: Any, path: Path) -> dict[str, Any]:
    """Return the servers by name. The rest of the file is the other program's own settings."""
    if isinstance(document, dict):
        in_vs_code_settings = document["mcp"] if isinstance(document.get("mcp"), dict) else {}
        candidates = (document.get("mcpServers"), document.get("servers"), in_vs_code_settings.get("servers"))
        tables = [each for each in candidates if each is not None]
        if tables and all(isinstance(each, dict) for each in tables):
            return {name: entry for table in reversed(tables) for name, entry in table.items()}
    raise ConfigError(f'{path} has no object "mcpServers" or "servers". The file should look like {_EXAMPLE}.')


def _with_our_names(entry: dict[str, Any]) -> dict[str, Any]:
    """Return a server's fields under the names that we use, and without those that are empty."""
    fields = {_OTHER_NAMES.get(key, key): value for key, value in entry.items() if value not in (None, "", [], {})}
    if isinstance(fields.get("enabled"), bool):
        is_enabled = fields.pop("enabled")
        fields.setdefault("disabled", not is_enabled)
    if isinstance(fields.get("env"), dict):
        variables = {name: value for name, value in fields["env"].items() if value is not None}
        fields["env"] = {name: json.dumps(each) if isinstance(each, bool) else each for name, each in variables.items()}
    return fields
