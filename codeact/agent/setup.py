"""Puts a loop together from settings: its conversation, new or resumed, and its model."""

from codeact.agent.conversation import Conversation
from codeact.agent.loop import Loop
from codeact.agent.options import Options
from codeact.config.loader import Configuration
from codeact.config.profiles import chosen_models
from codeact.config.sources import Entry
from codeact.events import Notice
from codeact.llm.defaults import choose_model
from codeact.llm.endpoint import Endpoint
from codeact.llm.model import Model
from codeact.llm.scripted import ScriptedEndpoint, ScriptedModel
from codeact.store import catalog
from codeact.store.log import Log


def make_loop(options: Options, resume: str | None, script: ScriptedModel | None = None) -> Loop:
    configuration = options.configure()
    workspace = configuration.settings.core.workspace_base
    if resume is None:
        return _assemble(configuration, Conversation(Log(workspace=workspace)), script)
    conversation = Conversation.resumed(catalog.find(resume, workspace))
    try:
        return _assemble(options.configure(_carried_over(conversation)), conversation, script)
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


def _assemble(configuration: Configuration, conversation: Conversation, script: ScriptedModel | None) -> Loop:
    settings, record = configuration.settings, conversation.record
    notices = [Notice(text=warning) for warning in configuration.warnings]
    main, *fallbacks = chosen_models(settings)
    if script is not None:
        endpoints: list[Endpoint] = [ScriptedEndpoint(script, main, record)]
    else:
        name, why_chosen = choose_model(main)
        notices += [Notice(level="info", text=why_chosen)] if why_chosen else []
        endpoints = [Endpoint(name, main, record), *(Endpoint(each.model or name, each, record) for each in fallbacks)]
    model = Model(endpoints, record, lambda: conversation.check_budget(settings.core.max_budget_per_task))
    return Loop(settings, conversation, model, notices)
