"""Describes a call as an editor shows it: a title, the files that it concerns, and a diff or its output."""

import base64
import contextlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema

from codeact import Agent, Call, CodeactError, Image, ToolResult
from codeact.actions import Code, FileAccess, Patch, Thought
from codeact.builtin.catalog import action_of, signature_of
from codeact.cli.acp import markdown
from codeact.cli.diff_display import changed_lines, paths_written_anew
from codeact.masking import Masker
from codeact_worker.protocol.patch_format import named_paths

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

_MAX_FILES = 50
_MAX_DIFFED_CHARS = 1_000_000


@dataclass(frozen=True)
class _File:
    """A file that a call names."""

    written: str
    on_host: Path | None
    text: str | None = None
    """Its text, if the call may change it. It is None if it does not exist, and if it is not `is_read`."""
    is_read: bool = False
    exists: bool = False


class CallView:
    """One call. It keeps the text of the files that the call may change, to tell afterwards what it did."""

    def __init__(self, call: Call, agent: Agent[str]) -> None:
        self._call = call
        self._action = action_of(call)
        self._agent = agent
        self._files: list[_File] = []

    async def look_at_files(self) -> None:
        """This must come before the call runs."""
        self._files = [await self._look_at(path) for path in self._paths()]

    def guess_files(self, changed: Collection[str]) -> None:
        """Find the files of a call that does not run in this sandbox now, whose shell may have been in any folder.

        A relative path counts only if it fits exactly one of the files that are known to have changed.
        """
        workspace = self._agent.workspace
        roots = (self._agent.settings.core.workspace_mount_path_in_sandbox, workspace)
        for written in self._paths():
            path = Path(os.path.normpath(written))
            names = [path.relative_to(root) for root in roots if path.is_relative_to(root)][:1]
            if not path.is_absolute():
                names = [Path(name) for name in changed if f"/{name}".endswith(f"/{path}")]
            self._files.append(_File(written, workspace / names[0] if len(names) == 1 else None))

    def fields(self) -> dict[str, Any]:
        """Return what the editor is told before the call runs."""
        return {
            "title": markdown.title(self._title()) or self._call.name,
            "kind": self._kind(),
            "content": self.request(),
            "locations": [schema.ToolCallLocation(path=str(each.on_host)) for each in self._files if each.on_host],
            "raw_input": self._call.arguments,
        }

    def request(self) -> list[Content]:
        """Return the whole of what the call asks for, since the user may have to approve it."""
        match self._action:
            case Code() as code:
                options = ", ".join(f"{name}={value}" for name, value in code.options.items() if value)
                return [text_content(f"{markdown.fenced(code.text, code.language)}\n{markdown.plain(options)}".strip())]
            case FileAccess(diff=str(diff)) | Patch(text=diff):
                return [text_content(markdown.fenced(diff, "diff")), *self._replacements()]
            case FileAccess() as access:
                return self._expected_change(access)
            case Thought(text=text):
                return [text_content(markdown.plain(text))]
        return [text_content(markdown.fenced(signature_of(self._call)))]

    async def outcome(self, result: ToolResult) -> list[Content]:
        """Return what the editor shows once the call has ended. An edit is shown as what it really changed."""
        output: list[Content] = [text_content(markdown.excerpt(result.text))] if result.text else []
        output += [schema.ContentToolCallContent(content=block) for block in image_blocks(result.images)]
        if result.is_error and isinstance(self._action, FileAccess):  # Its diff would look as if it had been made.
            return output
        if isinstance(self._action, Thought):
            return self.request()
        diffs = await self._real_changes()
        if not diffs:
            return [*self.request(), *output]
        notes = [text_content(markdown.plain(note)) for note in result.notes]
        return [*diffs, *(notes if len(diffs) == len(self._paths()) else output)]

    def _title(self) -> str:
        match self._action:
            case Code(text=text):
                return text
            case FileAccess() as access:
                return f"{access.verb_in_words} {self._shown(self._files[0]) if self._files else ''} {access.place}"
            case Patch():
                return f"Edit {', '.join(map(self._shown, self._files))}"
            case Thought():
                return "Think"
        return signature_of(self._call)

    def _kind(self) -> str:
        match self._action:
            case Code(runs_in="browser"):
                return "fetch"
            case Code():
                return "execute"
            case FileAccess(verb="view"):
                return "read"
            case FileAccess() | Patch():
                return "edit"
            case Thought():
                return "think"
        return "other"

    def _paths(self) -> list[str]:
        if isinstance(self._action, Patch):
            return list(dict.fromkeys(named_paths(self._action.text)))[:_MAX_FILES]
        return [self._action.path] if isinstance(self._action, FileAccess) and self._action.path else []

    def _shown(self, file: _File) -> str:
        workspace = self._agent.workspace
        if file.on_host is None:
            return file.written
        return str(file.on_host.relative_to(workspace) if file.on_host.is_relative_to(workspace) else file.on_host)

    async def _look_at(self, path: str) -> _File:
        sandbox = self._agent.sandbox
        on_host = None
        with contextlib.suppress(CodeactError):
            on_host = await sandbox.ahost_path(path)
            if on_host is not None and self._kind() == "edit":
                text = Masker(self._agent.settings).masked(await sandbox.aread_file(path))
                if len(text or "") <= _MAX_DIFFED_CHARS:
                    return _File(path, on_host, text, is_read=True, exists=text is not None)
        return _File(path, on_host, exists=on_host is not None and os.path.lexists(on_host))

    def _expected_change(self, access: FileAccess) -> list[Content]:
        if not (self._files and (access.old or access.new or access.replaces_file)):
            return []
        [file] = self._files
        if file.on_host is None:  # An editor would take the path for one of this machine.
            return [text_content(markdown.fenced("\n".join(changed_lines(access)), "diff"))]
        old: str | None = access.old
        new = access.new
        if access.replaces_file:
            old = file.text
        elif file.text is not None and (edited := access.applied_to(file.text)) is not None:
            old = file.text
            new = edited
        return [_diff(file.on_host, old, new), *self._replacements()]

    def _replacements(self) -> list[Content]:
        """Name each file that the call writes anew, and whose present content the request does not show."""
        match self._action:
            case Patch(text=patch):
                written_anew = paths_written_anew(patch)
            case FileAccess(replaces_file=True):
                written_anew = [each.written for each in self._files if not each.is_read]
            case _:
                written_anew = []
        files = [each for each in self._files if each.exists and each.written in written_anew]
        return [text_content(markdown.plain(f"This replaces the existing file {self._shown(each)}.")) for each in files]

    async def _real_changes(self) -> list[Content]:
        diffs: list[Content] = []
        for before in self._files:
            if before.is_read and before.on_host:
                after = await self._look_at(before.written)
                if after.is_read and after.text != before.text:
                    diffs.append(_diff(before.on_host, before.text, after.text or ""))
        return diffs


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))


def image_blocks(images: tuple[Image, ...]) -> list[schema.ImageContentBlock | schema.TextContentBlock]:
    blocks: list[schema.ImageContentBlock | schema.TextContentBlock] = []
    for image in images:
        try:
            data = base64.b64encode(image.read_bytes()).decode()
        except OSError:
            blocks.append(schema.TextContentBlock(text="This image has been deleted."))
        else:
            blocks.append(schema.ImageContentBlock(data=data, mime_type=image.media_type))
    return blocks


def _diff(path: Path, old: str | None, new: str) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(path=str(path), old_text=old, new_text=new)
