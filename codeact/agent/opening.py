"""Opens the conversation that an agent begins with, and settles its settings."""

import threading
from dataclasses import dataclass
from pathlib import Path

from codeact.agent.conversation import Conversation
from codeact.agent.forking import ForkRequest, fork
from codeact.agent.winners_events import adopt_landed_winner
from codeact.config.options import Options
from codeact.config.schema import Settings
from codeact.config.sources import Entry
from codeact.errors import ConfigError
from codeact.events import Notice
from codeact.store import catalog
from codeact.store.copies.attempts import finish_landings
from codeact.store.log import Log


@dataclass
class Opened:
    """A conversation with its settings, and what the user should know of both."""

    conversation: Conversation
    settings: Settings
    notices: list[Notice]


def open_conversation(
    options: Options, log_folder: Path | None, resume: str | None, source: str | None, request: ForkRequest
) -> Opened:
    """Begin a new conversation, resume one, or fork the one that `source` names."""
    if resume is not None and source is not None:
        raise ConfigError("A conversation can be resumed or forked, but not both. Give one of the two.")
    if source is None and request != ForkRequest():
        raise ConfigError("A fork's turn or folder is given, but no conversation to fork. Add --fork last, or an id.")
    configuration = options.configure()
    workspace = configuration.settings.core.workspace_base
    if resume is not None:
        conversation = Conversation.resumed(catalog.find(resume, workspace, log_folder))
    elif source is not None:
        conversation = Conversation.read_only(catalog.find(source, workspace, log_folder))
    else:
        conversation = Conversation(Log(workspace=workspace, parent=log_folder))
    try:
        if resume is not None or source is not None:
            configuration = options.configure(_carried_over(conversation))
        settings = configuration.settings
        warnings = [*configuration.warnings, *finish_landings(settings.core.workspace_base)]
        if "last" in (resume, source) and settings.core.workspace_base != workspace:
            warnings.append(
                f"No conversation has worked in {workspace}. The last one was in {settings.core.workspace_base}, "
                "and this goes on there."
            )
        if resume is not None:
            warnings += adopt_landed_winner(conversation)
        notices = [Notice(text=warning) for warning in warnings]
        if source is None:
            return Opened(conversation, settings, notices)
        forked = fork(conversation.log, settings.core.workspace_base, request, log_folder, threading.Event())
        return Opened(forked.conversation, in_workspace(settings, forked.workspace), [*notices, *forked.notices])
    except BaseException:
        conversation.close()
        raise


def in_workspace(settings: Settings, workspace: Path) -> Settings:
    return settings.model_copy(update={"core": settings.core.model_copy(update={"workspace_base": workspace})})


def _carried_over(conversation: Conversation) -> list[Entry]:
    """A resumed conversation keeps its workspace and its instructions, and is never sent to another model unasked."""
    values: dict[str, str | None] = {"core.workspace_base": conversation.log.header().workspace}
    if start := conversation.history.start:
        values["agent.instructions"] = start.added_instructions
        values["agent.system_prompt"] = start.system_prompt
        if start.profile:
            values["agent.llm_config"] = start.profile
        else:
            values["llm.model"] = start.model
            values["llm.base_url"] = start.base_url
    return [Entry(key, value, f"the conversation {conversation.log.id}") for key, value in values.items() if value]
