"""What an editor's pickers offer: the mode and the model. Older editors know only the first, under its own name."""

from acp import schema

from codeact import Agent
from codeact.errors import ConfigError

MODE = "mode"
MODEL = "model"
AUTO = schema.SessionMode(id="auto", name="Auto", description="Calls run without approval.")
ASK = schema.SessionMode(id="ask", name="Ask first", description="A call that may change something needs approval.")
READ_ONLY = schema.SessionMode(id="read-only", name="Read-only", description="The workspace cannot be changed.")


def modes_of(agent: Agent[str]) -> schema.SessionModeState:
    sandbox = agent.settings.sandbox
    current = ASK if agent.needs_approval else AUTO
    available = [AUTO, ASK, READ_ONLY] if sandbox.is_isolated else [AUTO, ASK]
    if agent.is_read_only:
        current = READ_ONLY
    if sandbox.read_only:
        available = [READ_ONLY]
    return schema.SessionModeState(current_mode_id=current.id, available_modes=available)


def check_mode(agent: Agent[str], mode: str) -> None:
    known = [each.id for each in modes_of(agent).available_modes]
    if mode not in known:
        raise ConfigError(f"There is no mode {mode!r} in this session. Its modes are {', '.join(known)}.")


def pickers(
    agent: Agent[str], chosen_models: list[str]
) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
    """`chosen_models` are the names that the session has had, with the present one last. The profiles join them."""
    state = modes_of(agent)
    modes = [
        schema.SessionConfigSelectOption(value=each.id, name=each.name, description=each.description)
        for each in state.available_modes
    ]
    names = sorted({*chosen_models, *agent.settings.profiles})
    models = [schema.SessionConfigSelectOption(value=name, name=name) for name in names]
    return [_picker(MODE, state.current_mode_id, modes), _picker(MODEL, chosen_models[-1], models)]


def _picker(
    category: str, current: str, choices: list[schema.SessionConfigSelectOption]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        id=category, name=category.capitalize(), category=category, current_value=current, options=choices
    )
