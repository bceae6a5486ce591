"""Turns a server's reply into the Python value that a tool returns, with none of its parts left out."""

import base64
import contextlib
import io
import json
import zlib
from collections.abc import Iterator
from typing import Any

from codeact.errors import ToolError

# Pillow reads some other formats by running a program.
_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def value_of(reply: Any, is_wrapped: bool) -> Any:
    """Return the text or the structured content if that is all, and otherwise a dict of the parts.

    `is_wrapped` says that the server puts its value under the key `result`, as it must with one that is no object.
    """
    structured = reply.structured_content
    texts = [text for text in map(_text_of, reply.content) if text]
    if reply.is_error:
        details = json.dumps(structured) if structured else "The tool failed, and gave no reason."
        raise ToolError("\n".join(texts) or details)
    files = _files_in(reply.content)
    if structured is None:
        return {"text": "\n".join(texts), **files} if files else "\n".join(texts)

    others: dict[str, Any] = dict(files)
    if new_texts := _not_repeating(structured, texts):
        others = {"text": "\n".join(new_texts), **files}
    if not others:
        has_wrapper = is_wrapped and isinstance(structured, dict) and list(structured) == ["result"]
        return structured["result"] if has_wrapper else structured
    value = dict(structured) if isinstance(structured, dict) else {"result": structured}
    for key, part in others.items():
        while key in value:
            key += "_"
        value[key] = part
    return value


def _text_of(part: Any) -> str:
    if part.type == "resource_link":
        return str(part.uri)
    return str(getattr(getattr(part, "resource", part), "text", ""))


def _files_in(content: list[Any]) -> dict[str, list[Any]]:
    """Return the images under `images`, and all other binary parts under `blobs`."""
    files: dict[str, list[Any]] = {}
    for part in content:
        source = getattr(part, "resource", part)
        encoded = getattr(source, "data", None) if source is part else getattr(source, "blob", None)
        if encoded is None:
            continue
        try:
            data = base64.b64decode(encoded.rpartition("base64,")[2] + "==")
        except ValueError:
            raise ToolError(f"The tool ran, but the {part.type} in its result is not valid base64.") from None
        if part.type == "image" and (image := _as_image(data)) is not None:
            files.setdefault("images", []).append(image)
        else:
            uri = getattr(source, "uri", None)
            files.setdefault("blobs", []).append({"data": data, "media_type": source.mime_type, "uri": uri})
    return files


def _as_image(data: bytes) -> Any:
    """Return None for a format such as SVG, an animation or a damaged image."""
    from PIL import Image  # It is slow to import.

    try:
        image = Image.open(io.BytesIO(_without_damaged_metadata(data)), formats=_IMAGE_FORMATS)
        image.load()
    except Exception:  # Each format's reader raises its own kind of error.
        return None
    return None if getattr(image, "is_animated", False) else image


def _without_damaged_metadata(data: bytes) -> bytes:
    """Drop a PNG's optional chunks whose checksum is wrong. Browsers skip them, but Pillow refuses the image."""
    if not data.startswith(_PNG_SIGNATURE):
        return data
    kept = [_PNG_SIGNATURE]
    start = len(_PNG_SIGNATURE)
    while start < len(data):
        # A chunk has four bytes each of length, type and checksum. An optional one's type starts in lower case.
        chunk = data[start : start + 12 + int.from_bytes(data[start : start + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        start += len(chunk)
    return b"".join(kept)


def _not_repeating(structured: Any, texts: list[str]) -> list[str]:
    """Leave out the texts that only repeat the structured content or a part of it, as the protocol asks them to."""
    parts = list(_parts_of(structured))
    known = {part if isinstance(part, str) else _canonical(part) for part in parts}
    known.add(str(structured))
    return [text for text in texts if text not in known and not _is_json_of(text, known, structured)]


def _is_json_of(text: str, known: set[str], structured: Any) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, dict) and isinstance(structured, dict) and value.items() <= structured.items():
            return True  # The structured content may also have the defaults of fields that were left out.
        return (value if isinstance(value, str) else _canonical(value)) in known
    return False


def _canonical(value: Any) -> str:
    """Return JSON that is the same for equal values, whatever the order of their keys and however 1.0 is written."""
    return json.dumps(json.loads(json.dumps(value), parse_float=_whole_if_possible), sort_keys=True)


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _parts_of(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the value, its members and theirs. Servers write a list as one text for each item."""
    yield value
    if isinstance(value, dict | list) and depth < (1 if isinstance(value, dict) else 4):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _parts_of(member, depth + 1)
