"""`codeact config` and `codeact tools`."""

import json
from typing import Any

from codeact.agent.conversation import Conversation
from codeact.agent.delegation import equipped_toolbox
from codeact.builtin.toolbox import Toolbox
from codeact.cli.console import say_warning, write_line
from codeact.config.loader import Configuration
from codeact.config.schema import Settings
from codeact.microagents.collection import Microagents
from codeact.portal import run_sync
from codeact.store.log import Log
from codeact.tools.scope import Scope
from codeact.tools.tool import Tool


def show_config(configuration: Configuration) -> None:
    for warning in configuration.warnings:
        say_warning(warning)
    sections = configuration.settings.model_dump(mode="json", exclude={"profiles", "files"})
    for name, profile in configuration.settings.profiles.items():
        sections[f"llm.{name}"] = profile.model_dump(mode="json", exclude_unset=True)
    for section, values in sections.items():
        write_line(f"[{section}]")
        for key, value in values.items():
            line = f"# {key} is not set" if value is None else f"{key} = {_as_toml(value)}"
            origin = configuration.origins.get(f"{section}.{key}", "default")
            write_line(line if value is None else f"{line:<48}  # {origin}")
        write_line("")


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):  # Variables, which may be secret.
        return "{" + ", ".join(f'{json.dumps(name)} = "**********"' for name in value) + "}"
    return json.dumps(value, ensure_ascii=False)


def loaded_toolbox(settings: Settings) -> Toolbox:
    toolbox = equipped_toolbox(Conversation(Log()), Scope.alone(settings), Microagents(settings))
    try:
        run_sync(toolbox.load())
    finally:
        run_sync(toolbox.close())
    return toolbox


def show_tools(configuration: Configuration, as_json: bool) -> None:
    toolbox = loaded_toolbox(configuration.settings)
    for warning in (*configuration.warnings, *toolbox.warnings):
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


def tools_as_text(toolbox: Toolbox, model: str) -> str:
    return "\n\n".join([*map(_described, toolbox.offered_to(model)), toolbox.overview]).strip()


def _described(tool: Tool) -> str:
    properties, required = tool.parameters["properties"], tool.parameters.get("required", ())
    lines = [
        f"{tool.name}({', '.join(name if name in required else f'{name}?' for name in properties)})",
        tool.description,
    ]
    for name, schema in properties.items():
        kind = " | ".join(map(str, schema["enum"])) if "enum" in schema else schema.get("type", "any")
        lines.append(f"{name} ({kind}) {schema.get('description', '')}".rstrip())
    return "\n    ".join(lines)
