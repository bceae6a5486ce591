"""The one place where an agent, a sub-agent or a sandbox without an agent is put together."""

import asyncio
import dataclasses
from collections import deque
from pathlib import Path
from typing import Any

from codeact.agent.answers import AnswerCheck, SubAgentsCheck
from codeact.agent.approval import Approve, Approver
from codeact.agent.checkpoints import Checkpoints
from codeact.agent.condenser import Condenser
from codeact.agent.conversation import Conversation, SubConversation
from codeact.agent.given import Given
from codeact.agent.history import History
from codeact.agent.kept_variables import KeptVariables
from codeact.agent.loop import ActiveTurn, Loop
from codeact.agent.opening import Opened, in_workspace
from codeact.agent.scoped_guidance import ScopedGuidance
from codeact.agent.startup import MainStartup, Startup
from codeact.builtin.context import AgentState, Delegation
from codeact.builtin.toolbox import Toolbox
from codeact.builtin.users_tools import UsersTools
from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.errors import ConfigError, ToolError
from codeact.events import Notice, Result
from codeact.hooks import Hooks
from codeact.llm.defaults import choose_model
from codeact.llm.models import Models
from codeact.llm.scripted import ScriptedModel
from codeact.masking import Masker
from codeact.microagents.collection import Microagents
from codeact.portal import in_thread
from codeact.runtime.mounts import guarding
from codeact.runtime.runtime import MainRuntime, Runtime
from codeact.runtime.supervisor import Origin
from codeact.store.log import Log
from codeact.tools.scope import Scope

_MAX_SUB_AGENTS_AT_ONCE = 8


@dataclasses.dataclass(frozen=True)
class Supplied:
    """What a program has given its agent, besides settings."""

    log_folder: Path | None
    script: ScriptedModel | None
    tools: Any
    approve: Approve | None
    hooks: Hooks
    has_external_model: bool


@dataclasses.dataclass(frozen=True)
class Parent:
    """The agent that a fork or an attempt comes from, and what that takes over."""

    parts: "Assembly"
    model: str | None
    origin: Origin | None
    is_attempt: bool = False
    """An attempt has its parent's tools, hooks, guidance, approver and budget, and a fork has its own."""


