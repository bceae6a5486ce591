"""Serves the tool calls that code in the sandbox makes. Their arguments are untrusted."""

import os
from typing import Any

from codeact.events import ToolResult
from codeact.portal import in_thread
from codeact.text import is_plain
from codeact.tools import values
from codeact.tools.dispatch import Dispatcher, SandboxOrigin
from codeact.tools.paths import PathRules, SharedFolders
from codeact.tools.scope import current_scope
from codeact.tools.tool import Tool
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.values.codec import has_tag
from codeact_worker.protocol.values.parts import CannotTravel, Parcel, Tagged

_MAX_CHARS_ON_THE_CORE = 100_000


async def serve(dispatcher: Dispatcher, folders: SharedFolders, name: str, parcel: Parcel, directory: str) -> Parcel:
    tool = dispatcher.get(name)
    uses_files = has_tag(parcel, "path") or (tool is not None and tool.takes_paths)
    if uses_files and folders.synchronise:
        await folders.synchronise()
    is_passed_on = tool is not None and tool.has_own_client
    arguments = await _arguments(parcel, PathRules(folders, directory), is_passed_on)
    origin = SandboxOrigin(folders, directory, is_json=not has_tag(parcel) and "NaN" not in parcel.text)
    outcome = await dispatcher.invoke(name[:100], arguments, current_scope(), origin=origin)
    if tool is None or outcome.result.is_error:
        raise Refusal(outcome.result.text)
    try:
        result = await _packed(_for_code(outcome.value, tool), folders)
    except CannotTravel as problem:
        raise Refusal(f"{name} ran, but its result cannot be sent: {problem}.") from None
    if folders.synchronise and (uses_files or has_tag(result, "path")):
        await folders.synchronise()
    return result


async def _arguments(parcel: Parcel, paths: PathRules, is_passed_on: bool) -> dict[str, Any]:
    try:
        if parcel.data is None and len(parcel.text) <= _MAX_CHARS_ON_THE_CORE and not has_tag(parcel):
            arguments = values.received(parcel, paths)
        else:
            arguments = await in_thread(values.received, parcel, paths, is_passed_on)
    except CannotTravel as problem:
        raise Refusal(f"Nothing ran, since an argument did not arrive: {problem}.") from None
    if not isinstance(arguments, dict):
        raise Refusal("Nothing ran: the arguments have no names.")
    return arguments


async def _packed(value: Any, folders: SharedFolders) -> Parcel:
    if is_plain(value):
        return values.packed(value, os.fspath)
    return await in_thread(values.packed, value, folders.in_sandbox)


def _for_code(value: Any, tool: Tool) -> Any:
    """A tool that is declared to give a `ToolResult` shows it. From any other, code gets the text and the images."""
    if not isinstance(value, ToolResult):
        return value
    if not value.images:
        return value.text
    if tool.output_type is ToolResult:
        return Tagged("shown", [value.text, [[each.media_type, each.read_bytes()] for each in value.images]])
    return {"text": value.text, "images": list(value.images)}
