"""Lists a toolbox for a person to read."""

from codeact.builtin.toolbox import Toolbox
from codeact.tools.tool import Tool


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
