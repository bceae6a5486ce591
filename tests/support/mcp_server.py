"""An MCP server on stdio, made with the SDK."""

import os

from mcp.server import MCPServer

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="read-variable")
def read_variable(name: str) -> dict[str, str]:
    return {"value": os.environ.get(name, "unset")}


@server.tool()
def crash() -> None:
    os._exit(1)


server.run()
