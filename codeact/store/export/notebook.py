"""A notebook that repeats the calls. It does so in a sandbox, since they are a model's code."""

import json
from typing import Any

from codeact.actions import Answer, Thought
from codeact.builtin.catalog import action_of
from codeact.store.export import markdown
from codeact.store.export.transcript import Action, Remark, Transcript
from codeact.tool_names import CELL, SHELL

_SETUP = f"""\
# The cells below run in a sandbox on this folder. Start from the files that the agent started from.
from IPython.display import Image, display

from codeact import Sandbox

box = Sandbox(".")


def replay(tool, /, **arguments):
    result = box.call(tool, **arguments)
    print(result.text)
    for image in result.images:
        display(Image(image.read_bytes()))


def sandbox(language, cell):
    if language == "bash":
        replay("{SHELL}", command=cell)
    else:
        replay("{CELL}", code=cell)


get_ipython().register_magic_function(sandbox, "cell")"""


def write(transcript: Transcript) -> str:
    cells = [_text(markdown.heading(transcript)), _code(_SETUP, [])]
    for entry in transcript.entries:
        if isinstance(entry, Remark):
            cells.append(_text(markdown.said(entry.speaker, entry.text)))
            continue
        if entry.reply.text.strip():
            cells.append(_text(markdown.said("Agent", entry.reply.text)))
        cells += (_cell(action) for action in entry.actions if not isinstance(action_of(action.call), Answer))
    cells.append(_code("box.close()", []))
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        "cells": [{"id": f"cell-{number}", "metadata": {}, **cell} for number, cell in enumerate(cells)],
    }
    return json.dumps(notebook, indent=1) + "\n"


def _cell(action: Action) -> dict[str, Any]:
    arguments = action.call.arguments
    language, source = action.source
    if not action.has_run or isinstance(arguments, str) or isinstance(action_of(action.call), Thought):
        return _text("\n\n".join(markdown.described(action)))
    outputs: list[dict[str, Any]] = [{"output_type": "stream", "name": "stdout", "text": f"{action.outcome}\n"}]
    outputs += ({"output_type": "display_data", "metadata": {}, "data": {kind: data}} for kind, data in action.images())
    if language in ("bash", "python") and len(arguments) == 1:
        return _code(f"%%sandbox {language}\n{source}", outputs)
    return _code(f"replay({action.call.name!r}, **{arguments!r})", outputs)


def _text(source: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "source": source}


def _code(source: str, outputs: list[dict[str, Any]]) -> dict[str, Any]:
    return {"cell_type": "code", "source": source, "execution_count": None, "outputs": outputs}
