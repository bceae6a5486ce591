"""Imports litellm, which takes seconds, on demand and without its side effects."""

import datetime
import functools
import logging
import os
import uuid
import warnings
from typing import Any

_BEFORE_IMPORT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # Without this it downloads tables.
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # Without this it loads any .env file above its own folder.
}


@functools.cache
def load_litellm() -> Any:
    for name, value in _BEFORE_IMPORT.items():
        os.environ.setdefault(name, value)
    # Pydantic gives these warnings about litellm's own types, in the middle of a run.
    warnings.filterwarnings("ignore", ".* using the `ReadOnly` qualifier", UserWarning)
    warnings.filterwarnings("ignore", "Pydantic serializer warnings(?s:.*)field_name='arguments'", UserWarning)
    import litellm

    litellm.suppress_debug_info = True
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # We report its errors ourselves.
    return litellm


def lean_logging(model: str, messages: list[Any]) -> Any:
    """Return a litellm logging object for one request that computes no cost.

    litellm would compute the cost four times, which takes a third of a step's time. Return None if the user's program
    has given litellm callbacks, since those need the real object.
    """
    litellm = load_litellm()
    if litellm.callbacks or litellm.success_callback or litellm._async_success_callback or litellm.failure_callback:
        return None
    log = litellm.Logging(model, messages, True, "acompletion", datetime.datetime.now(), str(uuid.uuid4()), "")
    log.response_cost_calculator = lambda *_, **__: 0.0
    log.is_usage_explicitly_free = lambda *_: False
    return log


def fields_of_responses() -> set[str]:
    """Return the fields that litellm passes on to the Responses API. It drops any other."""
    return set(load_litellm().types.llms.openai.ResponsesAPIOptionalRequestParams.__annotations__)


def is_exhausted(stream: Any) -> bool:
    """Tell whether all that a stream has left to do is to assemble the reply once more, for its log."""
    return bool(stream.sent_last_chunk and stream.sent_stream_usage)
