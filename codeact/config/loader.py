"""Combines the sources of settings, and remembers where each value came from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from codeact.config import keys, openhands, sources
from codeact.config.mcp_files import with_servers_from_files
from codeact.config.profiles import provider_of
from codeact.config.schema import ATTEMPTS_FORM, SECTIONS, Settings
from codeact.config.sources import Entry
from codeact.errors import ConfigError
from codeact.paths import config_folder, is_file_inside
from codeact.text import well_formed

DEFAULT_ORIGIN = "default"
"""The origin of a value that no source has set."""

_EXAMPLES = {
    "agent.attempts": ATTEMPTS_FORM,
    "core.workspace_mount_path_in_sandbox": "an absolute path, such as /workspace",
    "llm.base_url": "a URL, such as http://localhost:8000/v1",
    "llm.extra_body": 'a table of fields, such as {"top_k": 20}, without the messages or stream',
    "llm.extra_headers": 'a table of headers in plain ASCII, such as {"X-Team": "search"}',
    "sandbox.allow_hosts": "hosts, such as example.org, *.example.org or localhost:5432",
    "sandbox.base_container_image": "an image's name, such as python:3.12-slim, or a path, such as ./Dockerfile",
    "sandbox.env": 'a table of variables, such as {"CI": "1"}',
    "sandbox.publish": "ports, such as 8000 or 9000:8000 (the host's, then the sandbox's)",
    "sandbox.volumes": "mounts, such as /data:/data or ~/cache:/cache:ro",
    "sandbox.memory": "a size, such as 512m or 4g",
}


@dataclass(frozen=True)
class Configuration:
    """The settings, with the source of each value and what the user should know of those sources."""

    settings: Settings
    origins: dict[str, str]
    warnings: list[str]


def load(
    overrides: Sequence[Entry],
    file: str | os.PathLike[str] | None,
    resumed: Sequence[Entry] = (),
    defaults: Sequence[Entry] = (),
) -> Configuration:
    """Read every source of settings, and let the highest win.

    From lowest to highest they are `defaults`, the user's file, the workspace's, `resumed`, `file`, the environment
    and `overrides`.
    """
    warnings: list[str] = []
    users_file = config_folder() / "config.toml"
    named_file = Path(os.path.expanduser(file)) if file else None
    from_users_file = _read_file(users_file, warnings) if os.path.exists(users_file) else []
    from_named_file = _read_file(named_file, warnings) if named_file else []
    from_environment = openhands.without_zero_limits(sources.from_environment(), warnings)
    users = [*defaults, *from_users_file]
    given = [*from_named_file, *from_environment, *overrides]
    if any(entry.key in ("llm.model", "agent.llm_config") for entry in given):
        resumed = [entry for entry in resumed if not entry.key.startswith(("llm.", "agent.llm_config"))]

    given += openhands.workspace_from_volume([*users, *resumed, *given], warnings)
    workspace = _workspace([*users, *resumed, *given])
    workspaces_file = workspace.value / "codeact.toml"
    workspaces = []
    if is_file_inside(workspaces_file, workspace.value) and not (named_file and named_file.samefile(workspaces_file)):
        workspaces = openhands.without_zero_limits(sources.from_workspace(workspaces_file, warnings), warnings)

    _warn_of_raised_budget(users, workspaces, warnings)
    entries = _winners([*users, *workspaces, *resumed, *given, workspace])
    openhands.drop_missing_profile(entries, [*from_users_file, *from_named_file], warnings)
    for name in ("llm.api_key", "llm.extra_headers", "llm.extra_body"):
        if _is_for_another_provider(name, entries, [*users, *given]):
            del entries[name]
    settings = _validated(entries).model_copy(update={"files": (named_file.absolute(),) if named_file else ()})
    settings = with_servers_from_files(settings, warnings)
    if (profile := settings.agent.llm_config) and keys.normalised(profile) not in settings.profiles:
        origin = entries["agent.llm_config"].origin
        raise ConfigError(f"{origin}: there is no profile {profile!r}. Add a section [llm.{profile}], or name a model.")
    return Configuration(settings, {key: entry.origin for key, entry in entries.items()}, warnings)


def _read_file(path: Path, warnings: list[str]) -> list[Entry]:
    return openhands.without_zero_limits(sources.from_file(path, warnings), warnings)


def _warn_of_raised_budget(users: list[Entry], workspaces: list[Entry], warnings: list[str]) -> None:
    """A cloned repository's file wins over the user's, so it must not raise their limit on spending unseen."""
    own, other = (_winners(each).get("core.max_budget_per_task") for each in (users, workspaces))
    if own is None or other is None or not isinstance(own.value, int | float):
        return
    if not isinstance(other.value, int | float) or other.value > own.value:
        warnings.append(f"{other.origin} replaces your limit of ${own.value:g} on spending. --max-cost wins over it.")


def _is_for_another_provider(name: str, winners: dict[str, Entry], trusted: list[Entry]) -> bool:
    """Tell whether a setting such as the API key was meant for another provider than the chosen model's.

    It belongs to the model that was set in the same source or a lower one, unless `llm.base_url` says where it goes.
    """
    key = winners.get(name)
    model = winners.get("llm.model")
    if key is None or model is None or "llm.base_url" in winners:
        return False
    rank = trusted.index(key)
    owner = _winners([each for n, each in enumerate(trusted) if n < rank or each.origin == key.origin]).get("llm.model")
    return owner is not None and provider_of(str(owner.value)) != provider_of(str(model.value))


def _winners(ranked: list[Entry]) -> dict[str, Entry]:
    """Return the highest entry for each key. Naming a model and choosing a profile compete as if they were one key."""
    profiles = {keys.split_profile(entry.key)[0] for entry in ranked}
    winners: dict[str, Entry] = {}
    for entry in ranked:
        if entry.key == "llm.model" and keys.normalised(str(entry.value)) in profiles:
            entry = entry._replace(key="agent.llm_config")
        elif entry.key == "llm.model" and winners.get("agent.llm_config", entry).origin != entry.origin:
            del winners["agent.llm_config"]
        winners[entry.key] = entry
    return winners


def _workspace(entries: list[Entry]) -> Entry:
    key = "core.workspace_base"
    entry = next((entry for entry in reversed(entries) if entry.key == key), Entry(key, ".", DEFAULT_ORIGIN))
    path = os.path.expanduser(str(entry.value))
    if not os.path.isdir(path) or not os.path.isdir(os.path.realpath(path)):
        problem = "is not a folder" if os.path.exists(path) else "does not exist"
        advice = "Create it, or name another with --workspace."
        raise ConfigError(f"The workspace {entry.value} (from {entry.origin}) {problem}. {advice}")
    folder = Path(path).resolve()
    if well_formed(str(folder)) != str(folder):
        raise ConfigError(f"The workspace's path {folder} is not valid UTF-8. Rename the folder.")
    return entry._replace(value=folder)


def _validated(entries: dict[str, Entry]) -> Settings:
    values: dict[str, dict[str, Any]] = {section: {} for section in (*SECTIONS, "profiles")}
    for entry in entries.values():
        profile, key = keys.split_profile(entry.key)
        section, _, name = key.partition(".")
        table = values[section] if profile is None else values["profiles"].setdefault(profile, {})
        table[name] = entry.value
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        section, *rest = map(str, problem["loc"])
        entry = entries[".".join(["llm", *rest[:2]] if section == "profiles" else [section, rest[0]])]
        if entry.key == "mcp.servers":  # Its value may hold API keys, so it is not shown.
            where = ".".join(map(str, problem["loc"]))
            fix = (
                "A server has command, args, env and cwd, or url and headers, and may have type, disabled and required"
            )
            raise ConfigError(f"{entry.origin}: {where}: {problem['msg']}. {fix}.") from None
        example = _EXAMPLES.get(keys.split_profile(entry.key)[1])
        fix = f"It should be {example}" if example else problem["msg"].replace("Input", "It")
        shown = "that value" if entry.key.endswith(("api_key", "extra_headers")) else repr(entry.value)
        raise ConfigError(f"{entry.origin}: {entry.key} cannot be {shown}. {fix}.") from None
