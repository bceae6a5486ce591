"""The server for MCP clients."""
