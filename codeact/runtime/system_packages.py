"""Keeps what the agent installs in a container's system folders, as one archive that is laid over the image.

Saving the container as an image would also save its temporary files, lose one conversation's packages to
the other's, and tie them to this version of our own image. An archive can be filtered, merged and used again.
"""

import contextlib
import fcntl
import io
import os
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

import docker
from docker.errors import APIError, NotFound

from codeact.errors import SandboxError
from codeact.runtime.building import build_image
from codeact.runtime.engine import explaining
from codeact.runtime.image import SandboxImage
from codeact.runtime.kept import KeptSandbox, digest
from codeact_worker.protocol.system_files import is_kept

REPOSITORY = "codeact-kept"
_PACK = ["/opt/codeact/python", "-I", "-S", "/opt/codeact/worker/codeact_worker/protocol/system_files.py"]
# These are the engine's numbers for the kinds of change.
_ADDED = 1
_DELETED = 2
_DELETIONS = "opt/codeact/deleted"
_DPKG_STATUS = "var/lib/dpkg/status"
_MIN_SECRET_CHARS = 8  # A shorter one occurs by chance in programs.
_BLOCK_BYTES = 4 * 1024 * 1024

Members = dict[str, tuple[tarfile.TarInfo, IO[bytes] | None]]


