"""What happens once, before a conversation's first step in a sandbox."""

import codecs
import shlex
from typing import Any

from codeact.agent.conversation import Conversation
from codeact.builtin.toolbox import Toolbox
from codeact.config.keys import normalised
from codeact.events import Feedback, Notice, Start
from codeact.microagents.library import Library, fired
from codeact.paths import is_file_inside
from codeact.portal import together
from codeact.prompts import render
from codeact.tools.scope import Scope
from codeact_worker.channel import MAIN_SEAT

_SETUP_SCRIPTS = (".codeact/setup.sh", ".openhands/setup.sh")
_SETUP_SECONDS = 900


async def warm_up(toolbox: Toolbox) -> None:
    """The slow part. It records nothing that is stored, so it may run while the user types."""
    await together(toolbox.start(warm_kernel=True), toolbox.scope.models.get().load())


async def start(conversation: Conversation, toolbox: Toolbox, library: Library) -> None:
    settings, supervisor, earlier = toolbox.scope.settings, toolbox.runtime.supervisor, conversation.history.start
    launcher = await supervisor.launcher()
    is_main = toolbox.runtime.seat == MAIN_SEAT
    for warning in (*toolbox.warnings, *library.warnings) if is_main else ():
        conversation.record(Notice(text=warning))
    # Nothing here changes from run to run, since providers cache by exact prefix.
    facts = {
        "workspace": launcher.setup["workspace"],
        "sandbox": launcher.name,
        "is_offline": supervisor.is_offline,
        "allowed_hosts": settings.sandbox.allow_hosts if launcher.name != "none" else (),
        "tools": toolbox.names,
        "users_tools": toolbox.overview,
        "guidance": (guidance := earlier.guidance if earlier else library.guidance),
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
    for microagent in () if earlier else library.always:
        conversation.record(fired(microagent))
    if is_main:
        await _run_setup_script(conversation, toolbox, launcher.setup["workspace"])


def model_fields(scope: Scope) -> dict[str, Any]:
    """What a `Start` says of the model, by which a resume finds it again."""
    name, model = scope.models.main or scope.settings.agent.llm_config, scope.models.get()
    profile = name if name and normalised(name) in scope.settings.profiles else None
    return {"model": model.name, "profile": profile, "base_url": model.base_url}


async def _run_setup_script(conversation: Conversation, toolbox: Toolbox, inside: str) -> None:
    """It is sourced, so that its variables last, and goes the way of any call, approval included."""
    workspace = toolbox.scope.settings.core.workspace_base
    if not (path := next((each for each in _SETUP_SCRIPTS if is_file_inside(workspace / each, workspace)), None)):
        return
    with (workspace / path).open("rb") as file:
        head = file.read(4096)
    is_from_windows = b"\r\n" in head or head.startswith(codecs.BOM_UTF8)
    command = f"source <(sed '1s/^\\xef\\xbb\\xbf//; s/\\r$//' {path})" if is_from_windows else f"source {path}"
    result = await toolbox.run_for("setup", "execute_bash", command=command, timeout=_SETUP_SECONDS)
    if not result.is_error:
        back = f"set +u; cd {shlex.quote(inside)}"
        await toolbox.runtime.call(
            "bash", 30, command=back, timeout=10, quiet_timeout=None, is_input=False, reset=result.exit_code == -1
        )
    if result.is_error or result.exit_code:
        conversation.record(Notice(text=f"{path} failed: {result.text[-300:]}"))
        conversation.record(
            Feedback(reason="setup", text=render("setup_failed", path=path, output=result.text[-2000:]))
        )
