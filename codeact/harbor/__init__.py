"""codeact as an agent of the Harbor framework: `harbor run --agent codeact.harbor:CodeAct`.

Only `agent` and `options` import Harbor. `control`, `driver` and `launcher` run in the task's container.
"""

import importlib
import sys

from codeact.errors import ConfigError
from codeact.extras import import_extra


def __getattr__(name: str) -> object:
    if name != "CodeAct":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if sys.version_info < (3, 12):
        raise ConfigError("Harbor needs Python 3.12 or later. Install codeact's `harbor` extra with such a Python.")
    for module in ("harbor", "uv"):
        import_extra(module, "harbor")
    return importlib.import_module("codeact.harbor.agent").CodeAct
