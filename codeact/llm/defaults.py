"""Which model to use when none is set."""

import importlib.util
import os
from pathlib import Path

from codeact.config.schema import ModelSettings
from codeact.errors import ConfigError
from codeact.llm.providers import FIRST_TRY_MODEL, MODEL_FOR_KEY

LOCAL_PREFIX = "local/"
INSTALL_LOCAL = (
    "Install it with `pip install '.[local]'` in a checkout, or set a provider's key, such as ANTHROPIC_API_KEY."
)


def choose_model(settings: ModelSettings, workspace: Path = Path()) -> tuple[str, str | None]:
    """Return the model's name and, if the user did not choose it, a notice that says why it is used."""
    if settings.model:
        return settings.model, None
    if settings.base_url or settings.api_key:
        raise ConfigError("A key or an endpoint is set, but no model. Set LLM_MODEL, or pass --model provider/name.")
    for variable, model in MODEL_FOR_KEY.items():
        if os.environ.get(variable):
            return model, f"No model is set. Using {model}, since {variable} is set."
    return FIRST_TRY_MODEL, (
        f"No model or key is set, so {FIRST_TRY_MODEL.removeprefix(LOCAL_PREFIX)} will run on this machine. "
        "On first use 3.4 GB are downloaded from huggingface.co. It is slow, and only fit for a first try: "
        "for real work set a provider's key, such as ANTHROPIC_API_KEY, or pass --model." + env_file_hint(workspace)
    )


def env_file_hint(workspace: Path) -> str:
    """Return a sentence for a user whose key may be in a `.env` file. That is never read: a clone could bring it."""
    if not os.path.isfile(workspace / ".env"):
        return ""
    return " codeact does not read the .env file here. If your key is in it, export that variable in your shell."


def lacks_local_extra(model: str) -> bool:
    return model.startswith(LOCAL_PREFIX) and not all(map(importlib.util.find_spec, ("torch", "transformers")))
