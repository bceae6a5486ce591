"""Shows files, folders and images."""

from __future__ import annotations

import base64
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from codeact_worker.editor.encoding import decode, is_utf16, printable
from codeact_worker.editor.storage import open_regular, read_text, refuse_binary
from codeact_worker.result import MAX_IMAGE_BYTES, Image, Refusal, Result

_BLOCK_BYTES = 1024 * 1024
_SAMPLE_BYTES = 64 * 1024
_MAX_LINE_BYTES = 8000
_MAX_ENTRIES = (200, 30)  # In the folder, and in each folder inside it.
_IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def view(path: Path, view_range: list[int] | None, max_chars: int) -> Result:
    if path.is_dir():
        return {"output": "\n".join([f"{path}/", *_tree(path, 0)]) + "\n"}
    with open_regular(path) as file:
        start = file.read(16)
        for media_type, pattern in _IMAGE_STARTS.items():
            if re.match(pattern, start, re.DOTALL):
                return _image(path, media_type, start + file.read(MAX_IMAGE_BYTES))
    if not start:
        return {"output": "", "notes": [f"{path} is empty"]}
    first, last = _checked(view_range or [1, -1])
    lines = read_lines(path, first, last, max_chars)
    if not lines:
        raise Refusal(f"view_range starts at line {first}, but {path} has {count_lines(path)} lines.")
    text = numbered(lines, first)
    if len(text) <= max_chars:
        return {"output": text + "\n"}
    text = text[:max_chars].rpartition("\n")[0] or text[:max_chars]
    following = first + text.count("\n") + 1
    return {"output": text + "\n", "notes": [f"Cut here. To read on, use view_range [{following}, {last}] on {path}"]}


def numbered(lines: Iterable[str], first: int) -> str:
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, first))


def read_lines(path: Path, first: int, last: int, enough_chars: float = float("inf")) -> list[str]:
    """Lines `first` to `last` (-1 is the end), reading no more of the file than they need."""
    with _open_text(path) as file:
        _skip_lines(file, first - 1)
        raw, size = [], 0
        for line in itertools.islice(_clipped_lines(file), None if last == -1 else last - first + 1):
            raw.append(line)
            size += len(line) + 1
            if size > 4 * enough_chars:
                break
    data = b"\n".join(raw)
    refuse_binary(path, data)
    return printable(decode(data).text).split("\n") if raw else []


def count_lines(path: Path) -> int:
    count, block = 0, b"\n"
    with _open_text(path) as file:
        for block in iter(lambda: file.read(_BLOCK_BYTES), b""):
            count += block.count(b"\n")
    return count + (not block.endswith(b"\n"))


def _checked(view_range: list[int]) -> tuple[int, int]:
    if len(view_range) == 2:
        first, last = view_range
        if first >= 1 and (last >= first or last == -1):
            return first, last
    raise Refusal(f"view_range {view_range} is not [first, last], with lines counted from 1 and -1 for the end.")


def _open_text(path: Path) -> BinaryIO:
    with open_regular(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    refuse_binary(path, sample)
    if is_utf16(sample):
        return io.BytesIO(printable(read_text(path).text).encode())
    return open_regular(path)


def _skip_lines(file: BinaryIO, count: int) -> None:
    while count and (block := file.read(_BLOCK_BYTES)):
        if (found := block.count(b"\n")) < count:
            count -= found
        else:
            file.seek(-len(block.split(b"\n", count)[-1]), os.SEEK_CUR)
            return


def _clipped_lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(_MAX_LINE_BYTES):
        if len(line) == _MAX_LINE_BYTES and not line.endswith(b"\n"):
            _skip_lines(file, 1)
            line += b" [... line cut; use the shell for the rest]"
        yield line.removesuffix(b"\n").removesuffix(b"\r")


def _image(path: Path, media_type: str, data: bytes) -> Result:
    if len(data) > MAX_IMAGE_BYTES:
        raise Refusal(f"{path} is over the {MAX_IMAGE_BYTES:,} bytes allowed for an image. View a smaller copy.")
    image = Image(media_type=media_type, base64=base64.b64encode(data).decode())
    return {"output": f"{path} is an image.\n", "images": [image]}


def _tree(folder: Path, depth: int) -> Iterator[str]:
    indent = "  " * (depth + 1)
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        yield f"{indent}({error.strerror})"
        return
    visible = [name for name in names if not name.startswith(".")]
    for name in visible[: _MAX_ENTRIES[depth]]:
        entry = folder / name
        if entry.is_symlink():
            yield f"{indent}{name} -> {os.readlink(entry)}"
        elif entry.is_dir():
            yield f"{indent}{name}/"
            if depth == 0:
                yield from _tree(entry, 1)
        else:
            yield indent + name
    if len(visible) > _MAX_ENTRIES[depth]:
        yield f"{indent}({len(visible) - _MAX_ENTRIES[depth]} more)"
    if len(names) > len(visible):
        yield f"{indent}({len(names) - len(visible)} hidden)"
