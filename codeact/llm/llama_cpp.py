"""Asks a llama.cpp server what its model can do.

The server silently drops `tools` if the model's template has none. If the template lists tools but has no place for
calls, the server leaves each call in the reply's text. Asking it is the only way to find out beforehand.
"""

import http.client
import json
import urllib.request
from typing import Any

NAME = "llama.cpp"
"""The value of the `Server` header that llama.cpp sends."""


def ask_for_facts(base_url: str, key: str | None) -> dict[str, Any]:
    """Return what the server says of its model, or nothing if it is another kind of server.

    The facts that litellm's table has too are given under its names.
    """
    url = f"{base_url.rstrip('/').removesuffix('/v1')}/props"
    try:
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"})
        with urllib.request.urlopen(request, timeout=5) as response:
            if response.headers["Server"] != NAME:
                return {}
            properties = json.load(response)
        template = properties.get("chat_template_caps", {})
        return {
            "max_input_tokens": int(properties["default_generation_settings"]["n_ctx"]),
            "supports_function_calling": template.get("supports_tools"),
            "reads_calls": template.get("supports_tool_calls"),
            "supports_vision": properties.get("modalities", {}).get("vision"),
        }
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError):
        return {}
