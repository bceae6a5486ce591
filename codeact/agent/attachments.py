"""The images and files that come with a task."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codeact.errors import ConfigError
from codeact.events import Image
from codeact.llm.images import PNG_MODES, format_of, image_in, image_of
from codeact.store.reading import reading
from codeact.text import decode_text
from codeact_worker.protocol.framing import MAX_DATA_BYTES
from codeact_worker.protocol.values.parts import is_a

_MAX_ATTACHMENTS = 100
_MAX_QUOTED_BYTES = 16_000
_WANTED = "Give a path, bytes or a PIL image."


@dataclass(frozen=True)
class Attachment:
    """A file or a folder for the sandbox, and what the model is shown of it."""

    name: str
    data: bytes | None
    """It is None for a folder."""
    path: Path | None = None
    image: Image | None = None
    text: str | None = None
    """The content, if it is a short text."""


def read_attachments(given: Any) -> list[Attachment]:
    """Return the attachments, or raise `ConfigError`. Short texts are quoted while they fit a common limit."""
    is_single = isinstance(given, str | bytes | os.PathLike | Image) or is_a(given, "PIL.Image", "Image")
    try:
        listed = [given] if is_single else list(given)
    except TypeError:
        raise ConfigError(f"attachments must be a list, but it is of type {type(given).__name__}.") from None
    if len(listed) > _MAX_ATTACHMENTS:
        raise ConfigError(f"A task may have {_MAX_ATTACHMENTS} attachments. Put the files in the workspace instead.")
    attachments = []
    room = _MAX_QUOTED_BYTES
    for number, each in enumerate(listed, 1):
        attachments.append(_attachment(each, number, room))
        room -= len(attachments[-1].text or "")
    return attachments


def _attachment(given: Any, number: int, room: int) -> Attachment:
    path = Path(given).expanduser().absolute() if isinstance(given, str | os.PathLike) else None
    if path is not None and os.path.isdir(path):
        return Attachment(path.name, None, path)
    data = _content(path or given, number)
    if len(data) > MAX_DATA_BYTES:
        limit = f"the limit of {MAX_DATA_BYTES >> 20:,} MiB"
        raise ConfigError(f"The attachment {path or number} is over {limit}. Put it in the workspace, and name it.")
    image = image_in(data)
    text = _as_text(data) if image is None and len(data) <= room else None
    suffix = _suffix(data) if image else ""
    return Attachment(path.name if path else f"attachment-{number}{suffix}", data, path, image, text)


def _content(given: Any, number: int) -> bytes:
    if isinstance(given, bytes | bytearray):
        return bytes(given)
    if isinstance(given, io.BytesIO):
        return given.getvalue()
    try:
        if is_a(given, "PIL.Image", "Image"):
            return _as_file(given)
        if isinstance(given, Image):
            return given.read_bytes()
        if isinstance(given, Path):
            # `reading` keeps the program's locks on a file, but it would not wait for a pipe's data.
            opened = reading(given.resolve()) if given.is_file() else given.open("rb")
            with opened as file:
                return file.read(MAX_DATA_BYTES + 1)
    except (OSError, ValueError) as error:
        what = str(given)[:200] if isinstance(given, Path) else number
        raise ConfigError(f"Cannot attach {what}: {getattr(error, 'strerror', None) or error}. {_WANTED}") from None
    raise ConfigError(f"Attachment {number} is of type {type(given).__name__}. {_WANTED} Other values are variables.")


def _as_file(picture: Any) -> bytes:
    """Return a Pillow image as a PNG, or as a TIFF if a PNG cannot hold its pixels."""
    if picture.mode in PNG_MODES:
        return image_of(picture).read_bytes()
    file = io.BytesIO()
    picture.save(file, "TIFF")
    return file.getvalue()


def _suffix(image: bytes) -> str:
    import PIL.Image  # It is slow to import.

    return f".{format_of(PIL.Image.open(io.BytesIO(image)))}"


def _as_text(data: bytes) -> str | None:
    try:
        return None if data.startswith(b"%PDF") else decode_text(data, "The attachment")
    except ConfigError:
        return None
