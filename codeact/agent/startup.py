"""What happens once, before a conversation's first step in a sandbox."""

import shlex
from typing import Any

from codeact.agent.briefing import briefing
from codeact.agent.checkpoints import Checkpoints
from codeact.agent.conversation import Conversation
from codeact.builtin.toolbox import Toolbox
from codeact.config.keys import normalised
from codeact.errors import ToolError
from codeact.events import Call, Feedback, Notice, Start, ToolResult
from codeact.microagents.collection import Microagents, fired
from codeact.paths import is_file_inside
from codeact.portal import together
from codeact.prompts import render
from codeact.tools.scope import Scope
from codeact_worker.protocol.startup import MAIN_SESSION

_SETUP_SCRIPTS = (".codeact/setup.sh", ".openhands/setup.sh")
_SETUP_SECONDS = 900


async def warm_up(toolbox: Toolbox) -> None:
    """The slow part. It records nothing that is stored, so it may run while the user types."""
    await together(toolbox.start(warm_kernel=True), toolbox.scope.models.get().load())


async def start(
    conversation: Conversation, toolbox: Toolbox, microagents: Microagents, checkpoints: Checkpoints
) -> None:
    settings, supervisor, earlier = toolbox.scope.settings, toolbox.runtime.supervisor, conversation.history.start
    launcher = await supervisor.launcher()
    workspace = supervisor.workspace_path
    is_main = toolbox.runtime.session_id == MAIN_SESSION
    for warning in (*toolbox.warnings, *microagents.warnings) if is_main else ():
        conversation.record(Notice(text=warning))
    # Nothing here changes from run to run, since providers cache by exact prefix.
    facts = {
        "workspace": workspace,
        "sandbox": launcher.name,
        "is_offline": supervisor.is_offline,
        "allowed_hosts": settings.sandbox.allow_hosts if launcher.name != "none" else (),
        "tools": toolbox.names,
        "can_search": toolbox.can_search,
        "users_tools": toolbox.overview,
        "guidance": (guidance := earlier.guidance if earlier else microagents.guidance),
    }
    conversation.record(
        Start(
            conversation=conversation.id,
            workspace=str(settings.core.workspace_base),
            **model_fields(toolbox.scope),
            sandbox=launcher.name,
            instructions=render("system", **facts),
            code_instructions=render("system_code", **facts),
            guidance=guidance,
        )
    )
    for microagent in () if earlier else microagents.always:
        conversation.record(fired(microagent))
    if is_main:
        if supervisor.failed_command:
            conversation.record(Feedback(reason="setup", text=supervisor.failed_command))
        await _run_setup_script(conversation, toolbox, workspace, checkpoints)


async def brief(conversation: Conversation, toolbox: Toolbox) -> None:
    """Tell the model of the workspace. That follows the request, so the prompt's start stays as providers cache it."""
    if text := await briefing(toolbox.runtime.supervisor, toolbox.scope.settings):
        conversation.record(Feedback(reason="workspace", text=text))


def model_fields(scope: Scope) -> dict[str, Any]:
    """What a `Start` says of the model, by which a resume finds it again."""
    name, model = scope.models.main or scope.settings.agent.llm_config, scope.models.get()
    profile = name if name and normalised(name) in scope.settings.profiles else None
    return {"model": model.name, "profile": profile, "base_url": model.base_url}


async def _run_setup_script(
    conversation: Conversation, toolbox: Toolbox, inside: str, checkpoints: Checkpoints
) -> None:
    """Run the workspace's set-up script. The variables that it exports last in the agent's shell."""
    workspace = toolbox.scope.settings.core.workspace_base
    if not (path := next((each for each in _SETUP_SCRIPTS if is_file_inside(workspace / each, workspace)), None)):
        return
    await checkpoints.ready()
    try:
        if approve := toolbox.scope.approve:  # Users allow it by these words in security.allow.
            await approve(Call(id="setup", name="execute_bash", arguments={"command": f"source {path}"}))
    except ToolError as denial:
        result = ToolResult(output=str(denial), is_error=True)
    else:
        command = f"cd {shlex.quote(inside)} && source codeact-setup {shlex.quote(f'{inside}/{path}')}"
        result = await toolbox.run_for("setup", "execute_bash", command=command, timeout=_SETUP_SECONDS)
    if result.exit_code == -1:
        await toolbox.run_for("setup", "execute_bash", command="", reset=True)
    if result.is_error or result.exit_code:
        conversation.record(Notice(text=f"{path} failed: {result.text[-300:]}"))
        conversation.record(
            Feedback(reason="setup", text=render("setup_failed", path=path, output=result.text[-2000:]))
        )
