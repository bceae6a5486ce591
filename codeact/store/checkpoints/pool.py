"""Holds the object files of the workspace's git repositories. git never changes one, so each is stored once."""

import contextlib
import os
import re
import shutil
import stat
import subprocess
import zlib
from collections.abc import Iterable
from pathlib import Path

from codeact.store.checkpoints.git_objects import GitObjects, hash_for

_ID = "(?:[0-9a-f]{40}|[0-9a-f]{64})"
_OBJECT_FILE = re.compile(rf"[0-9a-f]{{2}}/(?:[0-9a-f]{{38}}|[0-9a-f]{{62}})|pack/[a-z]+-{_ID}\.[a-z]+")
_CHECKSUMMED = (".pack", ".idx", ".rev", ".mtimes", ".bitmap")
_BLOCK_BYTES = 1024 * 1024
_MAX_COPY_BYTES = 16 * 1024**3
_GIT_SECONDS = 60


def is_object_file(name: str) -> bool:
    """Tell whether this path in a repository's `objects` folder is a loose object or part of a pack."""
    return _OBJECT_FILE.fullmatch(name) is not None


class Pool:
    """The pool is a bare repository of our own, with no refs and no config.

    Its files have the names that they have in the `objects` folder that they came from.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.objects_folder = os.path.join(folder, "objects")
        self.objects = GitObjects(folder / "objects")
        self._made_folders: set[str] = set()

    def link(self, folder: int, name: str) -> bool:
        """Add a hard link to the object file, which is in the open `folder`. Tell whether that was possible."""
        target = self._prepare_target(name)
        try:
            with contextlib.suppress(FileExistsError):  # A killed checkpoint left it.
                os.link(os.path.basename(name), target, src_dir_fd=folder, follow_symlinks=False)
            return stat.S_ISREG(os.lstat(target).st_mode)
        except OSError:
            return False

    def copy(self, folder: int, name: str) -> os.stat_result | None:
        """Add a copy of the object file, and return its status. None means that the file cannot be read."""
        try:
            descriptor = os.open(os.path.basename(name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except OSError:
            return None
        draft = self._folder / "incoming"
        with open(descriptor, "rb") as source:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_COPY_BYTES:
                return None
            target = self._prepare_target(name)
            try:
                with draft.open("wb") as copy:
                    shutil.copyfileobj(source, copy, _BLOCK_BYTES)
                draft.replace(target)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
        return os.lstat(target)

    def intact_file(self, name: str) -> Path | None:
        """Return the pool's file of this name, if its content agrees with its name or with its own checksum."""
        path = Path(self.objects_folder, name)
        try:
            if not name.startswith("pack/"):
                return path if _is_loose_object(path) else None
            return path if path.is_file() and (path.suffix not in _CHECKSUMMED or _has_checksum(path)) else None
        except (OSError, zlib.error):
            return None

    def blob_sizes(self, ids: Iterable[str], git: str) -> dict[str, int]:
        """Return the size of each of these blobs that is here. `git` sees the pool alone, and nobody's config."""
        try:
            (self._folder / "refs").mkdir(exist_ok=True)
            (self._folder / "HEAD").write_text("ref: refs/heads/none\n")
            done = subprocess.run(
                [git, "--git-dir", str(self._folder), "cat-file", "--batch-check", "--buffer"],
                input="\n".join(ids),
                env={"GIT_CONFIG_NOSYSTEM": "1"},
                cwd="/",
                capture_output=True,
                encoding="latin-1",
                timeout=_GIT_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return {}
        lines = (line.partition(" blob ") for line in done.stdout.splitlines())
        return {blob: int(size) for blob, is_blob, size in lines if is_blob}

    def _prepare_target(self, name: str) -> str:
        folder = name.partition("/")[0]
        if folder not in self._made_folders:
            os.makedirs(f"{self.objects_folder}/{folder}", exist_ok=True)
            self._made_folders.add(folder)
        return f"{self.objects_folder}/{name}"


def _is_loose_object(path: Path) -> bool:
    object_id = path.parent.name + path.name
    digest = hash_for(object_id)
    decompressor = zlib.decompressobj()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES // 16):
            digest.update(decompressor.decompress(block))
    return decompressor.eof and digest.hexdigest() == object_id


def _has_checksum(path: Path) -> bool:
    """Tell whether the file ends with the hash of all that comes before, as a pack and each of its indexes should."""
    digest = hash_for(path.stem.rpartition("-")[2])
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size - digest.digest_size
        for start in range(0, size, _BLOCK_BYTES):
            digest.update(file.read(min(_BLOCK_BYTES, size - start)))
        return file.read() == digest.digest()
