"""Turns flags, or the arguments of `Agent` and `Sandbox`, into settings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codeact.config.loader import Configuration, load
from codeact.config.sources import Entry, from_caller

StrPath = str | os.PathLike[str]

_KEYS = {
    "workspace": "core.workspace_base",
    "model": "llm.model",
    "sandbox": "sandbox.backend",
    "backend": "sandbox.backend",
    "image": "sandbox.base_container_image",
    "network": "sandbox.network",
    "allow_host": "sandbox.allow_hosts",
    "publish": "sandbox.publish",
    "tools": "tools.load",
    "max_steps": "core.max_iterations",
    "max_cost": "core.max_budget_per_task",
}


@dataclass(frozen=True)
class Options:
    config: StrPath | None
    settings: Mapping[str, Any] | None
    named: Mapping[str, Any]
    are_flags: bool = False
    """Whether messages should write them as on a command line."""

    def configure(self, resumed: Sequence[Entry] = ()) -> Configuration:
        entries = from_caller(self.settings or {}, "--set" if self.are_flags else "settings=")
        for name, value in self.named.items():
            entries += from_caller(
                {_KEYS[name]: value}, f"--{name.replace('_', '-')}" if self.are_flags else f"{name}="
            )
        return load(entries, self.config, resumed)
