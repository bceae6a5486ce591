"""Resolves the chosen model and its fallbacks, any of which may be a `[llm.NAME]` profile."""

from codeact.config.keys import normalised
from codeact.config.schema import ModelSettings, Settings

# A key must never travel to another provider or endpoint than the one it was set for.
_OF_THE_ENDPOINT = ("api_key", "api_version", "extra_headers", "extra_body")
_OF_THE_PROVIDER = (
    *_OF_THE_ENDPOINT,
    *("base_url", "input_cost_per_token", "output_cost_per_token", "max_input_tokens", "supports_vision"),
    *("cache_read_cost_per_token", "cache_write_cost_per_token"),
)
_FAMILIES = {"claude": "anthropic"} | dict.fromkeys(("gpt", "o1", "o3", "o4"), "openai")


def chosen_models(settings: Settings, name: str | None = None) -> list[ModelSettings]:
    """The model or profile of this name, else the main one, and then its fallbacks."""
    base, name = settings.llm, name or settings.agent.llm_config
    main = _named(name, settings, base.model) if name else base
    return [main, *(_named(each, settings, base.model or main.model) for each in main.fallbacks)]


def provider_of(model: str) -> str:
    """For a bare name such as `gpt-4o`, its family tells."""
    start = model.partition("/" if "/" in model else "-")[0]
    return _FAMILIES.get(start, start)


def _named(name: str, settings: Settings, base_model: str | None) -> ModelSettings:
    """`base_model` is the one that the keys of `[llm]` were meant for."""
    base, own = settings.llm, settings.profiles.get(normalised(name)) or ModelSettings(model=name)
    foreign: tuple[str, ...] = ()
    if own.model and base_model and provider_of(own.model) != provider_of(base_model):
        foreign = _OF_THE_PROVIDER
    elif own.base_url not in (None, base.base_url):
        foreign = _OF_THE_ENDPOINT
    inherited = {key: getattr(base, key) for key in base.model_fields_set.difference(foreign)}
    return ModelSettings(**inherited | {key: getattr(own, key) for key in own.model_fields_set})