class Assembly:
    """An agent's parts. The loop lasts until a reset, and the sandbox and the user's tools outlast it."""

    def __init__(self, opened: Opened, supplied: Supplied, parent: Parent | None = None) -> None:
        """Put them together. If that fails, the conversation is closed."""
        self.settings = opened.settings
        self.supplied = supplied
        self._owner = parent.parts if parent and parent.is_attempt else None
        """For an attempt, the agent whose turn it is."""
        self.hooks = Hooks() if self._owner else supplied.hooks
        self._request_slots: asyncio.Semaphore = (
            self._owner._request_slots
            if self._owner
            else asyncio.Semaphore(self.settings.agent.max_concurrent_requests)
        )
        try:
            self.users_tools: UsersTools = self._tools_from(parent)
            self.runtime = MainRuntime(
                guarding(self._sandbox_settings(), self.users_tools.files),
                lambda event: self.loop.conversation.record(event),
                parent.origin if parent else None,
            )
            notices = opened.notices if parent else [*opened.notices, *self._notices_on_model()]
            self._assemble_main_loop(opened.conversation, notices, parent.model if parent else None)
        except BaseException:
            opened.conversation.close()
            raise
        if parent is not None:
            self._inherit(parent)

    def begin_new_conversation(self) -> None:
        """Replace the loop with that of an empty conversation, which has the same model."""
        earlier = self.loop
        needs_approval = self.approver.is_on
        log = Log(workspace=self.settings.core.workspace_base, parent=self.supplied.log_folder)
        self._assemble_main_loop(Conversation(log), [], earlier.toolbox.scope.models.main)
        self.approver.is_on = needs_approval
        earlier.checkpoints.close()
        earlier.conversation.close()

    async def close(self) -> None:
        """End all that runs. A later turn starts it again."""
        self.loop.checkpoints.close()
        await asyncio.gather(self.runtime.close(), *([] if self._owner else [self.users_tools.close()]))
        self.loop.conversation.close()
        self.note_new_sandbox()

    def note_new_sandbox(self) -> None:
        """Have the next turn set the workspace up again, load the variables, and tell the model what is gone."""
        self.loop.startup.is_done = False
        self.variables.note_new_kernel()
        origin = self.runtime.writable.origin
        self.loop.startup.inherits_installed = bool(origin and origin.installed)

    def _tools_from(self, parent: Parent | None) -> UsersTools:
        if parent is None:
            return UsersTools(self.supplied.tools, self.settings)
        tools = parent.parts.users_tools
        return tools if parent.is_attempt else tools.with_own_servers(self.settings)

    def _sandbox_settings(self) -> Settings:
        """An attempt's sandbox looks like its owner's from within, and only its layout names the copy."""
        return in_workspace(self.settings, self._owner.settings.core.workspace_base) if self._owner else self.settings

    def _inherit(self, parent: Parent) -> None:
        self.approver.rules = parent.parts.approver.rules
        self.approver.is_on = parent.parts.approver.is_on
        self.loop.startup.inherits_installed = bool(parent.origin and parent.origin.installed)
        self.take_unsaved_values(parent.parts)

    def take_unsaved_values(self, other: "Assembly") -> None:
        """Take over those of the program's own values that the saved variables lack, to give them again."""
        saved = self.loop.conversation.history.variables
        given = other.runtime.callers.variables.values()
        if self.settings.sandbox.keep_variables and not (saved and saved.error):
            given = {name: value for name, value in given.items() if saved and name in saved.lost}
        self.runtime.callers.variables.update(given)

    def _assemble_main_loop(self, conversation: Conversation, notices: list[Notice], model: str | None) -> None:
        settings = self.settings
        owner = self._owner
        conversation.mask_with(Masker(settings))
        if self.hooks.on_event is not None and self.hooks.send not in conversation.listeners:
            conversation.listeners.append(self.hooks.send)
        models = self._models(conversation, model)
        if not self.supplied.has_external_model:
            models.get()  # A model that cannot be used is refused now.
        self.runtime.max_chars = models.max_message_chars
        self.approver: Approver = owner.approver if owner else Approver(settings, self.supplied.approve)
        self.microagents: Microagents = owner.microagents if owner else Microagents(settings)
        scope = Scope(settings, conversation.record, models, self.runtime, self.supplied.hooks, self.approver)
        state = self._state(conversation, self.runtime, level=0)
        toolbox = Toolbox(scope, self.runtime, self.users_tools, state)
        checkpoints = Checkpoints(conversation, settings, is_on=settings.core.checkpoints)
        startup = MainStartup(conversation, toolbox, self.microagents, checkpoints, notices=notices)
        self.variables = KeptVariables(conversation, self.runtime, settings.sandbox)
        self.loop: Loop = self._loop(startup, state)
        self.loop.variables = self.variables

    def _sub_agents_loop(
        self, parent: Conversation, calling: Scope, runtime: Runtime, level: int, profile: str | None
    ) -> Loop:
        """A sub-agent has its own history, shell and kernel. Its changes are in its parent's checkpoints."""
        conversation = SubConversation(parent, calling.parent or "")
        models = self._models(conversation, profile or calling.models.main)
        scope = dataclasses.replace(calling, record=conversation.record, models=models, sandbox=runtime, parent=None)
        state = self._state(conversation, runtime, level)
        toolbox = Toolbox(scope, runtime, self.users_tools, state)
        checkpoints = Checkpoints(conversation, self.settings, is_on=False)
        return self._loop(Startup(conversation, toolbox, self.microagents, checkpoints), state)

    def _loop(self, startup: Startup, state: AgentState) -> Loop:
        conversation = startup.conversation
        toolbox = startup.toolbox
        condenser = Condenser(conversation.history, toolbox.scope.models, conversation.record)
        guidance = None
        if self.settings.agent.use_microagents and self.settings.sandbox.mount_workspace:
            guidance = ScopedGuidance(self.microagents, toolbox.runtime)
        return Loop(conversation, toolbox, state, condenser, startup.checkpoints, startup, guidance, deque())

    def _models(self, conversation: Conversation, main: str | None) -> Models:
        budget = (self._owner.loop.conversation if self._owner else conversation).ledger
        models = Models(self.settings, conversation.record, budget, self.supplied.script, self._request_slots)
        models.main = main
        models.may_use_first_try_model = not self.supplied.has_external_model
        return models

    def _state(self, conversation: Conversation, runtime: Runtime, level: int) -> AgentState:
        """`level` counts the agents above this one."""
        slots = asyncio.Semaphore(_MAX_SUB_AGENTS_AT_ONCE)

        async def run_sub_agent(delegation: Delegation, calling: Scope) -> Result:
            async with slots:
                own_runtime = runtime.for_sub_agent()
                try:
                    loop = self._sub_agents_loop(conversation, calling, own_runtime, level + 1, delegation.profile)
                    return await loop.run(await in_thread(self._sub_agents_turn, delegation))
                except ConfigError as error:
                    raise ToolError(f"Nothing ran. {error}") from None
                finally:
                    await asyncio.shield(own_runtime.close())

        agent = self.settings.agent
        may_delegate = agent.enable_delegation and level < agent.max_delegation_depth
        is_external = self.supplied.has_external_model and level == 0
        return AgentState(conversation.history, self.microagents, run_sub_agent if may_delegate else None, is_external)

    def _sub_agents_turn(self, delegation: Delegation) -> ActiveTurn:
        answers = AnswerCheck() if delegation.returns is None else SubAgentsCheck(delegation.returns)
        given = Given.checked(delegation.variables)
        return ActiveTurn(delegation.task, answers, self.settings.core.max_iterations, given)

    def _notices_on_model(self) -> list[Notice]:
        if self.supplied.script is not None or self.supplied.has_external_model:
            return []
        why_chosen = choose_model(chosen_models(self.settings)[0], self.settings.core.workspace_base)[1]
        return [Notice(level="info", text=why_chosen)] if why_chosen else []


class ToolsAlone:
    """A sandbox and its tools, with no conversation and no model that drives them."""

    def __init__(self, settings: Settings, tools: Any = (), agent: AgentState | None = None) -> None:
        scope = Scope.alone(settings)
        self._users_tools = UsersTools(tools, settings)
        runtime = MainRuntime(guarding(settings, self._users_tools.files), scope.record)
        self.toolbox = Toolbox(dataclasses.replace(scope, sandbox=runtime), runtime, self._users_tools, agent)

    @classmethod
    def for_listing(cls, settings: Settings) -> "ToolsAlone":
        """Return the tools that an agent with these settings would have, without needing a model."""
        run_sub_agent = _no_sub_agent if settings.agent.enable_delegation else None
        return cls(settings, agent=AgentState(History(), Microagents(settings), run_sub_agent))

    async def close(self) -> None:
        await asyncio.gather(self.toolbox.runtime.close(), self._users_tools.close())


async def _no_sub_agent(delegation: Delegation, calling: Scope) -> Result:
    raise ToolError("These tools are only listed, and belong to no agent.")
