"""Lists a toolbox, for a person to read or for a program's own model to call."""

import copy
from typing import Any

from codeact.builtin.toolbox import Toolbox
from codeact.tool_names import CELL
from codeact.tools.tool import Tool


def tools_as_schemas(toolbox: Toolbox) -> list[dict[str, Any]]:
    """Such a model gets no system prompt of ours, so the kernel's description tells of the user's tools."""
    schemas = []
    for tool in toolbox.offered_to(model=""):
        imports = toolbox.short_overview if tool.name == CELL else ""
        description = f"{tool.description}\n\n{imports}".strip()
        schemas.append({"name": tool.name, "description": description, "parameters": copy.deepcopy(tool.parameters)})
    return schemas


def tools_as_text(toolbox: Toolbox, model: str) -> str:
    return "\n\n".join([*map(_described, toolbox.offered_to(model)), toolbox.overview]).strip()


def _described(tool: Tool) -> str:
    properties = tool.parameters["properties"]
    required = tool.parameters.get("required", ())
    lines = [
        f"{tool.name}({', '.join(name if name in required else f'{name}?' for name in properties)})",
        tool.description,
    ]
    for name, schema in properties.items():
        kind = " | ".join(map(str, schema["enum"])) if "enum" in schema else schema.get("type", "any")
        lines.append(f"{name} ({kind}) {schema.get('description', '')}".rstrip())
    return "\n    ".join(lines)
