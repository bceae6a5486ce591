"""Gets a task's image onto the Docker engine, and removes what was pulled or built for it once it is not needed."""

import contextlib
import fcntl
import hashlib
import io
import os
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import docker
from docker.errors import DockerException, NotFound

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.paths import state_folder
from codeact.runtime import engine
from codeact.runtime.building import build_image
from codeact.runtime.image import BUILD_LOCKS, DEFAULT_PATH, sandbox_tag
from codeact.runtime.launcher import SCRATCH_FOLDER
from codeact.runtime.pulling import find_image, find_or_pull
from codeact_worker.protocol.startup import UNREACHED_HOSTS

UNREACHED_HOSTS_FILE = f"{SCRATCH_FOLDER}/{UNREACHED_HOSTS}"
"""In a container, this file lists the hosts that the proxy did not connect to."""


@dataclass(frozen=True)
class Image:
    """An image that the engine has, and what it asks of its containers."""

    name: str
    variables: dict[str, str]
    workdir: str
    user: str
    has_entrypoint: bool
    has_healthcheck: bool
    engine_memory_mib: int


class Images:
    """The images of one task, for all of its attempts. Its methods block."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._claims = contextlib.ExitStack()

    def pull(self, name: str, keep: bool = False) -> Image:
        """Return this image, which is pulled if the engine lacks it. With `keep`, it is never removed."""
        with engine.connect() as api:
            self._claim(api, name, keep)
            return self._described(api, name, keep)

    def build(self, context: bytes, keep: bool = False) -> Image:
        """Return the image of this tar archive, whose Dockerfile gets the user's `--image` as BASE_IMAGE."""
        sandbox = self._settings.sandbox
        arguments = {}
        if "base_container_image" in sandbox.model_fields_set:
            arguments["BASE_IMAGE"] = sandbox.base_container_image
        name = f"codeact-project:{_digest(context, arguments)}"
        with BUILD_LOCKS[name], engine.connect() as api:
            self._claim(api, name, keep)
            if not find_image(api, name):
                build_image(
                    api,
                    io.BytesIO(context),
                    name,
                    lambda _: None,
                    failure="The task's image could not be built",
                    advice="Correct its Dockerfile. If it found no network, try --set sandbox.build_network=host.",
                    arguments=arguments,
                    network=sandbox.build_network,
                )
            return self._described(api, name, keep)

    def release(self) -> None:
        """Remove the images that an evaluation added, except those that another task or a container still uses."""
        self._claims.close()

    def _described(self, api: docker.APIClient, name: str, keep: bool) -> Image:
        found = find_or_pull(api, name, lambda _: None)
        # Docker removes parents that have no name along with their child, and such a base is the user's.
        has_name = bool(found["RepoTags"] or found["RepoDigests"])
        sandbox = self._settings.sandbox.model_copy(update={"base_container_image": name})
        with_our_layers = sandbox_tag(found["Id"], self._settings.model_copy(update={"sandbox": sandbox}))
        self._claim(api, with_our_layers, keep or not has_name)
        config: dict[str, Any] = found["Config"] or {}
        with engine.explaining("report its memory"):
            memory = api.info()["MemTotal"]
        return Image(
            name=name,
            variables={"PATH": DEFAULT_PATH} | dict(each.partition("=")[::2] for each in config.get("Env") or ()),
            workdir=config.get("WorkingDir") or "/",
            user=config.get("User") or "",
            has_entrypoint=any(config.get("Entrypoint") or ()),
            has_healthcheck=(config.get("Healthcheck") or {}).get("Test", ["NONE"]) != ["NONE"],
            engine_memory_mib=memory >> 20,
        )

    def _claim(self, api: docker.APIClient, name: str, keep: bool) -> None:
        """Keep other runs from removing the image, and note if it is we who add it.

        The note is on disk, so that the same command removes the image after a kill.
        """
        key = hashlib.sha256(f"{engine.endpoint()} {name}".encode()).hexdigest()[:32]
        note = self._claims.enter_context(_shared_note(state_folder() / "evaluation-images" / key, name))
        if not (keep or find_image(api, name)):
            note.write(f"{name}\n")
            note.flush()


def _digest(context: bytes, arguments: dict[str, str]) -> str:
    """It leaves out the files' times, as Docker's own cache does, so that the same files are built once."""
    digest = hashlib.sha256(repr(arguments).encode())
    with tarfile.open(fileobj=io.BytesIO(context)) as tar:
        for member in tar:
            digest.update(member.replace(mtime=0).tobuf())
            digest.update(context[member.offset_data : member.offset_data + member.size])
    return digest.hexdigest()[:16]


@contextlib.contextmanager
def _shared_note(path: Path, name: str) -> Iterator[IO[str]]:
    """Hold a shared lock on an image's note. The last holder removes the image, if anything was written there."""
    with _locked(path) as note:
        try:
            yield note
        finally:
            fcntl.flock(note, fcntl.LOCK_UN)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
                status = os.fstat(note.fileno())
                if status.st_nlink and (not status.st_size or _remove(name)):
                    path.unlink()


def _locked(path: Path) -> IO[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        note = path.open("a", encoding="utf-8")
        fcntl.flock(note, fcntl.LOCK_SH)
        if os.fstat(note.fileno()).st_nlink:  # Otherwise its last holder deleted it while we waited.
            return note
        note.close()


def _remove(name: str) -> bool:
    """Remove an image and tell whether it is gone. The engine refuses while a container uses it."""
    try:
        with engine.connect() as api:
            api.remove_image(name)
    except NotFound:
        return True
    except (SandboxError, DockerException, OSError):
        return False
    return True
