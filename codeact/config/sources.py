"""Each place that settings come from, read into a flat list of entries."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from codeact.config import keys
from codeact.config.images import is_image_path
from codeact.config.mcp_files import with_absolute_cwd
from codeact.config.schema import as_names
from codeact.errors import ConfigError
from codeact.text import read_text

_TABLE_KEYS = {"sandbox.env", "mcp.servers", "llm.extra_headers", "llm.extra_body"}


class Entry(NamedTuple):
    """One setting's value, with the file, variable or flag that it came from."""

    key: str
    value: Any
    origin: str


def from_file(path: Path, warnings: list[str]) -> list[Entry]:
    try:
        entries = list(_flattened(tomllib.loads(read_text(path)), "", str(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f'{path} is not valid TOML: {error}. Lines look like: model = "text"') from None
    unknown = [entry.key for entry in entries if not keys.is_known(entry.key)]
    for key in unknown:
        if meant := keys.near_miss(key):
            section, _, name = meant.partition(".")
            if section == "llm" and keys.split_profile(key)[0]:
                section = key.rpartition(".")[0]
            raise ConfigError(f"{path}: there is no setting {key}. Did you mean {name}, under [{section}]?")
    if unknown:
        warnings.append(f"{path}: these keys mean nothing here and are ignored: {', '.join(unknown)}")
    # An empty string is how templates leave a key unset.
    return [
        _with_absolute_paths(entry, path.parent) for entry in entries if keys.is_known(entry.key) and entry.value != ""
    ]


def from_workspace(path: Path, warnings: list[str]) -> list[Entry]:
    entries = from_file(path, warnings)
    closed = [entry.key for entry in entries if not keys.is_open_to_workspace(entry.key, entry.value)]
    if closed:
        warnings.append(
            f"{path}: a workspace may not set {', '.join(closed)}, so that is ignored. "
            "If you trust the file, name it with --config."
        )
    return [entry for entry in entries if entry.key not in closed]


def from_environment() -> list[Entry]:
    names = {keys.variable_name(key): key for key in [*keys.ALIASES, *keys.KEYS]}
    del names["MCP_SERVERS"]  # Other programs use that name.
    values = {name: os.environ.get(name, "").strip() for name in names}
    return [
        _with_absolute_paths(_entry(key, values[name], f"${name}"), Path())
        for name, key in names.items()
        if values[name]
    ]


def from_caller(settings: Mapping[str, Any], origin: str) -> list[Entry]:
    """Return the entries of a mapping whose keys are `section.key`, or nested as in a file. Skip values of None."""
    entries = [entry for entry in _flattened(settings, "", origin) if entry.value is not None]
    for entry in entries:
        if not keys.is_known(entry.key):
            meant = keys.near_miss(entry.key)
            advice = f"Did you mean {meant}?" if meant else "`codeact config` lists them all."
            raise ConfigError(f"{origin}: there is no setting {entry.key}. {advice}")
    return [_with_absolute_paths(entry, Path()) for entry in entries]


def _with_absolute_paths(entry: Entry, folder: Path) -> Entry:
    """Resolve the entry's paths against `folder`, which is that of the source that names them.

    If they were looked up in the current folder instead, a workspace could supply the files.
    """
    if entry.key == "sandbox.base_container_image" and (
        isinstance(entry.value, os.PathLike) or is_image_path(str(entry.value))
    ):
        return entry._replace(value=os.path.abspath(folder / os.path.expanduser(str(entry.value))))
    if entry.key == "mcp.servers" and isinstance(entry.value, Mapping):
        return entry._replace(value={name: with_absolute_cwd(each, folder) for name, each in entry.value.items()})
    if entry.key == "mcp.config_files" and isinstance(entry.value, os.PathLike):
        entry = entry._replace(value=[entry.value])
    try:
        names = as_names(entry.value) if entry.key in ("tools.load", "mcp.config_files") else None
    except ValueError:
        return entry  # Validation reports it.
    if not isinstance(names, list | tuple):
        return entry
    if entry.key == "mcp.config_files":
        return entry._replace(value=[os.path.abspath(folder / os.path.expanduser(str(name))) for name in names])
    return entry._replace(value=[_resolve_tool_source(str(name), folder.absolute()) for name in names])


def _resolve_tool_source(name: str, folder: Path) -> str:
    """Return the path of a tool file, or the name itself if it is that of a module outside `folder`."""
    path = folder / os.path.expanduser(name)
    if "/" in name or name.lower().endswith((".py", ".yaml", ".yml", ".json")):
        return str(path)
    module = folder / name.replace(".", "/")
    return next((str(each) for each in (Path(f"{module}.py"), module / "__init__.py") if os.path.isfile(each)), name)


def _flattened(table: Mapping[str, Any], prefix: str, origin: str) -> Iterator[Entry]:
    for name, value in table.items():
        key = prefix + keys.normalised(name)
        if isinstance(value, Mapping) and keys.split_profile(key)[1] not in _TABLE_KEYS:
            yield from _flattened(value, f"{key}.", origin)
        else:
            yield _entry(key, value, origin)


def _entry(key: str, value: Any, origin: str) -> Entry:
    if keys.split_profile(key)[1] == "llm.native_tool_calling":
        key = key.removesuffix("native_tool_calling") + "tool_calling"
        value = {"true": "native", "1": "native", "false": "text", "0": "text"}.get(str(value).lower(), value)
    return Entry(keys.ALIASES.get(key, key), value, origin)
