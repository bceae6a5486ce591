"""Resolves the chosen model and its fallbacks, any of which may be a `[llm.NAME]` profile."""

from codeact.config.keys import normalised
from codeact.config.schema import ModelSettings, Settings

# A key must never travel to another provider or endpoint than the one it was set for.
_OF_THE_ENDPOINT = ("api_key", "api_version")
_OF_THE_PROVIDER = (
    *_OF_THE_ENDPOINT,
    *("base_url", "input_cost_per_token", "output_cost_per_token", "max_input_tokens", "supports_vision"),
)


def chosen_models(settings: Settings) -> list[ModelSettings]:
    """The main model first."""
    main = _named(settings.agent.llm_config, settings) if settings.agent.llm_config else settings.llm
    return [main, *(_named(name, settings) for name in main.fallbacks)]


def _named(name: str, settings: Settings) -> ModelSettings:
    base, own = settings.llm, settings.profiles.get(normalised(name)) or ModelSettings(model=name)
    inherited = {key: value for key, value in base if key in base.model_fields_set}
    foreign: tuple[str, ...] = ()
    if own.model and base.model and _provider(own.model) != _provider(base.model):
        foreign = _OF_THE_PROVIDER
    elif own.base_url not in (None, base.base_url):
        foreign = _OF_THE_ENDPOINT
    kept = {key: value for key, value in inherited.items() if key not in foreign}
    return ModelSettings(**kept | {key: value for key, value in own if key in own.model_fields_set})


def _provider(model: str) -> str:
    """For a bare name such as `gpt-4o`, its family stands in."""
    return model.partition("/" if "/" in model else "-")[0]
