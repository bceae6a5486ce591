"""A toolbox with the tools that need a conversation: `read_skill`, `search_history` and `delegate`."""

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import Any

from codeact.agent.conversation import Conversation, SubConversation
from codeact.agent.loop import Loop
from codeact.agent.search import search_tool
from codeact.builtin.toolbox import CELL, Toolbox, disabled_tools
from codeact.errors import ToolError
from codeact.llm.models import Models
from codeact.microagents.collection import Microagents
from codeact.microagents.skills import skill_tool
from codeact.tools.function import describe
from codeact.tools.scope import Scope, current_scope
from codeact.tools.tool import Tool

_MAX_AT_ONCE = 8


def equipped_toolbox(
    conversation: Conversation,
    scope: Scope,
    microagents: Microagents,
    tools: Any = (),
    ancestors: Sequence[Toolbox] = (),
) -> Toolbox:
    settings, slots = scope.settings, asyncio.Semaphore(_MAX_AT_ONCE)

    async def delegate(task: str) -> str:
        """Hand a large, self-contained task to a sub-agent, and get its answer.

        It shares your sandbox and files, but has its own shell and kernel, and knows only what you write here.
        In a cell, call it from threads to run several at once.
        """
        calling = current_scope()
        child = SubConversation(conversation, calling.parent or "")
        models = Models(settings, child.record, child.ledger, scope.models.script)
        models.main = scope.models.main
        own = dataclasses.replace(calling, record=child.record, models=models, parent=None)
        async with slots:
            loop = Loop(child, equipped_toolbox(child, own, microagents, ancestors=[*ancestors, toolbox]), microagents)
            try:
                result = await loop.run(task)
            finally:
                await asyncio.shield(loop.toolbox.close())
        if result.status != "finished":
            raise ToolError(f"The sub-agent did not finish, but may have changed files. {result.error}")
        return str(result.answer)

    extras = [skill_tool(microagents, lambda: conversation.history.microagents)] if microagents.skills else []
    extras.append(search_tool(conversation.history, has_cells=CELL not in disabled_tools(settings.agent)))
    if settings.agent.enable_delegation and len(ancestors) < settings.agent.max_delegation_depth:
        # Each of the sub-agent's own calls needs approval.
        extras.append(Tool(*describe(delegate), delegate, has_own_timeout=True, is_harmless=lambda _: True))
    toolbox = Toolbox(scope, tools, extras, ancestors[-1] if ancestors else None)
    return toolbox
