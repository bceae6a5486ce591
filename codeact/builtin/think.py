"""The tool in which the model writes down its reasoning."""

from codeact.actions import Thought
from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin, always
from codeact.events import ToolResult


async def think(context: Context, thought: str) -> ToolResult:
    """Write down your reasoning on a hard step. It changes nothing."""
    return ToolResult(output="Noted.")


TOOL = Builtin(
    think, lambda arguments: Thought(str(arguments.get("thought", ""))), is_harmless=always, suits_external_model=False
)
