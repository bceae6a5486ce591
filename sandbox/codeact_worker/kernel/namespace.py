"""The names that every cell starts with."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from codeact_worker import bridge
from codeact_worker.kernel import FUNCTIONS_FILE, documents, files


def preloaded_names(scratch: str) -> dict[str, Any]:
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
    with open(os.path.join(scratch, FUNCTIONS_FILE), encoding="utf-8") as file:
        helpers += [_host_tool(**function) for function in json.load(file)]
    # IPython's own `exit` would end the kernel, and the variables with it.
    return {helper.__name__: helper for helper in helpers} | {"exit": sys.exit, "quit": sys.exit}


def _host_tool(name: str, description: str, parameters: dict[str, bool]) -> Callable[..., None]:
    """`parameters` says of each whether it is required."""
    signature = Signature(
        [
            Parameter(key, Parameter.POSITIONAL_OR_KEYWORD, default=Parameter.empty if required else None)
            for key, required in parameters.items()
        ]
    )

    def function(*args: Any, **kwargs: Any) -> None:
        print(bridge.call("tool", name=name, arguments=signature.bind(*args, **kwargs).arguments))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = description
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
