"""What a model is told of MCP servers: their instructions at the start, and later what has changed."""

import json
from typing import NamedTuple

from codeact.prompts import render
from codeact.text import clipped, well_formed
from codeact.tools.mcp.servers import ServerState
from codeact.tools.signatures import declarations, python_name
from codeact.tools.tool import Tool

_MAX_INSTRUCTIONS_CHARS = 2000
_MAX_TOTAL_CHARS = 6000


class Snapshot(NamedTuple):
    """The user's tools and the state of their servers at one moment."""

    tools: list[Tool]
    servers: list[ServerState]


def introduction(servers: list[ServerState]) -> str:
    """Return what the system prompt says of the servers."""
    if not servers:
        return ""
    down = [server.name for server in servers if not server.is_available]
    return render("mcp_servers", has_any=len(down) < len(servers), down=down, instructions=_instructions(servers))


def changes(before: Snapshot, now: Snapshot) -> str:
    """Return a note on what has changed, or an empty text if nothing has."""
    pairs = list(zip(before.servers, now.servers, strict=True))
    restarted = [new.name for old, new in pairs if new.restarts > old.restarts]
    known = set(before.tools)
    added = [tool for tool in now.tools if tool not in known]
    gone = {python_name(tool.name) for tool in before.tools} - {python_name(tool.name) for tool in now.tools}
    if not (restarted or added or gone):
        return ""
    return render(
        "tools_changed",
        restarted=restarted,
        declarations=clipped(declarations(added), _MAX_TOTAL_CHARS),
        gone=clipped(", ".join(sorted(gone)), _MAX_INSTRUCTIONS_CHARS),
        instructions=_instructions([new for old, new in pairs if new.instructions != old.instructions]),
    )


def _instructions(servers: list[ServerState]) -> dict[str, str]:
    """Return each server's instructions as one JSON string, so that they cannot pass for a part of our prompt."""
    texts = {server.name: text for server in servers if (text := server.instructions.strip())}
    max_chars = min(_MAX_INSTRUCTIONS_CHARS, _MAX_TOTAL_CHARS // max(len(texts), 1))
    return {name: json.dumps(well_formed(clipped(text, max_chars)), ensure_ascii=False) for name, text in texts.items()}
