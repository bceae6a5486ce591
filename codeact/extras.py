"""Imports what only one of the package's extras installs."""

import importlib
from typing import Any

from codeact.errors import ConfigError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        advice = f"It comes with codeact's `{extra}` extra: run `pip install '.[{extra}]'` in a checkout."
        raise ConfigError(f"The package {error.name} is not installed. {advice}") from None
