"""Reads and writes files without ever hanging on one or leaving one half written."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path
from typing import BinaryIO, NamedTuple

from codeact_worker.protocol.encoding import Encoding, encoding_of
from codeact_worker.protocol.result import Refusal

MAX_EDIT_BYTES = 32 * 1024 * 1024
# A full disk is not among these: it would fail the write in place too.
_CANNOT_REPLACE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV, errno.EINVAL, errno.ENOTSUP}


class TextFile(NamedTuple):
    """A file's bytes, and the text that they stand for."""

    data: bytes
    text: str
    encoding: Encoding


def open_regular(path: Path) -> BinaryIO:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        raise Refusal(f"{path} does not exist.") from None
    if stat.S_ISDIR(mode):
        raise Refusal(f"{path} is a folder, not a file.")
    if not stat.S_ISREG(mode):
        raise Refusal(f"{path} is not a regular file, but a pipe, socket or device. Use the shell.")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def read_bytes(path: Path) -> bytes:
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES:
            raise Refusal(f"{path} is over the editor's limit of {MAX_EDIT_BYTES >> 20} MiB. Use the shell.")
        return file.read()


def read_text(path: Path, encoding_name: str | None = None) -> TextFile:
    return as_text(path, read_bytes(path), encoding_name)


def as_text(path: Path, data: bytes, encoding_name: str | None = None) -> TextFile:
    """Decode the content of the file at `path`, and refuse a binary one."""
    encoding = encoding_of(data, encoding_name)
    if b"\0" in data and not encoding.is_wide:
        raise binary_file(path)
    return TextFile(data, encoding.decode(data), encoding)


def binary_file(path: Path) -> Refusal:
    return Refusal(f"{path} is a binary file. Use the shell or Python to work on it.")


def resolve_links(path: Path) -> Path:
    """Return the path with every link in it resolved."""
    real_path = Path(os.path.realpath(path))
    if real_path.is_symlink():
        raise Refusal(f"{path} is a loop of links.")
    return real_path


def write(path: Path, data: bytes) -> None:
    """Write all of the data or none, and keep hard links, mode, owner and extended attributes.

    `path` must not be a symbolic link.
    """
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _replace_atomically(path, data, None)
        return
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    before = path.stat()
    if before.st_nlink == 1:
        try:
            _replace_atomically(path, data, before)
            return
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
    _overwrite(path, data)


def _replace_atomically(path: Path, data: bytes, before: os.stat_result | None) -> None:
    temporary = path.with_name(f".codeact-{os.urandom(6).hex()}")
    try:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if before else 0o666)
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if before:
                os.chown(temporary, before.st_uid, before.st_gid)
                os.chmod(temporary, stat.S_IMODE(before.st_mode))
                _copy_attributes(path, temporary)
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def _copy_attributes(source: Path, target: Path) -> None:
    if hasattr(os, "listxattr"):
        for name in os.listxattr(source):
            os.setxattr(target, name, os.getxattr(source, name))


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place, for a file that cannot be replaced: one that is hard-linked, mounted, or another user's."""
    with path.open("r+b", buffering=0) as file:
        old = file.read()
        try:
            _write_at(file.fileno(), data[len(old) :], len(old))  # Grow the file before changing old bytes.
            _write_at(file.fileno(), data[: len(old)], 0)
            file.truncate(len(data))
            os.fsync(file.fileno())
        except OSError:
            file.truncate(len(old))
            _write_at(file.fileno(), old, 0)
            raise


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], offset + written)
