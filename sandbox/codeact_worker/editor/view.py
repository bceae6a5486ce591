"""Shows files, folders and images."""

from __future__ import annotations

import base64
import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from codeact_worker.editor.storage import MAX_EDIT_BYTES, binary_file, open_regular
from codeact_worker.protocol.encoding import Encoding, encoding_of
from codeact_worker.protocol.result import MAX_IMAGE_BYTES, Image, Refusal, Result

_BLOCK_CHARS = 1024 * 1024
_SAMPLE_CHARS = 64 * 1024
_MAX_LINE_CHARS = 8000
_MAX_ENTRIES = (200, 30)  # The first limit is for the folder, and the second for each folder inside it.
_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def view(path: Path, view_range: list[int] | None, max_chars: int, encoding_name: str | None) -> Result:
    if path.is_dir():
        return {"output": "\n".join([f"{path}/", *_tree(path, 0)]) + "\n"}
    with open_regular(path) as file:
        start = file.read(16)
        for media_type, pattern in _IMAGE_SIGNATURES.items():
            if re.match(pattern, start, re.DOTALL):
                return _image(path, media_type, start + file.read(MAX_IMAGE_BYTES))
    if not start:
        return {"output": "", "notes": [f"{path} is empty"]}
    first, last = _check_range(view_range or [1, -1])
    encoding = file_encoding(path, encoding_name)
    lines = read_lines(path, encoding, first, last, max_chars)
    if not lines:
        raise Refusal(f"view_range starts at line {first}, but {path} has {count_lines(path, encoding)} lines.")
    text = numbered(lines, first)
    if len(text) <= max_chars:
        return {"output": text + "\n", "notes": encoding.notes()}
    text = text[:max_chars].rpartition("\n")[0] or text[:max_chars]
    next_line = first + text.count("\n") + 1
    cut = f"Cut here. To read on, use view_range [{next_line}, {last}] on {path}"
    return {"output": text + "\n", "notes": [cut, *encoding.notes()]}


def numbered(lines: Iterable[str], first: int) -> str:
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, first))


def file_encoding(path: Path, name: str | None) -> Encoding:
    """Return the encoding that an edit would use, whichever lines are viewed."""
    with open_regular(path) as file:
        data = file.read(MAX_EDIT_BYTES)
        return encoding_of(data + file.readline(_MAX_LINE_CHARS), name)  # This does not stop within a character.


def read_lines(path: Path, encoding: Encoding, first: int, last: int, enough_chars: float = float("inf")) -> list[str]:
    """Return the lines `first` to `last` (-1 is the end), reading no more of the file than they need."""
    lines = []
    size = 0
    with _open_text(path, encoding) as file:
        _skip_lines(file, first - 1)
        for line in itertools.islice(_clipped_lines(file), None if last == -1 else last - first + 1):
            if "\0" in line:
                raise binary_file(path)
            lines.append(line)
            size += len(line) + 1
            if size > enough_chars:
                break
    return lines


def count_lines(path: Path, encoding: Encoding) -> int:
    count = 0
    block = "\n"
    with _open_text(path, encoding) as file:
        for block in iter(lambda: file.read(_BLOCK_CHARS), ""):
            count += block.count("\n")
    if not block.endswith("\n"):
        count += 1
    return count


def _check_range(view_range: list[int]) -> tuple[int, int]:
    if len(view_range) == 2:
        first, last = view_range
        if first >= 1 and (last >= first or last == -1):
            return first, last
    raise Refusal(f"view_range {view_range} is not [first, last], with lines counted from 1 and -1 for the end.")


@contextlib.contextmanager
def _open_text(path: Path, encoding: Encoding) -> Iterator[TextIO]:
    with io.TextIOWrapper(open_regular(path), encoding.name, "replace", newline="\n") as file:
        if "\0" in file.read(_SAMPLE_CHARS):
            raise binary_file(path)
        file.seek(len(encoding.byte_order_mark))
        yield file


def _skip_lines(file: TextIO, count: int) -> None:
    """Skip in blocks, which is quick for millions of lines and takes little memory for one endless line."""
    while count:
        start = file.tell()
        block = file.read(_BLOCK_CHARS)
        if not block:
            return
        if block.count("\n") >= count:
            file.seek(start)
            file.read(len(block) - len(block.split("\n", count)[-1]))
            return
        count -= block.count("\n")


def _clipped_lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_MAX_LINE_CHARS):
        if len(line) == _MAX_LINE_CHARS and not line.endswith("\n"):
            _skip_lines(file, 1)
            line += " [... line cut; use the shell for the rest]"
        yield line.removesuffix("\n").removesuffix("\r")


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
