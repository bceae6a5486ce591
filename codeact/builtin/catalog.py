"""The list of built-in tools. A new one needs only its file and its line here."""

import importlib
import json

from codeact.actions import Action, Answer, Code, FileAccess, Patch, Thought
from codeact.builtin.definition import Builtin
from codeact.events import Call
from codeact.tools.arguments import own_name

_SUMMARY_CHARS = 300
# The model is told of them in this order, which providers' caches depend on.
_MODULES = (
    "execute_bash",
    "execute_ipython_cell",
    "str_replace_editor",
    "edit_file",
    "apply_patch",
    "browser",
    "web_read",
    "think",
    "finish",
    "read_skill",
    "search_history",
    "delegate",
    "ask_model",
)
BUILTINS: tuple[Builtin, ...] = tuple(importlib.import_module(f"{__package__}.{name}").TOOL for name in _MODULES)
_BY_NAME = {name: builtin for builtin in BUILTINS for name in (builtin.name, *builtin.aliases)}


def action_of(call: Call) -> Action | None:
    """Return what a call does, if it is of a built-in tool that says so."""
    builtin = _BY_NAME.get(call.name)
    if builtin is None or not isinstance(call.arguments, dict):
        return None
    given = call.arguments
    return builtin.action({own_name(name, builtin.argument_aliases, given): value for name, value in given.items()})


def summary_of(call: Call) -> str:
    """Return what a call does, in one line for a person."""
    match action := action_of(call):
        case Code():
            text = action.in_words or f"{action.prompt}{action.text}"
        case FileAccess():
            text = action.in_words
        case Patch():
            text = "Apply a patch"
        case Thought():
            text = f"Think: {action.text}"
        case Answer():
            text = f"Finish: {action.text}"
        case None:
            text = signature_of(call)
    line = " ".join(text[: 2 * _SUMMARY_CHARS].split())
    return line if len(line) <= _SUMMARY_CHARS else f"{line[:_SUMMARY_CHARS]}..."


def signature_of(call: Call) -> str:
    arguments = call.arguments.items() if isinstance(call.arguments, dict) else [("arguments", call.arguments)]
    return f"{call.name}({', '.join(f'{name}={json.dumps(value, ensure_ascii=False)}' for name, value in arguments)})"


def all_except(*wanted: str) -> tuple[str, ...]:
    """Return the names of the other built-in tools, for `agent.disabled_tools`."""
    return tuple(builtin.name for builtin in BUILTINS if builtin.name not in wanted)
