"""The names that every cell starts with."""

from __future__ import annotations

import builtins
import importlib
import sys
from collections.abc import Callable
from typing import Any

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
