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
        advice = f"It comes with codeact's `{extra}` extra: run `pip install '.[{extra}]'` in a checkout."
        raise ConfigError(f"The package {error.name} is not installed. {advice}") from None


def import_evaluation(module: str) -> Any:
    """Import a module of the benchmarks, always under the package name `codeact_evaluation`.

    That is the package's name in the wheel. In a checkout it is `evaluation`, a name that other projects use too.
    """
    name = "codeact_evaluation"
    source = bundled("evaluation") / "__init__.py"
    if name not in sys.modules and source.exists() and (spec := importlib.util.spec_from_file_location(name, source)):
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{name}.{module}")
