"""The tool that hands a task to a sub-agent."""

from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin, always
from codeact.errors import ToolError


async def delegate(context: Context, task: str) -> str:
    """Hand a large, self-contained task to a sub-agent, and get its answer.

    It shares your sandbox and files, but has its own shell and kernel, and knows only what you write here.
    In a cell, call it from threads to run several at once.
    """
    result = await context.run_sub_agent(task)
    if result.status != "finished":
        raise ToolError(f"The sub-agent did not finish, but may have changed files. {result.error}")
    return str(result.answer)


# It needs no approval, since each of the sub-agent's own calls does.
TOOL = Builtin(delegate, is_harmless=always, suits_agent=lambda agent: agent.run_sub_agent is not None)