class SystemPackages:
    """This manages the archive of one kept sandbox, and the image that holds it. Every method blocks."""

    def __init__(self, api: docker.APIClient, kept: KeptSandbox, image: SandboxImage, secrets: list[str]) -> None:
        self._api = api
        self._kept = kept
        self._image = image
        self._secrets = [os.fsencode(each) for each in secrets if len(each) >= _MIN_SECRET_CHARS]
        self._archive = kept.folder / f"system-{digest(image.base_id)}.tar"
        self._added_earlier: set[str] = set()
        self._deleted_earlier: set[str] = set()
        self._own_version = self._version()
        self._has_other_writer = False

    def drop_outdated(self) -> bool:
        """Remove what was installed over another base, which it would corrupt. Tell whether there was any."""
        outdated = [each for each in self._kept.folder.glob("system-*.tar") if each != self._archive]
        for each in outdated:
            each.unlink(missing_ok=True)
        return bool(outdated)

    def image_tag(self, report: Callable[[str], None]) -> str:
        """Return the image to start from, and build it if the engine does not have it."""
        if not self._archive.exists():
            return self._image.tag
        with self._locked(), explaining("restore the installed system packages"):
            tag = f"{REPOSITORY}:{self._kept.name}-{digest(f'{self._image.tag} {self._version()}')}"
            try:
                self._api.inspect_image(tag)
            except NotFound:
                report("Restoring the system packages that were installed in this workspace's sandbox.")
                self._build(tag)
            return tag

    def save(self, container: str, mounted: list[str], since: float) -> list[str]:
        """Add the container's changes after `since` to the archive, and return what the user should know."""
        with explaining("save the installed system packages"), tempfile.TemporaryFile(dir=self._kept.folder) as packed:
            self._pack(container, [repr(since), *mounted], packed)
            with tarfile.open(fileobj=packed) as archive:
                members = _members(archive)
                if _is_only_bytecode(members):
                    return []
                secret = [name for name, (_, data) in members.items() if data and self._holds_secret(data)]
                deleted = self._newly_deleted(container)
                with self._locked():
                    self._merge({name: each for name, each in members.items() if name not in secret}, deleted)
        self.image_tag(lambda _: None)  # Build the image now, so that the next start need not wait for it.
        return [f"/{name[:200]} holds a listed secret, so it is not kept with the sandbox." for name in secret[:10]]

    def _pack(self, container: str, arguments: list[str], packed: IO[bytes]) -> None:
        run = self._api.exec_create(container, [*_PACK, *arguments], stderr=False, user="0", workdir="/")["Id"]
        packed.writelines(self._api.exec_start(run, stream=True))
        if self._api.exec_inspect(run)["ExitCode"]:
            raise SandboxError("The installed system packages could not be packed.")
        packed.seek(0)

    def _newly_deleted(self, container: str) -> set[str]:
        """Return the paths that were deleted since the last save.

        The engine compares the container with its image, which lacks what an earlier save of this container added. So
        a file that was added and then deleted shows only by dropping out of the engine's list.
        """
        changes = {each["Path"][1:]: each["Kind"] for each in self._api.diff(container) or () if is_kept(each["Path"])}
        deleted = {name for name, kind in changes.items() if kind == _DELETED}
        newly_deleted = (deleted - self._deleted_earlier) | (self._added_earlier - changes.keys())
        self._added_earlier = {name for name, kind in changes.items() if kind == _ADDED}
        self._deleted_earlier = deleted
        return newly_deleted

    def _holds_secret(self, data: IO[bytes]) -> bool:
        overlap = max(map(len, self._secrets), default=0)
        text = b""
        while self._secrets:
            block = data.read(_BLOCK_BYTES)
            if not block:
                break
            text = text[-overlap:] + block
            if any(secret in text for secret in self._secrets):
                return True
        data.seek(0)
        return False

    def _merge(self, new: Members, deleted: set[str]) -> None:
        """Write the archive anew, with these changes over what it holds."""
        with contextlib.ExitStack() as stack:
            old = _members(stack.enter_context(tarfile.open(self._archive))) if self._archive.exists() else {}
            # If another conversation has saved since this one began, our list of packages lacks theirs.
            if self._version() != self._own_version:
                self._has_other_writer = True
            if self._has_other_writer and _DPKG_STATUS in new:
                packages = _packages(_bytes_of(old, _DPKG_STATUS)) | _packages(_bytes_of(new, _DPKG_STATUS))
                new[_DPKG_STATUS] = _file(_DPKG_STATUS, b"".join(packages.values()))
            gone = {name for name in os.fsdecode(_bytes_of(old, _DELETIONS)).split("\0") if name} | deleted
            members = {name: each for name, each in old.items() if deleted.isdisjoint(_with_parents(name))} | new
            gone -= {folder for name in members for folder in _with_parents(name)}
            members[_DELETIONS] = _file(_DELETIONS, os.fsencode("\0".join(sorted(gone))))
            draft = self._archive.with_suffix(".draft")
            with tarfile.open(draft, "w") as archive:
                for name in sorted(members):
                    archive.addfile(*members[name])
            draft.replace(self._archive)
        self._own_version = self._version()

    def _build(self, tag: str) -> None:
        recipe = f"FROM {self._image.tag}\nADD system.tar /\n"
        with tarfile.open(self._archive) as archive:
            if _bytes_of(_members(archive), _DELETIONS):
                recipe += f'RUN ["bash", "-c", "cd / && xargs -0 rm -rf -- </{_DELETIONS}"]\n'
        with tempfile.TemporaryFile(dir=self._kept.folder) as context:
            with tarfile.open(fileobj=context, mode="w") as archive:
                archive.addfile(*_file("Dockerfile", recipe.encode()))
                archive.add(self._archive, "system.tar")
            context.seek(0)
            failure = "The system packages of this workspace's sandbox could not be restored"
            advice = "Drop them with `codeact clean`, or pass --no-persist."
            build_image(self._api, context, tag, lambda _: None, failure=failure, advice=advice, network="none")
        for image in self._api.images(f"{REPOSITORY}:{self._kept.name}-*"):
            for older in set(image["RepoTags"]) - {tag}:
                with contextlib.suppress(APIError):  # A container is still running on it.
                    self._api.remove_image(older)

    def _version(self) -> str:
        with contextlib.suppress(FileNotFoundError):
            status = self._archive.stat()
            return f"{status.st_mtime_ns} {status.st_size}"
        return ""

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with (self._kept.folder / "system.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _members(archive: tarfile.TarFile) -> Members:
    """Return the files, folders and links of an archive, by name.

    The archive comes from the sandbox. It is only ever copied into another, and never unpacked on the host.
    """
    wanted = (each for each in archive if each.isfile() or each.isdir() or each.issym())
    return {each.name: (each, archive.extractfile(each) if each.isfile() else None) for each in wanted}


def _is_only_bytecode(members: Members) -> bool:
    """Tell whether the changes are only Python's bytecode.

    Merely running Python as root writes some, and that is not worth the seconds that a save takes.
    """
    caches = {name for name in members if os.path.basename(name) == "__pycache__"}
    return all(os.path.dirname(name) in caches or name in caches or f"{name}/__pycache__" in caches for name in members)


def _file(name: str, data: bytes) -> tuple[tarfile.TarInfo, IO[bytes]]:
    info = tarfile.TarInfo(name)
    info.size = len(data)
    return info, io.BytesIO(data)


def _bytes_of(members: Members, name: str) -> bytes:
    data = members[name][1] if name in members else None
    return data.read() if data else b""


def _with_parents(name: str) -> list[str]:
    """Return a path and the folders above it."""
    parts = name.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]


def _packages(status: bytes) -> dict[bytes, bytes]:
    """Return the paragraphs of dpkg's list of packages, by name and architecture."""
    paragraphs = [each.strip(b"\n") + b"\n\n" for each in status.split(b"\n\n") if each.strip()]
    return {b" ".join(re.findall(rb"(?m)^(?:Package|Architecture): .*", each)): each for each in paragraphs}
