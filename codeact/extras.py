"""Imports the parts that not every run needs."""

import importlib
import importlib.util
import sys
from typing import Any

from codeact.errors import ConfigError
from codeact.paths import bundled


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigError(f"The package {error.name} is not installed. {comes_with(extra)}") from None


def comes_with(extra: str) -> str:
    """Return sentences that say which extra has a missing package, and how to add that to this installation."""
    from codeact.installation import how_to_add_extra  # Its own imports would delay the terminal's prompt.

    return f"It comes with codeact's `{extra}` extra. {how_to_add_extra(extra)}"


def has_local_extra() -> bool:
    """Tell whether the embedded model can run, without importing its libraries."""
    return all(map(importlib.util.find_spec, ("torch", "transformers")))


def import_evaluation(module: str) -> Any:
    """Import a module of the benchmarks, always under the package name `codeact_evaluation`.

    That is the package's name in the wheel. In a checkout it is `evaluation`, a name that other projects use too.
    """
    name = "codeact_evaluation"
    source = bundled("evaluation") / "__init__.py"
    if name not in sys.modules and source.exists() and (spec := importlib.util.spec_from_file_location(name, source)):
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{name}.{module}")
