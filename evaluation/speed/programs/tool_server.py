"""Serve the shell and editor of the library that the argument names. Each request and answer is a line of JSON."""

import asyncio
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

TIMEOUT = 8
Tools = tuple[Callable[[str, bool], tuple[str, int | None]], Callable[..., str]]


def codeact() -> Tools:
    box = importlib.import_module("codeact").Sandbox(".", settings={"sandbox.timeout": TIMEOUT})

    def bash(command: str, is_input: bool) -> tuple[str, int | None]:
        result = box.bash(command, is_input=is_input)
        return result.output, result.exit_code

    return bash, lambda **arguments: box.call("str_replace_editor", **arguments).text


def openhands(terminal_type: str = "subprocess") -> Tools:
    terminal = importlib.import_module("openhands.tools.terminal")
    editor = importlib.import_module("openhands.tools.file_editor")
    shell = terminal.TerminalExecutor(os.getcwd(), terminal_type=terminal_type)
    files = editor.FileEditorExecutor(os.getcwd())

    def bash(command: str, is_input: bool) -> tuple[str, int | None]:
        result = shell(terminal.TerminalAction(command=command, is_input=is_input, timeout=TIMEOUT))
        return result.text, result.exit_code

    return bash, lambda path, **arguments: files(editor.FileEditorAction(path=os.path.abspath(path), **arguments)).text


def swe_rex() -> Tools:
    actions = importlib.import_module("swerex.runtime.abstract")
    runtime = importlib.import_module("swerex.runtime.local").LocalRuntime()
    run = asyncio.new_event_loop().run_until_complete
    run(runtime.create_session(actions.CreateBashSessionRequest()))

    def bash(command: str, is_input: bool) -> tuple[str, int | None]:
        typed = actions.BashAction(command=command, timeout=TIMEOUT, check="silent", is_interactive_quit=is_input)
        result = run(runtime.run_in_session(actions.BashInterruptAction() if command == "C-c" else typed))
        return result.output, result.exit_code

    return bash, lambda **_: "It has no editor."


def answer(request: dict[str, Any]) -> tuple[str, int | None]:
    try:
        if "folder" in request:
            os.chdir(request["folder"])
            tools[:] = globals()[sys.argv[1]](*sys.argv[2:])
            return "", 0
        bash, edit = tools
        if "bash" in request:
            output, code = bash(request["bash"], request["is_input"])
            return output, code
        return edit(**request), None
    except Exception as error:
        return repr(error), None


tools: list[Any] = []
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    started = time.perf_counter()
    output, code = answer(json.loads(line))
    print(json.dumps([output[-100_000:], code, time.perf_counter() - started]), file=answers, flush=True)
