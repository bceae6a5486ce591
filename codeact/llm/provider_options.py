"""The name and the arguments that make a provider use a model's real abilities, where its defaults do not."""

import os
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from codeact.config.schema import ModelSettings

# Ollama allocates memory for the whole window as it loads a model, so only the user's setting asks for a larger one.
_OLLAMA_MAX_WINDOW = 65_536
_OLLAMA_UNKNOWN_WINDOW = 32_768
_OLLAMA_PORT = 11434
_LOOPBACK = ("localhost", "127.", "::1", "0.0.0.0")


def listed_name(name: str) -> str:
    """Return the name under which litellm's table has the model."""
    return name.replace("/responses/", "/", 1)


def prefers_responses(name: str, facts: Mapping[str, Any]) -> bool:
    """Tell whether this is one of OpenAI's reasoning models, which keep their reasoning only in the Responses API."""
    is_openai_chat = facts.get("litellm_provider") == "openai" and "/responses/" not in name
    return is_openai_chat and bool(facts.get("supports_reasoning")) and "search" not in name


def requested_name(name: str, uses_responses: bool) -> str:
    """Return the name to give litellm. Its `ollama/` has no tool calls, and its `ollama_chat/` has."""
    if uses_responses:
        return f"openai/responses/{name.removeprefix('openai/')}"
    return f"ollama_chat/{name.removeprefix('ollama/')}" if name.startswith("ollama/") else name


def is_ollama(name: str) -> bool:
    return name.startswith(("ollama/", "ollama_chat/"))


def ollama_window(facts: Mapping[str, Any]) -> int:
    """Return the window to ask Ollama for. By default it takes 4,096 tokens, and silently cuts a longer prompt."""
    return min(facts.get("max_input_tokens") or _OLLAMA_UNKNOWN_WINDOW, _OLLAMA_MAX_WINDOW)


def provider_options(name: str, settings: ModelSettings, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that the model of this requested name needs."""
    if is_ollama(name):
        return {"num_ctx": settings.max_input_tokens or facts["max_input_tokens"]}
    if name.startswith("openai/responses/") and facts.get("supports_reasoning"):
        return {"store": False, "include": ["reasoning.encrypted_content"]}
    longest_reply = facts.get("max_output_tokens") or 0
    if str(facts.get("litellm_provider")).startswith("bedrock") and 0 < longest_reply < facts["max_input_tokens"]:
        return {"max_tokens": longest_reply}  # Bedrock's own default is 4,096.
    return {}


def warning_about(name: str, base_url: str | None) -> str | None:
    """Return a warning if this model and URL would fail without any error, and otherwise None."""
    if name.startswith("openai/") and f":{_OLLAMA_PORT}" in urlsplit(base_url or "").netloc:
        return (
            "This looks like Ollama, whose OpenAI API cannot be told the window, and cuts a long prompt without a "
            f"word. Use the model ollama_chat/{name.removeprefix('openai/')}, and llm.base_url without /v1."
        )
    return None


def proxy_variable(name: str, base_url: str | None) -> str:
    """Return the variable that sends the requests for a model on this machine to a proxy, or nothing."""
    url = urlsplit(base_url or ("http://localhost" if is_ollama(name) else ""))
    host = url.hostname or ""
    if not host.startswith(_LOOPBACK) or urllib.request.proxy_bypass(host):
        return ""
    names = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    return next(filter(os.environ.get, names), "")
