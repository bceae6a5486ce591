"""What happens before a conversation's first step in a sandbox."""

import dataclasses
import shlex
from dataclasses import dataclass, field
from typing import Any

from codeact.agent.briefing import briefing
from codeact.agent.checkpoints import Checkpoints
from codeact.agent.conversation import Conversation
from codeact.agent.system_prompt import SandboxFacts, system_prompts
from codeact.builtin.toolbox import Toolbox
from codeact.config.keys import normalised
from codeact.errors import ToolError
from codeact.events import Call, Feedback, Notice, Start, ToolResult
from codeact.microagents.collection import Microagents, fired
from codeact.paths import is_file_inside
from codeact.portal import together
from codeact.prompts import render
from codeact.tool_names import SHELL
from codeact.tools.scope import Scope

_SETUP_SCRIPTS = (".codeact/setup.sh", ".openhands/setup.sh")
_SETUP_SECONDS = 900


@dataclass
class Startup:
    """Starts the sandbox and the model, records the system prompt, and tells the model of the workspace."""

    conversation: Conversation
    toolbox: Toolbox
    microagents: Microagents
    checkpoints: Checkpoints
    is_done: bool = False
    """Whether this conversation has been started in the sandbox that now runs."""
    inherits_installed: bool = False
    """Whether that sandbox has what was installed in the one in which the conversation last worked."""
    notices: list[Notice] = field(default_factory=list)
    """What the user is still to be told of their settings."""
    news: list[Feedback] = field(default_factory=list)
    """What the model is to be told at the next turn of changes to the sandbox."""

    async def warm_up(self) -> None:
        """Do the slow part. It begins no conversation on disk, so it may run while the user types."""
        if self.toolbox.has_external_model:
            await self.toolbox.start(warm_kernel=True)
        else:
            await together(self.toolbox.start(warm_kernel=True), self.toolbox.scope.models.get().load())

    async def before_turn(self) -> None:
        await self.warm_up()
        self.checkpoints.record_if_ready()
        if not self.is_done:
            await self._start()
            self.is_done = True
        if not self.conversation.history.is_briefed:
            # It follows the request, so that the prompt's start stays as providers cache it.
            text = await briefing(self.toolbox.runtime.supervisor, self.toolbox.scope.settings)
            if text:
                self.conversation.record(Feedback(reason="workspace", text=text))

    def give_notices(self) -> None:
        """Tell the user what is still to be said of their settings."""

    async def _start(self) -> None:
        await self.record_start()

    async def record_start(self) -> None:
        """Record the model and the system prompt. The sandbox must be running."""
        settings = self.toolbox.scope.settings
        supervisor = self.toolbox.runtime.supervisor
        earlier = self.conversation.history.start
        launcher = await supervisor.launcher()
        sandbox = SandboxFacts(supervisor.workspace_path, supervisor.is_offline, launcher.has_writable_system)
        guidance = earlier.guidance if earlier else self.microagents.guidance
        instructions, code_instructions = system_prompts(self.toolbox, sandbox, guidance)
        start = Start(
            conversation=self.conversation.id,
            workspace=str(settings.core.workspace_base),
            **self._model_fields(earlier),
            sandbox=launcher.name,
            instructions=instructions,
            code_instructions=code_instructions,
            guidance=guidance,
            added_instructions=settings.agent.instructions,
            system_prompt=settings.agent.system_prompt,
        )
        self.conversation.record(start)
        if earlier is None:
            for microagent in self.microagents.always:
                self.conversation.record(fired(microagent))

    def _model_fields(self, earlier: Start | None) -> dict[str, Any]:
        """A conversation keeps its model while the program's own makes the calls, since a resume goes back to it."""
        if not self.toolbox.has_external_model:
            return model_fields(self.toolbox.scope)
        return earlier.model_dump(include={"model", "profile", "base_url"}) if earlier else {"model": ""}


@dataclass
class MainStartup(Startup):
    """The start of the agent that the user talks to. It also gives warnings, and sets the workspace up."""

    async def before_turn(self) -> None:
        self.give_notices()
        await super().before_turn()
        while self.news:
            self.conversation.record(self.news.pop(0))

    def give_notices(self) -> None:
        while self.notices:
            self.conversation.record(self.notices.pop(0))

    async def _start(self) -> None:
        for warning in (*self.toolbox.warnings, *self.microagents.warnings):
            self.conversation.record(Notice(text=warning))
        await super()._start()
        if self.toolbox.has_external_model and (introduction := self.toolbox.servers_introduction):
            self.conversation.record(Feedback(reason="tools", text=introduction))
        if failure := self.toolbox.runtime.supervisor.failed_command:
            self.conversation.record(Feedback(reason="setup", text=failure))
        workspace = self.toolbox.scope.settings.core.workspace_base
        scripts = [path for path in _SETUP_SCRIPTS if is_file_inside(workspace / path, workspace)]
        if scripts:
            await self._set_up(scripts[0])

    async def _set_up(self, path: str) -> None:
        await self.checkpoints.ready()
        try:
            result = await self._source(path)
        except ToolError as denial:
            result = ToolResult(output=str(denial), is_error=True)
        if result.is_error or result.exit_code:
            self.conversation.record(Notice(text=f"{path} failed: {result.text[-300:]}"))
            text = render("setup_failed", path=path, output=result.text[-2000:])
            self.conversation.record(Feedback(reason="setup", text=text))

    async def _source(self, path: str) -> ToolResult:
        """Run the workspace's set-up script. The variables that it exports last in the agent's shell."""
        scope = dataclasses.replace(self.toolbox.scope, parent="setup")
        asked = Call(id="setup", name=SHELL, arguments={"command": f"source {path}"})  # security.allow has these words.
        call = await scope.hooks.before(asked.model_copy(deep=True))
        await scope.approve(call)
        if call == asked:
            inside = self.toolbox.runtime.supervisor.workspace_path
            command = f"cd {shlex.quote(inside)} && source codeact-setup {shlex.quote(f'{inside}/{path}')}"
            call = Call(id=call.id, name=SHELL, arguments={"command": command, "timeout": _SETUP_SECONDS})
        if not isinstance(call.arguments, dict):
            raise ToolError("before_call gave a call whose arguments are not a dict.")
        approved = dataclasses.replace(scope, approver=None)
        result = await self.toolbox.run_trusted(call.name, call.arguments, approved)
        if result.is_unfinished:
            await self.toolbox.run_trusted(SHELL, {"command": "", "reset": True}, approved)
        return await scope.hooks.after(asked, result)


def model_fields(scope: Scope) -> dict[str, Any]:
    """Return what a `Start` says of the model, by which a resume finds it again."""
    name = scope.models.main or scope.settings.agent.llm_config
    model = scope.models.get()
    profile = name if name and normalised(name) in scope.settings.profiles else None
    return {"model": model.name, "profile": profile, "base_url": model.base_url}
