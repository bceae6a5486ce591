"""Makes a `Tool` of one that a server has listed."""

from typing import Any

from codeact.portal import in_thread
from codeact.tools.from_schema import from_schema
from codeact.tools.mcp.results import value_of
from codeact.tools.mcp.server import Server
from codeact.tools.parameters import unwrapped
from codeact.tools.results import as_strict_json
from codeact.tools.tool import Tool


def as_tool(server: Server, listed: Any, name: str) -> Tool:
    output = listed.output_schema or {"type": "string"}
    # Servers put a value that is not an object inside one.
    is_wrapped = list(output.get("properties", ())) == ["result"]
    returned = _as_dicts(output["properties"]["result"] if is_wrapped else output, output, 0)

    async def handle(**arguments: Any) -> Any:
        reply = await server.call(listed.name, await in_thread(as_strict_json, arguments))
        return await in_thread(value_of, reply, is_wrapped)

    description = unwrapped(listed.description)
    return from_schema(name, description, listed.input_schema, handle, returned if isinstance(returned, dict) else {})


def _as_dicts(schema: Any, root: dict[str, Any], depth: int) -> Any:
    """Inline the schema's references. An MCP tool returns dicts, so its signature must not promise a class."""
    if isinstance(schema, list):
        return [_as_dicts(each, root, depth) for each in schema]
    if not isinstance(schema, dict):
        return schema
    reference = schema.get("$ref")
    if isinstance(reference, str):
        target = root.get("$defs", {}).get(reference.rpartition("/")[2], {}) if depth < 2 else {}
        return _as_dicts(target, root, depth + 1)
    return {key: _as_dicts(value, root, depth) for key, value in schema.items() if key != "$defs"}
