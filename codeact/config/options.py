"""Turns flags, or the arguments of `Agent` and `Sandbox`, into settings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from codeact.config.loader import Configuration, load
from codeact.config.mcp_files import with_servers_from_files
from codeact.config.schema import Settings
from codeact.config.sources import Entry, from_caller
from codeact.errors import ConfigError

StrPath = str | os.PathLike[str]

KEYS = {
    "instructions": "agent.instructions",
    "system_prompt": "agent.system_prompt",
    "workspace": "core.workspace_base",
    "model": "llm.model",
    "sandbox": "sandbox.backend",
    "backend": "sandbox.backend",
    "image": "sandbox.base_container_image",
    "network": "sandbox.network",
    "allow_host": "sandbox.allow_hosts",
    "publish": "sandbox.publish",
    "add_dir": "sandbox.add_dirs",
    "persist": "sandbox.persist",
    "tools": "tools.load",
    "mcp_config": "mcp.config_files",
    "check": "agent.check",
    "attempts": "agent.attempts",
    "max_steps": "core.max_iterations",
    "max_cost": "core.max_budget_per_task",
}


@dataclass(frozen=True)
class Options:
    """The settings that a caller gave, before any file or variable has been read."""

    config: StrPath | None = None
    settings: Mapping[str, Any] | Settings | None = None
    named: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] | None = None
    are_flags: bool = False
    """Whether messages should name the options as flags, such as `--max-steps`."""

    def configure(self, resumed: Sequence[Entry] = ()) -> Configuration:
        if isinstance(self.settings, Settings):
            return self._complete(self.settings)
        entries = from_caller(self.settings or {}, "--set" if self.are_flags else "settings=")
        for name, value in self.named.items():
            origin = f"--{name.replace('_', '-')}" if self.are_flags else f"{name}="
            entries += from_caller({KEYS[name]: value}, origin)
        return load(entries, self.config, resumed, from_caller(self.defaults or {}, "defaults="))

    def _complete(self, settings: Settings) -> Configuration:
        others = {**self.named, "config": self.config, "defaults": self.defaults}
        if given := [name for name, value in others.items() if value is not None]:
            raise ConfigError(f"These settings are complete, so {given[0]}= cannot change them. Pass a dict instead.")
        warnings: list[str] = []
        return Configuration(with_servers_from_files(settings, warnings), {}, warnings)
