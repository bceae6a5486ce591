"""What a request used, and what that cost."""

from collections.abc import Mapping
from typing import Any

from codeact.config.schema import ModelSettings
from codeact.events import Usage
from codeact.llm.litellm_setup import load_litellm


def usage_of(reported: Any) -> Usage:
    """Return the counts of one of litellm's `Usage` objects."""
    details = reported.prompt_tokens_details
    written = getattr(reported, "cache_creation_input_tokens", None) or getattr(details, "cache_write_tokens", None)
    return Usage(
        input_tokens=reported.prompt_tokens,
        output_tokens=reported.completion_tokens,
        cache_read_tokens=getattr(details, "cached_tokens", None) or 0,
        cache_write_tokens=written or 0,
    )


def token_prices(settings: ModelSettings, facts: Mapping[str, Any]) -> tuple[float, float] | None:
    """Return the prices of a token of input and one of output: the user's, else those in litellm's table."""
    per_input = _or_default(settings.input_cost_per_token, facts.get("input_cost_per_token") or 0.0)
    per_output = _or_default(settings.output_cost_per_token, facts.get("output_cost_per_token") or 0.0)
    return (per_input, per_output) if per_input or per_output else None


def at_own_prices(usage: Usage, settings: ModelSettings, facts: Mapping[str, Any]) -> float | None:
    """Return the cost by the user's prices, if there are any. litellm's table fills in those that are not set."""
    if settings.input_cost_per_token is None and settings.output_cost_per_token is None:
        return None
    listed_input = facts.get("input_cost_per_token") or 0.0
    per_input, per_output = token_prices(settings, facts) or (0.0, 0.0)

    def in_proportion(key: str) -> float:
        return per_input * (facts[key] / listed_input if listed_input and facts.get(key) else 1.0)

    per_read = _or_default(settings.cache_read_cost_per_token, in_proportion("cache_read_input_token_cost"))
    per_write = _or_default(settings.cache_write_cost_per_token, in_proportion("cache_creation_input_token_cost"))
    plain_tokens = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    cached = usage.cache_read_tokens * per_read + usage.cache_write_tokens * per_write
    return plain_tokens * per_input + cached + usage.output_tokens * per_output


def at_listed_prices(reported: Any, model: str, facts: Mapping[str, Any]) -> float | None:
    """Return the cost by litellm's table, which gives 0 for a price that it does not know."""
    if not facts.get("input_cost_per_token"):
        return None
    return float(sum(load_litellm().cost_per_token(model=model, usage_object=reported)))


def _or_default(chosen: float | None, default: float) -> float:
    return default if chosen is None else chosen
