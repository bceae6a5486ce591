"""Imports litellm, which takes seconds, on demand and without its side effects."""

import functools
import logging
import os
import warnings
from typing import Any

_BEFORE_IMPORT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # Or it downloads tables.
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # Or it loads any .env file above its own folder.
}


@functools.cache
def load_litellm() -> Any:
    for name, value in _BEFORE_IMPORT.items():
        os.environ.setdefault(name, value)
    # Pydantic says this of litellm's own types, in the middle of a run.
    warnings.filterwarnings("ignore", ".* using the `ReadOnly` qualifier", UserWarning)
    import litellm

    litellm.suppress_debug_info = True
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # We report its errors ourselves.
    return litellm
