"""The tool that views files, and edits them by replacing exact text."""

from typing import Literal

from codeact.actions import FileAccess
from codeact.builtin.context import Context
from codeact.builtin.definition import Arguments, Builtin
from codeact.builtin.drafts import is_placeholder
from codeact.errors import ToolError
from codeact.events import ToolResult

_DEADLINE_SECONDS = 120
_NEW_TEXT_ARGUMENT = {"create": "file_text", "str_replace": "new_str", "insert": "new_str"}


async def str_replace_editor(
    context: Context,
    command: Literal["view", "create", "str_replace", "insert", "undo_edit"],
    path: str,
    file_text: str | None = None,
    old_str: str | None = None,
    new_str: str | None = None,
    insert_line: int | None = None,
    view_range: list[int] | None = None,
    encoding: str | None = None,
) -> ToolResult:
    """View a file, folder or image, or edit a file. An edit shows the changed lines and any new syntax error.

    Args:
        path: Absolute, or relative to the shell's directory.
        file_text: For create: the whole content.
        old_str: For str_replace: exact text that occurs once in the file.
        new_str: The text to put in. Leave it out to delete old_str.
        insert_line: For insert: the line to go after; 0 is the top.
        view_range: For view: [first, last] line, from 1; -1 is the end.
    """
    if command == "create" and file_text:
        await _refuse_placeholders(context, path, file_text.splitlines())
    return await context.runtime.call(
        "editor",
        _DEADLINE_SECONDS,
        command=command,
        path=path,
        file_text=file_text,
        old_str=old_str,
        new_str=new_str,
        insert_line=insert_line,
        view_range=view_range,
        encoding=encoding,
    )


async def _refuse_placeholders(context: Context, path: str, lines: list[str]) -> None:
    """Refuse to shorten a file with a text in which a comment stands for code that is meant to stay."""
    if not any(is_placeholder(line, []) for line in lines):
        return
    file = await context.runtime.call("read_file", _DEADLINE_SECONDS, path=path, may_be_missing=True)
    old = [] if file.is_error else file.output.splitlines()
    placeholders = [line for line in lines if is_placeholder(line, old)]
    if placeholders and len(lines) < len(old):
        raise ToolError(
            f"Nothing changed: create replaces the whole file, so `{placeholders[0].strip()}` would take the place "
            "of what it stands for. Use str_replace, or write the whole file without that line."
        )


def _lines_in_words(view_range: object) -> str:
    match view_range:
        case [first, -1]:
            return f"from line {first}"
        case [first, last]:
            return f"lines {first} to {last}"
    return str(view_range or "")


def _action(arguments: Arguments) -> FileAccess:
    command = str(arguments.get("command", "edit"))
    place = _lines_in_words(arguments.get("view_range"))
    if not place and arguments.get("insert_line"):
        place = f"after line {arguments['insert_line']}"
    old = arguments.get("old_str") if command == "str_replace" else ""
    new = arguments.get(_NEW_TEXT_ARGUMENT[command]) if command in _NEW_TEXT_ARGUMENT else ""
    path = str(arguments.get("path", ""))
    line = arguments.get("insert_line")
    after_line = line if command == "insert" and isinstance(line, int) else None
    return FileAccess(
        command, path, place, str(old or ""), str(new or ""), replaces_file=command == "create", after_line=after_line
    )


TOOL = Builtin(
    str_replace_editor,
    _action,
    aliases=("file_editor",),
    is_harmless=lambda arguments: arguments["command"] == "view",
    is_switched_on=lambda agent: not agent.codeact_enable_llm_editor,
)
