"""The tool that edits a file by having a model merge a draft into it."""

import re

from codeact.actions import FileAccess
from codeact.builtin import drafts
from codeact.builtin.context import Context
from codeact.builtin.definition import Arguments, Builtin, always
from codeact.diffs import unified_diff
from codeact.errors import ModelError, ToolError
from codeact.events import ToolResult, UserMessage
from codeact.llm.asking import ask
from codeact.llm.prompt import Prompt
from codeact.masking import Masker
from codeact.prompts import render
from codeact.text import clipped

_DEADLINE_SECONDS = 120
_PROFILE = "draft_editor"


async def edit_file(
    context: Context, path: str, content: str, start: int = 1, end: int = -1, encoding: str | None = None
) -> ToolResult:
    """Create or edit a file. Your draft is merged into its lines from start to end, 300 at most, and you get the diff.

    Args:
        content: The new text of those lines. A comment such as `# unchanged` stands for lines that stay.
        start: From 1. With start=-1 and end=-1, the content is appended.
        end: Inclusive; -1 is the last line.
    """

    async def save(command: str, diff: str, **arguments: object) -> ToolResult:
        await context.approve(TOOL.name, {"path": path, "diff": diff})
        saved = await context.runtime.call(
            "editor", _DEADLINE_SECONDS, command=command, path=path, encoding=encoding, **arguments
        )
        is_merge = command == "replace_lines" and not saved.is_error
        return (
            saved.model_copy(update={"output": clipped(diff, context.models.max_message_chars)}) if is_merge else saved
        )

    file = await context.runtime.call("read_file", _DEADLINE_SECONDS, path=path, may_be_missing=True, encoding=encoding)
    if file.is_error:
        return file
    lines = _lines(file.output)
    draft = _lines(content)
    if file.exit_code:
        return await save("create", _diff(path, [], draft), file_text=content)
    if (start, end) == (-1, -1) or not lines:
        return await save("append_lines", _diff(path, lines, lines + draft), new_str=content)
    old = _range(lines, start, end, draft)
    if (new := await _merged(context, old, draft)) == old:
        raise ToolError("Nothing changed: the draft is the same as those lines.")
    diff = _diff(path, lines, [*lines[: start - 1], *new, *lines[start - 1 + len(old) :]])
    return await save("replace_lines", diff, insert_line=start, old_str=_text(old), new_str=_text(new))


def _diff(path: str, old: list[str], new: list[str]) -> str:
    hunks = list(unified_diff(old, new))
    return _text([f"--- {path}", f"+++ {path}", *hunks] if hunks else [])


def _range(lines: list[str], start: int, end: int, draft: list[str]) -> list[str]:
    if not 1 <= start <= len(lines) or (end != -1 and end < start):
        raise ToolError(f"Nothing changed: {start} to {end} is no range in a file of {len(lines)} lines.")
    chosen = lines[start - 1 : None if end == -1 else end]
    if len(chosen) > drafts.MAX_LINES:
        likely = " or ".join(f"start={first}, end={last}" for first, last in drafts.likely_ranges(lines, draft))
        advice = f"The draft seems to belong at {likely}." if likely else "Find the lines first, with grep -n."
        raise ToolError(
            f"Nothing changed: the range has {len(chosen)} lines, and {drafts.MAX_LINES} is the most. {advice}"
        )
    return chosen


async def _merged(context: Context, old: list[str], draft: list[str]) -> list[str]:
    def read(reply: str) -> list[str]:
        merged = [unmasked.get(line, line) for line in _lines(drafts.merge_in(reply))]
        drafts.check(old, [unmasked.get(line, line) for line in draft], merged)
        return merged

    masker = Masker(context.settings)
    unmasked = {masker.masked(line): line for line in old}  # No model sees a secret, and no mask may replace one.
    model = context.models.get(_PROFILE if _PROFILE in context.settings.profiles else None)
    request = UserMessage(text=render("merge_request", original=_text(masker.masked(old)), draft=_text(draft)))
    try:
        return await ask(model, Prompt(render("merge"), [request], purpose="merge"), read, 1, masker)
    except ModelError as error:
        raise ToolError(f"Nothing changed. {error}\nChoose a smaller range, and write all of its lines out.") from None


def _lines(text: str) -> list[str]:
    return re.split(r"\r?\n", re.sub(r"\r?\n\Z", "", text)) if text else []


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _action(arguments: Arguments) -> FileAccess:
    """Only the call that is shown for approval has a diff."""
    diff = str(arguments["diff"]) if "diff" in arguments else None
    return FileAccess("edit", str(arguments.get("path", "")), diff=diff, result_is_diff=True)


TOOL = Builtin(
    edit_file,
    _action,
    argument_aliases={"new_content_draft": "content"},
    is_harmless=always,  # It asks for approval itself, once there is a change to show.
    is_switched_on=lambda agent: agent.codeact_enable_llm_editor,
)
