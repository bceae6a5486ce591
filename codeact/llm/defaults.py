"""Which model to use when none is set."""

import os
from pathlib import Path

from codeact.config.schema import ModelSettings
from codeact.errors import ConfigError
from codeact.extras import comes_with, has_local_extra
from codeact.llm.providers import FIRST_TRY_DOWNLOAD, FIRST_TRY_MODEL, HOW_TO_SET_A_MODEL, MODEL_FOR_KEY

LOCAL_PREFIX = "local/"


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
        f"{_no_model_is_set(workspace)}\n"
        f"Until then the embedded model, {FIRST_TRY_MODEL.removeprefix(LOCAL_PREFIX)}, runs on this machine. "
        f"On first use {FIRST_TRY_DOWNLOAD} are downloaded from huggingface.co. "
        "It is slow, and only fit for a first try."
    )


def missing_local_extra(model: str, is_chosen: bool, workspace: Path) -> ConfigError:
    """Return the error for an embedded model that cannot run. A user who chose none reads of the providers first."""
    if is_chosen:
        return ConfigError(f"The model {model} needs PyTorch with transformers. {comes_with('local')}")
    return ConfigError(
        f"{_no_model_is_set(workspace)}\n"
        "There is also an embedded model, which is slow, takes several GB, and is only fit for a first try. "
        f"{comes_with('local')}"
    )


def _no_model_is_set(workspace: Path) -> str:
    return f"No model or key is set. {HOW_TO_SET_A_MODEL}{env_file_hint(workspace)}"


def env_file_hint(workspace: Path) -> str:
    """Return a sentence for a user whose key may be in a `.env` file. That is never read: a clone could bring it."""
    if not os.path.isfile(workspace / ".env"):
        return ""
    return " codeact does not read the .env file here. If your key is in it, export that variable in your shell."


def lacks_local_extra(model: str) -> bool:
    return model.startswith(LOCAL_PREFIX) and not has_local_extra()
