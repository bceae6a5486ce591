"""The tool that hands a task to a sub-agent."""

from typing import Any

from codeact.builtin.context import Context, Delegation
from codeact.builtin.definition import Builtin, always
from codeact.errors import ToolError


async def delegate(context: Context, task: str) -> str:
    """Hand a large, self-contained task to a sub-agent, and get its answer.

    It shares your sandbox and files, but has its own shell and kernel, and knows only what you write here.
    In a cell it also takes returns=TYPE and variables={name: value}; call it from threads to run several at once.
    """
    return str(await _delegate_values(context, task))


async def _delegate_values(
    context: Context,
    task: str,
    returns: dict[str, Any] | None = None,
    model: str | None = None,
    variables: dict[str, Any] | None = None,
) -> Any:
    result = await context.run_sub_agent(Delegation(task, returns, context.checked_profile(model), variables or {}))
    if result.status != "finished":
        raise ToolError(f"The sub-agent did not finish, but may have changed files. {result.error}")
    return result.answer


TOOL = Builtin(
    delegate,
    from_code=_delegate_values,
    is_harmless=always,  # Each of the sub-agent's own calls needs approval.
    suits_agent=lambda agent: agent.run_sub_agent is not None,
)
