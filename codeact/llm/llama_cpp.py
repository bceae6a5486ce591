"""llama.cpp's server silently drops `tools` if the model's template has none. Only asking it tells."""

import json
import urllib.request
from typing import Any

NAME = "llama.cpp"
"""Its `Server` header."""


def ask_for_facts(base_url: str, key: str | None) -> dict[str, Any]:
    """Under the names that litellm's table has for them."""
    url = f"{base_url.rstrip('/').removesuffix('/v1')}/props"
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"}), timeout=5
        ) as response:
            properties = json.load(response)
        return {
            "max_input_tokens": int(properties["default_generation_settings"]["n_ctx"]),
            "supports_function_calling": properties.get("chat_template_caps", {}).get("supports_tools"),
            "supports_vision": properties.get("modalities", {}).get("vision"),
        }
    except (OSError, ValueError, LookupError, TypeError):
        return {}
