"""Finds the models that a user may mean by a part of a name, such as `sonnet`."""

import os

from codeact.llm.litellm_setup import load_litellm
from codeact.llm.providers import MODEL_FOR_KEY

_CHAT_MODES = ("chat", "responses")
_FAR = 1000


def models_named_like(text: str, current: str) -> list[str]:
    """Return the chat models that litellm lists whose names have every word of the text. This blocks.

    Those of the current model's provider come first, then those of providers whose keys are set. Within one
    provider, the shortest name that begins with the text does.
    """
    words = text.lower().split()
    names = set()
    for name, facts in load_litellm().model_cost.items():
        provider = facts.get("litellm_provider", "").partition("-")[0].removesuffix("_converse")
        full_name = name if name.startswith(f"{provider}/") else f"{provider}/{name}"
        if facts.get("mode") in _CHAT_MODES and all(word in full_name.lower() for word in words):
            names.add(full_name)
    suggested = {_provider_of(model): key for key, model in MODEL_FOR_KEY.items()}

    def rank(name: str) -> tuple[int, ...]:
        provider = _provider_of(name)
        own_name = name.rpartition("/")[2]
        untyped = len(own_name) - len(text) if own_name.startswith(text) else _FAR
        has_key = bool(os.environ.get(suggested.get(provider, "")))
        return provider != _provider_of(current), not has_key, provider not in suggested, name.count("/") > 1, untyped

    return sorted(sorted(names, reverse=True), key=rank)  # A later version mostly sorts after an earlier one.


def _provider_of(name: str) -> str:
    return name.partition("/")[0]
