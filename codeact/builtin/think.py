from codeact.builtin.context import Context


async def think(context: Context, thought: str) -> str:
    """Write down your reasoning on a hard step. It changes nothing."""
    return "Noted."
