"""Puts a loop together from settings: its conversation, new or resumed, and its model."""

from typing import Any

from codeact.agent.conversation import Conversation
from codeact.agent.delegation import equipped_toolbox
from codeact.agent.loop import Loop
from codeact.agent.options import Options
from codeact.config.loader import Configuration
from codeact.config.profiles import chosen_models
from codeact.config.sources import Entry
from codeact.events import Notice
from codeact.llm.defaults import choose_model
from codeact.llm.models import Models
from codeact.llm.scripted import ScriptedModel
from codeact.masking import Masker
from codeact.microagents.collection import Microagents
from codeact.store import catalog
from codeact.store.log import Log
from codeact.tools.approval import Approver, Ask
from codeact.tools.scope import Scope


def make_loop(
    options: Options, resume: str | None, script: ScriptedModel | None = None, tools: Any = (), ask: Ask | None = None
) -> Loop:
    configuration = options.configure()
    workspace = configuration.settings.core.workspace_base
    conversation = (
        Conversation.resumed(catalog.find(resume, workspace))
        if resume is not None
        else Conversation(Log(workspace=workspace))
    )
    try:
        if resume is not None:
            configuration = options.configure(_carried_over(conversation))
        return assemble(configuration, conversation, script, tools, ask)
    except BaseException:
        conversation.log.close()
        raise


def _carried_over(conversation: Conversation) -> list[Entry]:
    """A resumed conversation keeps its workspace, and is never sent to another model unasked."""
    values: dict[str, str | None] = {"core.workspace_base": conversation.log.header().workspace}
    if start := conversation.history.start:
        values |= (
            {"agent.llm_config": start.profile}
            if start.profile
            else {"llm.model": start.model, "llm.base_url": start.base_url}
        )
    return [Entry(key, value, f"the conversation {conversation.log.id}") for key, value in values.items() if value]


def assemble(
    configuration: Configuration, conversation: Conversation, script: ScriptedModel | None, tools: Any, ask: Ask | None
) -> Loop:
    settings, record = configuration.settings, conversation.record
    conversation.masker = Masker(settings)
    notices = [Notice(text=warning) for warning in configuration.warnings]
    if script is None and (why_chosen := choose_model(chosen_models(settings)[0], settings.core.workspace_base)[1]):
        notices.append(Notice(level="info", text=why_chosen))
    models = Models(settings, record, conversation.ledger, script)
    models.get()  # A model that cannot be used is refused now.
    scope = Scope(settings, record, models, approve=Approver(settings, record, ask))
    microagents = Microagents(settings)
    return Loop(conversation, equipped_toolbox(conversation, scope, microagents, tools), microagents, notices)
