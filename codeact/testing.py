"""For your own tests: `Agent(model=ScriptedModel(call("execute_bash", command="ls"), "Done."))`."""

import contextlib
from collections.abc import Iterator

from codeact.config.loader import load
from codeact.llm.scripted import ScriptedModel, call
from codeact.tools.scope import Scope

__all__ = ["ScriptedModel", "call", "using"]


@contextlib.contextmanager
def using(model: ScriptedModel) -> Iterator[ScriptedModel]:
    """Inside the block, planned apps and tool managers ask this model, whichever they name."""
    with Scope.alone(load([], None).settings, model).entered():
        yield model
