"""Carries out a plan's steps. Each file is saved before it is replaced, and its replacement appears whole."""

import contextlib
import errno
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import BinaryIO

from codeact.runtime.checkout.claims import is_mount_point
from codeact.store.checkpoints import attributes
from codeact.store.checkpoints.entries import UNKNOWN, Entry
from codeact.store.checkpoints.scanner import DRAFT_NAME
from codeact.store.checkpoints.snapshot import Extent
from codeact.store.checkpoints.store import MissingContent, Store
from codeact.store.undo.plan import Step
from codeact.store.undo.replaced import SavedFiles
from codeact_worker.protocol.safe_folder import FOLDER, status_in

_FILE_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK


class Writer:
    """The writer carries out the steps of a plan on the disk.

    It works through descriptors and follows no link, since a job in the sandbox may plant one at any time.
    """

    def __init__(self, store: Store, extent: Extent, saved: SavedFiles) -> None:
        self.failures: dict[str, str] = {}
        """The paths whose step failed, each with the cause."""
        self._store = store
        self._extent = extent
        self._saved = saved

    def remove_drafts(self, paths: Iterable[str]) -> None:
        """Remove what a killed run left half written beside these paths."""
        for parent in {os.path.dirname(path) for path in paths if path not in self._extent.roots}:
            with contextlib.suppress(OSError), self._extent.opened(parent) as folder:
                os.unlink(DRAFT_NAME, dir_fd=folder)

    def apply(self, steps: list[Step]) -> None:
        """Take every step that can be taken. One that fails does not stop the others."""
        steps = sorted(steps, key=lambda step: step.path)
        folders = [step for step in steps if _is_folder(step.wanted)]
        moves = [step for step in steps if step.moved_from]
        files = [step for step in steps if step.wanted and not step.wanted.is_folder and not step.moved_from]
        removals = [step for step in steps if step.current and _is_removed_first(step)]
        self._run_steps([step for step in steps if _is_folder(step.current)], self._make_writable)
        needed = {str(parent) for step in moves for parent in PurePath(step.path).parents}
        self._run_steps([step for step in removals if step.path in needed], self._remove)
        self._run_steps([step for step in folders if step.path in needed], self._make_folder)
        self._run_steps(moves, self._move)
        self._run_steps([step for step in removals[::-1] if step.path not in needed], self._remove)
        self._run_steps(folders, self._make_folder)
        self._run_steps(sorted(files, key=_write_order), self._write)
        self._run_steps(folders[::-1], self._finish_folder)

    def _run_steps(self, steps: list[Step], action: Callable[[Step, int, str], None]) -> None:
        for step in steps:
            self._store.raise_if_stopped()
            if step.path in self.failures:
                continue
            try:
                with self._extent.opened(os.path.dirname(step.path)) as folder:
                    action(step, folder, os.path.basename(step.path))
            except OSError as error:
                self._fail(step, (error.strerror or "it failed").lower())
            except MissingContent:
                self._fail(step, "its copy in the checkpoint is missing or damaged")
                self._store.distrust_newest_generation()

    def _fail(self, step: Step, cause: str) -> None:
        self.failures[step.path] = cause
        if step.moved_from:  # The file is still there, and has no other copy.
            self.failures[step.moved_from] = f"it could not be moved back: {cause}"

    def _make_writable(self, step: Step, folder: int, name: str) -> None:
        """Make a folder whose mode changes anyway, or which is to go, writable for the steps inside it."""
        status = status_in(folder, name)
        if status and stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
            _set_mode(folder, name, status.st_mode | stat.S_IRWXU)

    def _make_folder(self, step: Step, folder: int, name: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=folder)

    def _finish_folder(self, step: Step, folder: int, name: str) -> None:
        assert step.wanted is not None
        with _closing(os.open(name, FOLDER, dir_fd=folder)) as descriptor:
            _set_metadata(descriptor, step, os.fstat(folder))

    def _move(self, step: Step, folder: int, name: str) -> None:
        assert step.moved_from is not None
        with self._extent.opened(os.path.dirname(step.moved_from)) as origin, self._saving(step, folder, name):
            os.rename(os.path.basename(step.moved_from), name, src_dir_fd=origin, dst_dir_fd=folder)

    def _remove(self, step: Step, folder: int, name: str) -> None:
        status = status_in(folder, name)
        if status is None:
            return
        if not stat.S_ISDIR(status.st_mode):
            with self._saving(step, folder, name):
                os.unlink(name, dir_fd=folder)
            return
        with _closing(os.open(name, FOLDER, dir_fd=folder)) as inner:
            for each in os.listdir(inner):
                if is_mount_point(os.lstat(each, dir_fd=inner)):  # A sandbox made it, and no snapshot lists it.
                    os.rmdir(each, dir_fd=inner)
        os.rmdir(name, dir_fd=folder)

    def _write(self, step: Step, folder: int, name: str) -> None:
        assert step.wanted is not None
        status = status_in(folder, name)
        if step.is_in_place and status and status.st_ino == step.wanted.inode and status.st_nlink > 1:
            self._write_in_place(step, folder, name, status)
            return
        try:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(DRAFT_NAME, dir_fd=folder)
            if not self._link_draft(step, folder):
                self._write_draft(step, folder)
            with self._saving(step, folder, name):
                os.replace(DRAFT_NAME, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(DRAFT_NAME, dir_fd=folder)

    def _write_in_place(self, step: Step, folder: int, name: str, status: os.stat_result) -> None:
        with self._source(step) as source:
            self._saved.save(folder, step.path, status)
            if not status.st_mode & stat.S_IWUSR:
                _set_mode(folder, name, status.st_mode | stat.S_IWUSR)
            with open(os.open(name, os.O_WRONLY | os.O_TRUNC | _FILE_FLAGS, dir_fd=folder), "wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                _set_metadata(file.fileno(), step, os.fstat(folder))

    def _link_draft(self, step: Step, folder: int) -> bool:
        if step.linked_to is None or step.linked_to in self.failures:
            return False
        with contextlib.suppress(OSError), self._extent.opened(os.path.dirname(step.linked_to)) as origin:
            name = os.path.basename(step.linked_to)
            os.link(name, DRAFT_NAME, src_dir_fd=origin, dst_dir_fd=folder, follow_symlinks=False)
            return True
        return False

    def _write_draft(self, step: Step, folder: int) -> None:
        wanted = step.wanted
        assert wanted is not None
        with self._source(step) as source:
            if stat.S_ISLNK(wanted.mode):
                os.symlink(source.read(), DRAFT_NAME, dir_fd=folder)
                with contextlib.suppress(OSError):
                    os.chown(DRAFT_NAME, *_owner(step, os.fstat(folder)), dir_fd=folder, follow_symlinks=False)
            else:
                descriptor = os.open(DRAFT_NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
                with open(descriptor, "wb") as file:
                    shutil.copyfileobj(source, file)
                    file.flush()
                    _set_metadata(file.fileno(), step, os.fstat(folder))
        # A file from a checkpoint's copy keeps the present time, so that build tools see the change.
        if wanted.coverage != "copied":
            os.utime(DRAFT_NAME, ns=(wanted.mtime, wanted.mtime), dir_fd=folder, follow_symlinks=False)

    def _source(self, step: Step) -> BinaryIO:
        assert step.wanted is not None
        if step.data is not None:
            return io.BytesIO(step.data)
        if step.saved_file is not None:
            is_link = step.saved_file.is_symlink()
            return io.BytesIO(os.readlink(bytes(step.saved_file))) if is_link else step.saved_file.open("rb")
        if step.wanted.coverage == "pooled":
            return self._store.pooled_file(step.wanted.content).open("rb")
        return io.BytesIO(self._store.read(step.wanted.content))

    @contextlib.contextmanager
    def _saving(self, step: Step, folder: int, name: str) -> Iterator[None]:
        """Save whatever is at the path by now, for the block to replace. If that is refused, drop the saved file."""
        status = status_in(folder, name)
        if status and stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, "A folder is in the way")
        saved_file = self._saved.save(folder, step.path, status) if status else None
        try:
            yield
        except OSError:
            if saved_file:
                saved_file.unlink()
            raise


def _set_metadata(descriptor: int, step: Step, parent: os.stat_result) -> None:
    """Set the attributes, the owner and the mode. Whether the first two could be set is checked afterwards."""
    wanted = step.wanted
    assert wanted is not None
    if wanted.uid != UNKNOWN and wanted.coverage in ("copied", "repository"):
        attributes.write(descriptor, wanted.attributes)
    elif step.current is not None and not step.current.is_folder and not wanted.is_folder:
        attributes.write(descriptor, step.current.attributes)
    with contextlib.suppress(OSError):
        os.fchown(descriptor, *_owner(step, parent))
    if os.fstat(descriptor).st_mode != wanted.mode:
        os.fchmod(descriptor, stat.S_IMODE(wanted.mode))


def _set_mode(folder: int, name: str, mode: int) -> None:
    try:
        os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
    except (ValueError, NotImplementedError):  # It has become a link, or the C library is older than glibc 2.32.
        with _closing(os.open(name, os.O_RDONLY | _FILE_FLAGS, dir_fd=folder)) as descriptor:
            os.fchmod(descriptor, stat.S_IMODE(mode))


def _owner(step: Step, parent: os.stat_result) -> tuple[int, int]:
    """Return the recorded owner, or else that of the file that is replaced, or else that of the folder."""
    for entry in (step.wanted, step.current):
        if entry is not None and entry.uid != UNKNOWN:
            return entry.uid, entry.gid
    return parent.st_uid, parent.st_gid


def _is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.is_folder


def _is_removed_first(step: Step) -> bool:
    return step.wanted is None or _is_folder(step.current) != _is_folder(step.wanted)


def _write_order(step: Step) -> tuple[bool, bool, bool]:
    """Return the key by which writes are sorted.

    git's objects come before what names them, a pack before its index, and a file before a link to it.
    """
    is_object = step.wanted is not None and step.wanted.coverage == "pooled"
    return not is_object, is_object and step.path.endswith(".idx"), step.linked_to is not None


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
