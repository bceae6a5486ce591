"""`codeact config` and `codeact tools`, which show the settings and the tools that an agent would have."""

import contextlib
import json
import sys
from typing import Any

from codeact.agent.assembly import ToolsAlone
from codeact.builtin.listing import tools_as_text
from codeact.builtin.toolbox import Toolbox
from codeact.config.loader import DEFAULT_ORIGIN, Configuration
from codeact.config.schema import Settings
from codeact.console import say_warning, write_line
from codeact.portal import run_sync


def show_config(configuration: Configuration) -> None:
    for warning in configuration.warnings:
        say_warning(warning)
    sections = configuration.settings.model_dump(mode="json", exclude={"profiles", "files"})
    for name, profile in configuration.settings.profiles.items():
        sections[f"llm.{name}"] = profile.model_dump(mode="json", exclude_unset=True)
    for section, values in sections.items():
        write_line(f"[{section}]")
        for key, value in values.items():
            if value is None:
                write_line(f"# {key} is not set")
            else:
                line = f"{key} = {_as_toml(value)}"
                origin = configuration.origins.get(f"{section}.{key}", DEFAULT_ORIGIN)
                write_line(f"{line:<48}  # {origin}")
        write_line("")


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):  # A table holds variables, whose values may be secret.
        return "{" + ", ".join(f'{json.dumps(name)} = "**********"' for name in value) + "}"
    return json.dumps(value, ensure_ascii=False)


def loaded_toolbox(settings: Settings) -> Toolbox:
    """Return the tools that an agent would have, those of its MCP servers included."""
    with contextlib.redirect_stdout(sys.stderr):  # A tool file may print as it is loaded.
        tools = ToolsAlone.for_listing(settings)
    try:
        run_sync(tools.toolbox.load())
    finally:
        run_sync(tools.close())
    return tools.toolbox


def show_tools(configuration: Configuration, as_json: bool) -> None:
    toolbox = loaded_toolbox(configuration.settings)
    for warning in (*configuration.warnings, *toolbox.warnings, *toolbox.take_server_warnings()):
        say_warning(warning)
    model = configuration.settings.llm.model or ""
    if as_json:
        specs = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in dict.fromkeys([*toolbox.offered_to(model), *toolbox.users_tools])
        ]
        write_line(json.dumps(specs, indent=2))
    else:
        write_line(tools_as_text(toolbox, model))
