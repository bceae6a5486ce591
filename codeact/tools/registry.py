"""`registry`: tools by name, for managers and their files."""

import difflib
import importlib
import importlib.metadata
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from codeact.errors import ConfigError
from codeact.tools.modules import IMPORT_LOCK, files_of, import_source

T = TypeVar("T")
_BUNDLED = ("codeact.builtin.registered", "codeact.builtin.web_search", "codeact.builtin.tavily_search")
_ONLY_IN_OMAGENT = ("FaceRecognition", "ObjectDetection", "Rewinder")


class Registry:
    """Holds the bundled tools, those of the entry point group `codeact.tools`, and those that you register."""

    def __init__(self) -> None:
        self._tools: dict[str, Any] = {}
        self._is_loaded = False
        self._files: frozenset[Path] = frozenset()
        """The files that `import_module` loaded. The registry serves every agent, so no sandbox may change them."""

    def register_tool(self, name: str | None = None) -> Callable[[T], T]:
        """Return a decorator for a `BaseTool` class or a function. A later tool replaces one of the same name."""
        if name is not None and not isinstance(name, str):
            raise ConfigError("Write @registry.register_tool() with its brackets.")
        self._ensure_loaded()

        def register(thing: T) -> T:
            self._tools[name or _own_name(thing)] = thing
            return thing

        return register

    def get_tool(self, name: str) -> Any:
        """Return the class or function that was registered under this name."""
        if name not in self.names():
            if name in _ONLY_IN_OMAGENT:
                raise ConfigError(
                    f"{name} is one of OmAgent's video tools, which codeact does not have. "
                    "Remove it from the list, or define it yourself with @registry.register_tool()."
                )
            close = difflib.get_close_matches(name, self._tools, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(self._tools)}."
            raise ConfigError(f"No tool is registered as {name!r}. {advice}")
        return self._tools[name]

    def names(self) -> list[str]:
        self._ensure_loaded()
        return list(self._tools)

    def import_module(self, path: str | os.PathLike[str]) -> None:
        """Import a file, a module, or every Python file under a folder, so that its tools register themselves."""
        sources = sorted(Path(path).rglob("[!.]*.py")) if os.path.isdir(path) else [path]
        with IMPORT_LOCK:
            for source in sources:
                self._files |= files_of(import_source(source))

    def _ensure_loaded(self) -> None:
        with IMPORT_LOCK:
            if not self._is_loaded:
                self._is_loaded = True  # Loading them registers tools, which comes back here.
                self._load_bundled_and_installed()

    def _load_bundled_and_installed(self) -> None:
        for module in _BUNDLED:
            importlib.import_module(module)
        for entry in importlib.metadata.entry_points(group="codeact.tools"):
            try:
                loaded = entry.load()
            except Exception as error:  # One broken package must not take the other tools with it.
                logging.getLogger("codeact").warning("The tool %s could not be loaded: %r", entry.value, error)
            else:
                if entry.attr:
                    self._tools[entry.name] = loaded


def _own_name(thing: Any) -> str:
    field = getattr(thing, "model_fields", {}).get("name")
    return str((field and field.default) or thing.__name__)


registry = Registry()
