"""The names that every cell starts with."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

from codeact_worker.client import stubs
from codeact_worker.kernel import documents, files


def preloaded_names() -> dict[str, Any]:
    viewer = files.Viewer()
    helpers: list[Callable[..., None]] = [
        viewer.open_file,
        viewer.goto_line,
        viewer.scroll_down,
        viewer.scroll_up,
        viewer.search_file,
        files.search_dir,
        files.find_file,
        files.file_editor,
        documents.parse_pdf,
        documents.parse_docx,
        documents.parse_pptx,
        documents.parse_latex,
    ]
    # IPython's own `exit` would end the kernel, and the variables with it.
    return {helper.__name__: helper for helper in helpers} | {"exit": sys.exit, "quit": sys.exit} | _tools()


def _tools() -> dict[str, Any]:
    """Return the user's tools by name. One that would shadow a builtin is left out, and must be imported."""
    module = importlib.import_module("codeact_tools")
    names = {name: getattr(module, name) for name in module.__all__ if not hasattr(builtins, name)}
    return {module.__name__: module, **names}


def _is_function_of_a_cell(value: Any) -> bool:
    return isinstance(value, FunctionType) and value.__module__ == "__main__"


class ToolsFollower:
    """Keeps the tools among the shell's variables up to date, and notices when a cell's own function hides one."""

    def __init__(self) -> None:
        spec = importlib.util.find_spec("codeact_tools")
        self._path = Path(spec.origin if spec and spec.origin else "")
        self._source = self._read()
        self._names = _tools()
        self._hidden: set[str] = set()

    def follow(self, shell: Any) -> None:
        """Import the tools again if an MCP server has changed them. A name that a cell has rebound keeps its value."""
        source = self._read()
        if source is None or source == self._source:
            return
        self._source = source
        shell.drop_by_id(self._names)
        sys.modules.pop("codeact_tools", None)
        stubs.forget_tools()
        importlib.invalidate_caches()
        self._names = _tools()
        shell.push({name: each for name, each in self._names.items() if name not in shell.user_ns}, interactive=False)

    def warn_of_hidden(self, shell: Any) -> None:
        """Name the tools that the last cell defined anew. A model that takes one for a stub gets made-up results."""
        hidden = {name for name in self._names if _is_function_of_a_cell(shell.user_ns.get(name))}
        names = ", ".join(sorted(hidden - self._hidden))
        self._hidden = hidden
        if names:
            print(
                f"[Your own definition now hides the user's real {names}. "
                f"To call the real code, first run `from codeact_tools import {names}`]"
            )

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except OSError:  # A command may have deleted it.
            return None
