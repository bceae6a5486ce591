"""Requests to the search providers that need a key."""

import os
from typing import Any

from codeact.config.schema import SearchSettings
from codeact.errors import ToolError

_KEY_VARIABLES = {"tavily": "TAVILY_API_KEY", "you": "YDC_API_KEY"}
_SECONDS = 30


def with_own_settings(shared: SearchSettings, own: dict[str, Any]) -> SearchSettings:
    """Return a tool's own settings, completed from `[search]` if that names the same provider."""
    given = {key: value for key, value in own.items() if value}
    is_same_provider = given.get("provider", shared.provider) == shared.provider
    return SearchSettings(**(dict(shared) if is_same_provider else {}) | given)


def ask_provider(settings: SearchSettings, request: dict[str, Any]) -> dict[str, Any]:
    """Send one search to Tavily or You.com, and return its reply. Any failure raises `ToolError`."""
    import httpx

    provider = settings.provider
    variable = _KEY_VARIABLES[provider]
    key = settings.api_key.get_secret_value() if settings.api_key else os.environ.get(variable)
    if not key:
        raise ToolError(f"The search provider {provider} has no key. Set search.api_key or {variable}.")
    try:
        if provider == "tavily":
            url = (settings.base_url or "https://api.tavily.com").rstrip("/") + "/search"
            response = httpx.post(url, json=request, headers={"Authorization": f"Bearer {key}"}, timeout=_SECONDS)
        else:
            url = (settings.base_url or "https://ydc-index.io").rstrip("/") + "/v1/search"
            response = httpx.get(url, params=request, headers={"X-API-Key": key}, timeout=_SECONDS)
        if response.status_code in (401, 403):
            raise ToolError(f"{provider} refused the key. Check search.api_key or {variable}.")
        reply = response.raise_for_status().json()
    except ToolError:
        raise
    except (httpx.HTTPError, ValueError) as error:
        cause = str(error).partition("\n")[0] or repr(error)
        raise ToolError(f"The search at {provider} failed: {cause}") from None
    if not isinstance(reply, dict) or "results" not in reply:
        raise ToolError(f"The search at {provider} failed: the reply has no `results`. It began: {response.text[:200]}")
    return reply
