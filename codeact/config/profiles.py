"""Resolves the chosen model and its fallbacks, any of which may be a `[llm.NAME]` profile."""

from codeact.config.keys import normalised
from codeact.config.schema import ModelSettings, Settings

# A key must never travel to another provider or endpoint than the one it was set for.
_ENDPOINT_SETTINGS = ("api_key", "api_version", "extra_headers", "extra_body")
_PROVIDER_SETTINGS = (
    *_ENDPOINT_SETTINGS,
    "base_url",
    "input_cost_per_token",
    "output_cost_per_token",
    "max_input_tokens",
    "supports_vision",
    "cache_read_cost_per_token",
    "cache_write_cost_per_token",
)
_FAMILIES = {"claude": "anthropic"} | dict.fromkeys(("gpt", "o1", "o3", "o4"), "openai")


def chosen_models(settings: Settings, name: str | None = None) -> list[ModelSettings]:
    """Return the model or profile of this name, or else the main one, followed by its fallbacks."""
    base = settings.llm
    name = name or settings.agent.llm_config
    main = _named(name, settings, base.model) if name else base
    return [main, *(_named(each, settings, base.model or main.model) for each in main.fallbacks)]


def provider_of(model: str) -> str:
    """Return the model's provider. For a bare name such as `gpt-4o`, infer it from the model's family."""
    start = model.partition("/" if "/" in model else "-")[0]
    return _FAMILIES.get(start, start)


def _named(name: str, settings: Settings, base_model: str | None) -> ModelSettings:
    """Return the settings of a profile or a model, with what it inherits from `[llm]`.

    `base_model` is the model that the keys of `[llm]` were meant for.
    """
    base = settings.llm
    own = settings.profiles.get(normalised(name)) or ModelSettings(model=name)
    not_inherited: tuple[str, ...] = ()
    if own.model and base_model and provider_of(own.model) != provider_of(base_model):
        not_inherited = _PROVIDER_SETTINGS
    elif own.base_url not in (None, base.base_url):
        not_inherited = _ENDPOINT_SETTINGS
    inherited = {key: getattr(base, key) for key in base.model_fields_set.difference(not_inherited)}
    return ModelSettings(**inherited | {key: getattr(own, key) for key in own.model_fields_set})
