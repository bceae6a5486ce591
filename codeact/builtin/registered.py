"""The registered tools that run code or touch files. They do it in a sandbox, never on the host."""

from codeact.errors import ToolError
from codeact.events import ToolResult
from codeact.portal import run_async
from codeact.runtime.mounts import guarding
from codeact.runtime.runtime import MainRuntime, Runtime
from codeact.tools.classes import ArgSchema, BaseTool
from codeact.tools.registry import registry
from codeact.tools.scope import LOST_SCOPE, Programs, current_scope

_FILE_SECONDS = 120
# As in a notebook, the value of a last expression is printed.
_INTERPRETER = """
import ast, sys, traceback
tree, names = ast.parse(sys.stdin.read(), "<code>"), {"__name__": "__main__"}
last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
try:
    exec(sys.argv.pop(), names)
    exec(compile(tree, "<code>", "exec"), names)
    value = last and eval(compile(ast.Expression(last), "<code>", "eval"), names)
except Exception as error:
    traceback.print_exception(type(error), error, error.__traceback__.tb_next)
    sys.exit(1)
if value is not None:
    print(value)
"""
_standalone: dict[str, Runtime] = {}
"""The sandboxes of calls that belong to no agent, by their settings."""


def _sandbox() -> Programs:
    """Return the conversation's sandbox. Outside one, it is a sandbox that lasts as long as the process."""
    scope = current_scope()
    if scope.may_be_stray:
        raise ToolError(f"Nothing ran, since it would have run outside the agent's sandbox. {LOST_SCOPE}")
    if scope.sandbox is not None:
        return scope.sandbox
    key = repr((scope.settings.core, scope.settings.sandbox))
    if key not in _standalone:
        _standalone[key] = MainRuntime(guarding(scope.settings, registry._files), scope.record)
    return _standalone[key]


def _output(result: ToolResult) -> str:
    if result.is_error or result.exit_code:
        exit_note = f"\n[Exit code {result.exit_code}]" if result.exit_code else ""
        raise ToolError(result.text + exit_note)
    return result.output


async def _python(code: str, prelude: str) -> str:
    return _output(await run_async(_sandbox().run_program("python", "-c", _INTERPRETER, prelude, stdin=code)))


@registry.register_tool()
class Calculator(BaseTool):
    """A tool that evaluates Python in the sandbox, with the names of `math` imported."""

    description: str = "Work out a Python expression or a few lines. The names of `math` are imported."
    args_schema: ArgSchema = ArgSchema(
        code={"description": "Such as 2 ** 10 / sqrt(3).", "required": False},
        formula={"description": "Another name for code.", "required": False},
    )

    async def _arun(self, code: str = "", formula: str = "") -> str:
        if not (source := (code or formula).strip()):
            raise ToolError("Nothing ran. code: Field required.")
        return (await _python(source, "import math; from math import *; del pow")).strip()


@registry.register_tool()
class CodeInterpreter(BaseTool):
    """A tool that runs a Python script in the sandbox, and keeps no state between calls."""

    description: str = "Run a Python script in a fresh process, and give what it prints."
    args_schema: ArgSchema = ArgSchema(code={})

    async def _arun(self, code: str) -> str:
        return await _python(code, "")


@registry.register_tool()
class ShellTool(BaseTool):
    """A tool that runs a bash command in the sandbox, and keeps no state between calls."""

    description: str = "Run a command in a fresh bash, and give what it prints."
    args_schema: ArgSchema = ArgSchema(command={})

    async def _arun(self, command: str) -> str:
        return _output(await run_async(_sandbox().run_program("bash", "-c", 'eval "$(cat)"', stdin=command)))


@registry.register_tool()
class ReadFileContent(BaseTool):
    """A tool that reads a text file as the sandbox sees it."""

    description: str = "Give the text of a file."
    args_schema: ArgSchema = ArgSchema(file_path={})

    async def _arun(self, file_path: str) -> str:
        return _output(await run_async(_sandbox().call("read_file", _FILE_SECONDS, path=file_path)))


@registry.register_tool()
class WriteFileContent(BaseTool):
    """A tool that writes or appends to a text file as the sandbox sees it."""

    description: str = "Write text to a file, making its folders."
    args_schema: ArgSchema = ArgSchema(
        file_path={},
        content={},
        file_mode={"description": "w replaces the content, a adds to it.", "enum": ["w", "a"], "required": False},
    )

    async def _arun(self, file_path: str, content: str, file_mode: str = "w") -> str:
        command = "create" if file_mode == "w" else "append"
        writing = _sandbox().call("editor", _FILE_SECONDS, command=command, path=file_path, file_text=content)
        return _output(await run_async(writing)).strip()
