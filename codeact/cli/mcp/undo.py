"""The tool with which an MCP client takes its calls back."""

from typing import Any

import jsonschema
from mcp import types

from codeact import Agent, ToolError

TOOL = types.Tool(
    name="undo",
    description="Take back the last call that changed files or git's refs, and all calls since, "
    "with the kernel's variables. What it replaces is saved. "
    "It refuses if one of the files has since been changed by other means. "
    "Where its messages name a flag, such as --force, they mean that argument.",
    input_schema={
        "type": "object",
        "properties": {
            "to": {"type": "integer", "description": "Take back this turn and all after it. Results give the numbers."},
            "redo": {"type": "boolean", "description": "Take back the last undo instead, before any other call."},
            "git": {"type": "boolean", "description": "Also take back commits and refs."},
            "force": {"type": "boolean", "description": "Go on even where a file has changed since."},
            "dry_run": {"type": "boolean", "description": "Only list what would change."},
        },
        "additionalProperties": False,
    },
)


async def run(agent: Agent[str], arguments: dict[str, Any]) -> str:
    """Return the report. Raises `CodeactError` if it refuses or fails."""
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        jsonschema.validate(given, TOOL.input_schema)
    except jsonschema.ValidationError as error:
        raise ToolError(f"Nothing was changed: {error.message[:200]}. Check the arguments of undo.") from None
    options = {"force": given.get("force", False), "dry_run": given.get("dry_run", False)}
    if not given.get("redo"):
        to = int(given["to"]) if "to" in given else None
        return str(await agent.aundo(to=to, git=given.get("git", False), **options))
    if "to" in given:
        raise ToolError("Nothing was changed: redo takes back the whole of the last undo, so leave `to` out.")
    return str(await agent.aredo(**options))
