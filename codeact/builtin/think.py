from codeact.builtin.context import Context
from codeact.events import ToolResult


async def think(context: Context, thought: str) -> ToolResult:
    """Write down your reasoning on a hard step. It changes nothing."""
    return ToolResult(output="Noted.")
