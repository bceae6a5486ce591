from codeact.builtin.context import Context


async def finish(context: Context, message: str = "") -> str:
    """End your turn, when the task is done or you cannot go on.

    Args:
        message: Your answer to the user.
    """
    context.answer = message
    return "Finished."
