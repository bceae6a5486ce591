"""`codeact doctor`: tries what a run needs, without building an image. Only `--live` spends tokens."""

import os
import tempfile
from collections.abc import Callable

from codeact.agent.assembly import ToolsAlone
from codeact.cli.inspect import loaded_toolbox
from codeact.cli.round_trip import round_trip
from codeact.config.loader import Configuration
from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.console import write_line
from codeact.errors import CodeactError, ConfigError, SandboxError, StorageError
from codeact.events import Call, Event, Notice
from codeact.llm.defaults import LOCAL_PREFIX, choose_model, env_file_hint
from codeact.llm.ledger import Ledger
from codeact.llm.litellm_setup import load_litellm
from codeact.llm.models import Models
from codeact.paths import state_folder
from codeact.portal import Job
from codeact.runtime.choice import choose_and_explain
from codeact.tool_names import CELL, SHELL

_TRIALS = {SHELL: {"command": "true"}, CELL: {"code": "pass"}}


def examine(configuration: Configuration, is_live: bool) -> bool:
    """Tell whether a run could start."""
    for warning in configuration.warnings:
        write_line(f"note  settings: {warning}")
    checks = {"model": _model, "tools": _tools, "sandbox": _sandbox, "storage": _storage}
    if is_live:
        checks["live"] = _round_trip
    outcomes = [_report(name, check, configuration.settings) for name, check in checks.items()]
    if not is_live:
        write_line("note  model: no request was sent. To try the model, run `codeact doctor --live`.")
    return all(outcomes)


def _report(name: str, check: Callable[[Settings], str], settings: Settings) -> bool:
    try:
        write_line(f"ok    {name}: {check(settings)}")
    except CodeactError as error:
        write_line(f"FAIL  {name}: {error}")
        return False
    return True


def _model(settings: Settings) -> str:
    chosen = chosen_models(settings)[0]
    workspace = settings.core.workspace_base
    name, why_chosen = choose_model(chosen, workspace)
    model = Models(settings, _show_notice, Ledger()).get()
    if name.startswith(LOCAL_PREFIX):
        return why_chosen or name
    Job(model.load()).result()
    if not (chosen.api_key or chosen.base_url):
        needs = load_litellm().validate_environment(name)
        if needs["missing_keys"] and not needs["keys_in_environment"]:
            missing = " or ".join(needs["missing_keys"])
            raise ConfigError(f"{name} has no key. Set {missing}, or LLM_API_KEY.{env_file_hint(workspace)}")
    return name


def _round_trip(settings: Settings) -> str:
    return Job(round_trip(settings, _show_notice)).result()


def _show_notice(event: Event) -> None:
    if isinstance(event, Notice):
        write_line(f"note  model: {event.text}")


def _tools(settings: Settings) -> str:
    toolbox = loaded_toolbox(settings)
    for warning in toolbox.take_server_warnings():
        write_line(f"note  tools: {warning}")
    return f"{len(toolbox.users_tools)} of your own"


def _sandbox(settings: Settings) -> str:
    launcher, passed_over = choose_and_explain(settings)
    if pending := launcher.pending_work():
        return pending
    Job(_try_tools(ToolsAlone(settings))).result()
    return " ".join([f"{launcher.name} starts and runs code.", *passed_over]).removesuffix(".")


async def _try_tools(tools: ToolsAlone) -> None:
    try:
        for name in filter(_TRIALS.__contains__, tools.toolbox.names):
            result = await tools.toolbox.run(Call(id=name, name=name, arguments=_TRIALS[name]))
            if result.is_error:
                raise SandboxError(result.text)
    finally:
        await tools.close()


def _storage(settings: Settings) -> str:
    folder = state_folder()
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}. Set CODEACT_HOME to another folder.") from None
    return str(folder)
