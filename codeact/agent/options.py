"""Turns the arguments of `Agent` and `Sandbox` into settings."""

import os
from collections.abc import Mapping
from typing import Any

from codeact.config.loader import Configuration, load
from codeact.config.sources import from_caller

StrPath = str | os.PathLike[str]

_KEYS = {
    "workspace": "core.workspace_base",
    "model": "llm.model",
    "sandbox": "sandbox.backend",
    "backend": "sandbox.backend",
    "image": "sandbox.base_container_image",
    "network": "sandbox.network",
    "max_steps": "core.max_iterations",
    "max_cost": "core.max_budget_per_task",
}


def configure(
    config: StrPath | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any], *, as_flags: bool = False
) -> Configuration:
    """`as_flags` makes messages name the options as they are written on a command line."""
    entries = from_caller(settings or {}, "--set" if as_flags else "settings=")
    for name, value in options.items():
        entries += from_caller({_KEYS[name]: value}, f"--{name.replace('_', '-')}" if as_flags else f"{name}=")
    return load(entries, config)
