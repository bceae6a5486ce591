"""Turns an editor's prompt into a message and its attachments."""

import base64
import contextlib
import itertools
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from codeact.cli.acp.markdown import fenced
from codeact.errors import ConfigError
from codeact.paths import path_of_uri
from codeact.text import well_formed

_MAX_QUOTED_CHARS = 16_000
_MAX_NAME_CHARS = 60


@dataclass
class Prompt:
    """What the user has sent. Content that is not on disk is saved in `scratch`, so that it keeps its name."""

    scratch: Path
    text: str = ""
    quotes: list[str] = field(default_factory=list)
    """Short selections, unsaved files and other context, which follow the text."""
    attachments: list[Path | bytes] = field(default_factory=list)

    @classmethod
    def read(cls, blocks: Sequence[object], scratch: Path) -> "Prompt":
        """Raises `ConfigError` for a part that could not reach the model."""
        prompt = cls(scratch)
        for before, block in itertools.pairwise([None, *blocks]):
            if isinstance(before, schema.TextContentBlock) and isinstance(block, schema.TextContentBlock):
                prompt._begin_paragraph(block.text)
            prompt._add(block)
        if prompt.attachments and not prompt.text.strip():
            prompt.text = "See what is attached."
        return prompt

    def _begin_paragraph(self, text: str) -> None:
        """Some editors put their own context before what the user typed. A command must still come first."""
        if text.startswith("/") and not self.text.startswith("/"):
            self.quotes.append(self.text)
            self.text = ""
        else:
            self.text += "\n\n"

    def _add(self, block: object) -> None:
        match block:
            case schema.TextContentBlock():
                self._write(block.text)
            case schema.ImageContentBlock():
                self.attachments.append(_decoded(block.data))
            case schema.ResourceContentBlock():
                self._mention(block.uri)
                if path := _path_of(block.uri):
                    if not os.path.exists(path):
                        raise ConfigError(f"Cannot attach {path}: there is no such file. Save it first.")
                    self.attachments.append(path)
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
                self._mention(resource.uri)
                content = _decoded(resource.blob)
                self.attachments.append(_file_with(resource.uri, content) or self._saved(resource.uri, content))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                self._mention(resource.uri)
                self._add_text(resource.uri, well_formed(resource.text))
            case _:
                raise ConfigError("A prompt can hold text, images and files, but no audio. Attach it as a file.")

    def _write(self, text: str) -> None:
        """Editors split a sentence round each mention, and some leave out the spaces."""
        is_joined = self.text[-1:].strip() and text[:1].strip()
        self.text += f" {text}" if is_joined else text

    def _mention(self, uri: str) -> None:
        self._write(_label(uri))

    def _add_text(self, uri: str, text: str) -> None:
        if path := _file_with(uri, text.encode()):
            self.attachments.append(path)
        elif len(text) > _MAX_QUOTED_CHARS:
            self.attachments.append(self._saved(uri, text.encode()))
        else:
            self.quotes.append(f"The editor shows this of {_label(uri)}:\n{fenced(text)}")

    def _saved(self, uri: str, content: bytes) -> Path:
        name = unquote(uri).replace("\0", "").partition("#")[0].rpartition("/")[2][-_MAX_NAME_CHARS:]
        path = Path(tempfile.mkdtemp(dir=self.scratch), name if name.strip(".") else "attachment")
        path.write_bytes(content)
        return path


def _label(uri: str) -> str:
    """Return a file's path, with the lines that the URI may name, or else the URI."""
    path = _path_of(uri)
    if path is None:
        return uri
    lines = urlsplit(uri).fragment
    return f"{path}#{lines}" if lines else str(path)


def _path_of(uri: str) -> Path | None:
    return Path(uri) if uri.startswith("/") else path_of_uri(uri)


def _file_with(uri: str, content: bytes) -> Path | None:
    """Return the file that the URI names, if it has exactly this content on disk."""
    path = _path_of(uri)
    with contextlib.suppress(OSError):
        if path and path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return path
    return None


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise ConfigError("An image or a file in the prompt is not valid base64. Attach it again.") from None
