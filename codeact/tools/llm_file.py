"""Turns a manager's `llm`, which may be the content of one of OmAgent's LLM files, into a model's arguments."""

import logging
from collections.abc import Mapping
from typing import Any

from codeact.errors import ConfigError

_OPENAI = "OpenaiGPTLLM"
_AZURE = "AzureGPTLLM"
_LOCAL = "Qwen2LLM"
_UNUSABLE = ("OpenaiTextEmbeddingV3", "Qwen2_VL")

# These keys describe a request that codeact writes itself. Each is listed with the value that agrees with ours.
_FIXED: dict[str, object] = {
    "device": None,
    "n": 1,
    "response_format": "text",
    "stream": True,
    "stream_options": {"include_usage": True},
    "tool_choice": "auto",
    "tools": None,
    "use_default_sys_prompt": False,
}


def model_arguments(llm: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of `[llm]` and litellm's arguments that the mapping stands for. Log what has no effect."""
    arguments = {key: value for key, value in llm.items() if value is not None}
    kind = arguments.pop("name", None)
    if kind in _UNUSABLE:
        raise ConfigError(f"OmAgent's {kind} cannot pick tools here. Give the manager's llm a chat model instead.")
    if kind not in (_OPENAI, _AZURE, _LOCAL):
        _log_ignored({"name": kind} if kind else {})
        return arguments
    if "vision" in arguments:
        arguments["supports_vision"] = arguments.pop("vision")
    fixed = {key: arguments.pop(key) for key in _FIXED if key in arguments}
    _log_ignored({key: value for key, value in fixed.items() if value != _FIXED[key]})
    if kind == _LOCAL:
        arguments["model"] = _prefixed("local/", arguments.pop("model_name", "Qwen/Qwen2.5-1.5B-Instruct"))
    elif "endpoint" in arguments and "model" not in arguments:
        # The class says which API the endpoint speaks, whatever litellm would guess from the model's name.
        arguments["model"] = _prefixed("azure/" if kind == _AZURE else "openai/", arguments.pop("model_id", "gpt-4o"))
    return arguments


def _prefixed(provider: str, model: object) -> str:
    return provider + str(model).removeprefix(provider)


def _log_ignored(ignored: Mapping[str, Any]) -> None:
    if ignored:
        keys = ", ".join(f"{key}: {value}" for key, value in ignored.items())
        logging.getLogger("codeact").warning("These keys of the manager's llm have no effect here: %s.", keys)
