"""Runs one turn of `Agent` in a task's container."""

import asyncio
import os
import re
import shlex
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import certifi

from codeact import Agent, CodeactError, ConfigError, Result
from codeact.config.backends import BACKENDS, Backend
from codeact.harbor import launcher
from codeact.harbor.request import Request

# The task's other variables, such as LLM_MODEL or OPENAI_BASE_URL, are meant for its own programs.
_KEPT_VARIABLE = re.compile(r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|TZ|(?i:(https?|all|no)_proxy)")
_POLL_SECONDS = 0.1


def drive(folder: Path, when_done: Callable[[], None]) -> NoReturn:
    """Do the request that lies beside the folder, and write its result there. Then idle until the container ends."""
    file = folder.with_suffix(".json")
    request = Request.model_validate_json(file.read_bytes())
    file.unlink()
    try:
        agent = _agent(request, folder)
        result = asyncio.run(_turn(agent, request.instruction, folder / "stop"))
    except CodeactError as error:
        result = Result(status="error", error=str(error), error_kind=error.kind)
    (folder / "result").write_text(result.model_dump_json(include={"status", "error", "error_kind", "steps"}), "utf-8")
    when_done()
    while True:
        signal.pause()


def _agent(request: Request, folder: Path) -> Agent[str]:
    _set_variables(request, folder)
    if request.skills_dir:
        _link_skills(Path(request.skills_dir), folder / "microagents")
    # Only this process knows the back end, since on anybody's own machine it would isolate nothing.
    BACKENDS[launcher.NAME] = Backend(f"{launcher.__name__}:{launcher.TaskLauncher.__name__}")
    servers = {name: _in_task(server, folder) for name, server in request.mcp_servers.items()}
    settings = {**request.settings, "mcp.servers": servers}
    return Agent(sandbox=launcher.NAME, workspace=Path.cwd(), settings=settings, log_folder=request.log_folder)


async def _turn(agent: Agent[str], instruction: str, stop_file: Path) -> Result[str]:
    """Run the agent until it is done, or until the file appears."""
    turn = asyncio.ensure_future(agent.arun(instruction))
    while not stop_file.exists():
        if (await asyncio.wait([turn], timeout=_POLL_SECONDS))[0]:
            return turn.result()
    turn.cancel()
    await asyncio.wait([turn])
    # A command that has handed back control may still be running. The second C-c kills it.
    for _ in range(2):
        await agent.sandbox.abash("C-c")
    return Result(status="interrupted")


def _set_variables(request: Request, folder: Path) -> None:
    for name in list(os.environ):
        if not _KEPT_VARIABLE.fullmatch(name):
            del os.environ[name]
    certificates = folder / "certificates.pem"
    certificates.write_text(f"{certifi.contents()}\n{request.certificates}")
    os.environ.update({"SSL_CERT_FILE": str(certificates), **request.variables, "CODEACT_HOME": str(folder)})
    if base_url := request.settings.get("llm.base_url"):
        # People publish Harbor's logs, and the value of a variable with such a name is masked in ours.
        os.environ["BASE_URL_API_KEY"] = re.sub(r"(?<=//)[^/]*@", "", base_url)


def _link_skills(skills: Path, microagents: Path) -> None:
    if not skills.is_dir():
        raise ConfigError(f"The task's skills_dir, {skills}, is not a folder. Add it to the task's image.")
    microagents.mkdir()
    for skill in skills.glob("*/SKILL.md"):
        (microagents / skill.parent.name).symlink_to(skill.parent.absolute())


def _in_task(server: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Have an MCP server's command start in the task's folder, with the task's variables."""
    if "command" not in server:
        return server
    variables = shlex.join(f"{name}={value}" for name, value in launcher.task_variables().items())
    script = folder / "in-task"
    script.write_bytes(os.fsencode(f'cd {shlex.quote(os.getcwd())} && exec env -i {variables} "$@"\n'))
    return {**server, "command": "bash", "args": [str(script), server["command"], *server["args"]]}
