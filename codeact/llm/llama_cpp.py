"""Asks a llama.cpp server what its model can do.

The server silently drops `tools` if the model's template has none, and asking it is the only way to find out.
"""

import json
import urllib.request
from typing import Any

NAME = "llama.cpp"
"""The value of the `Server` header that llama.cpp sends."""


def ask_for_facts(base_url: str, key: str | None) -> dict[str, Any]:
    """Return what the server says of its model, under the names that litellm's table has for those facts."""
    url = f"{base_url.rstrip('/').removesuffix('/v1')}/props"
    try:
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"})
        with urllib.request.urlopen(request, timeout=5) as response:
            properties = json.load(response)
        return {
            "max_input_tokens": int(properties["default_generation_settings"]["n_ctx"]),
            "supports_function_calling": properties.get("chat_template_caps", {}).get("supports_tools"),
            "supports_vision": properties.get("modalities", {}).get("vision"),
        }
    except (OSError, ValueError, LookupError, TypeError):
        return {}
