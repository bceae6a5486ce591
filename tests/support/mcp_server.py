"""A real MCP server: over stdio, or over HTTP on the port that is its argument."""

import os
import sys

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


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
