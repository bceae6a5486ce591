"""A project's own Dockerfile or devcontainer.json, read once and kept inside the project."""

import functools
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from codeact.config.schema import CoreSettings
from codeact.errors import SandboxError
from codeact.paths import repository_root
from codeact.runtime.build_context import BuildContext, matching
from codeact.runtime.devcontainer import DevContainer, Variables
from codeact.runtime.dockerfile import Dockerfile
from codeact.runtime.project_files import find_project_file
from codeact.text import read_text

_PINNED = re.compile(r"(.*)@sha256:([0-9a-f]{64})", re.DOTALL)


@dataclass(frozen=True)
class ProjectBuild:
    """A project build holds all that is needed to build a project's image."""

    dockerfile: Dockerfile
    context: BuildContext
    target: str | None
    fingerprint: str
    """This hash changes when the image has to be built again."""


@dataclass(frozen=True)
class Project:
    """A project is the environment that a devcontainer.json or a Dockerfile describes.

    A Dockerfile alone has an empty `config`.
    """

    file: Path
    folder: Path
    config: DevContainer
    base: str | ProjectBuild
    """The name of an image, or how to build one."""
    digest: str
    """This hash covers all that a user agrees to: the file itself, and whatever calls for a new build."""

    @property
    def pinned(self) -> str:
        """Return a value for the setting that stands for this content, whatever becomes of the files."""
        return f"{self.file}@sha256:{self.digest}"


def read_project(value: str, core: CoreSettings) -> Project:
    """Read the project that `value` names, which is an absolute path or a `Project.pinned`."""
    if pinned := _PINNED.fullmatch(value):
        return _read_pinned(pinned[1], pinned[2], core)
    path = Path(value)
    try:
        file = find_project_file(path) if path.is_dir() else path
        if file is None:
            raise SandboxError(f"{path} has no devcontainer.json or Dockerfile. Give --image the path of one.")
        return _read(file, core)
    except OSError as error:
        raise SandboxError(f"Cannot read {error.filename}, which {path} needs: {error.strerror}.") from None


@functools.cache
def _read_pinned(path: str, digest: str, core: CoreSettings) -> Project:
    """Read a pinned project once. The agent can edit its files, so a later sandbox must not read them again."""
    project = read_project(path, core)
    if project.digest != digest:
        raise SandboxError(f"{path} has changed since you agreed to it. Start codeact again.")
    return project


def _read(file: Path, core: CoreSettings) -> Project:
    folder = _project_folder(file, core.workspace_base)
    text = _read_inside(file, folder)
    base: str | ProjectBuild
    if file.suffix.lower() in (".json", ".jsonc"):
        config = DevContainer.parse(text, file)
        base = _base_of(config, file, folder, Variables(folder, core.workspace_mount_path_in_sandbox, {}))
    else:
        config = DevContainer()
        dockerfile = Dockerfile(text, {})
        base = _build(file, dockerfile, _usual_context(file, dockerfile, folder), None, folder)
    return Project(file, folder, config, base, _hash(text, base if isinstance(base, str) else base.fingerprint))


def _project_folder(file: Path, workspace: Path) -> Path:
    """Return the top folder of the project that the file belongs to.

    Links are not followed to find it, since the agent can make one that leads anywhere.
    """
    if any(Path(os.path.realpath(parent)) == workspace for parent in file.parents):
        return workspace
    folder = next((parent.parent for parent in file.parents if parent.name == ".devcontainer"), file.parent).resolve()
    return repository_root(folder) or folder


def _base_of(config: DevContainer, file: Path, folder: Path, variables: Variables) -> str | ProjectBuild:
    if name := config.build.dockerfile or config.docker_file:
        path = file.parent / variables.expand(name)
        arguments = variables.expand_table(config.build.args)
        context = file.parent / variables.expand(config.build.context or config.context or ".")
        target = variables.expand(config.build.target or "") or None
        return _build(path, Dockerfile(_read_inside(path, folder), arguments), context, target, folder)
    if image := variables.expand(config.image or ""):
        if not re.fullmatch(r"\w[\w./:@-]*", image):
            raise SandboxError(f"{file}: {image!r} is not an image's name, such as python:3.12-slim.")
        return image
    cause = "uses Docker Compose, which is not supported" if config.uses_compose() else "has no image"
    raise SandboxError(f"{file} {cause}. Add `image` or `build.dockerfile` to it, or give --image a Dockerfile.")


def _usual_context(file: Path, dockerfile: Dockerfile, folder: Path) -> Path:
    """Return the folder to build a Dockerfile from. One in a subfolder is often meant for the top of the project."""
    own_folder = file.parent.resolve()
    missing = [source for source in dockerfile.sources() if not matching(own_folder, source)]
    return folder if any(matching(folder, source) for source in missing) else own_folder


def _build(file: Path, dockerfile: Dockerfile, context: Path, target: str | None, folder: Path) -> ProjectBuild:
    context = _inside(context, folder)
    if not context.is_dir():
        raise SandboxError(f"The build context {context} is not a folder. Correct `build.context`.")
    ignore_file = next(filter(os.path.exists, [Path(f"{file}.dockerignore"), context / ".dockerignore"]), None)
    lines = _read_inside(ignore_file, folder).split("\n") if ignore_file else []
    files = BuildContext(context, [line.strip() for line in lines if line.strip() and not line.startswith("#")])
    fingerprint = _hash(dockerfile.text, dockerfile.arguments, target, files, files.fingerprint(dockerfile.sources()))
    return ProjectBuild(dockerfile, files, target, fingerprint)


def _inside(path: Path, folder: Path) -> Path:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(folder):
        raise SandboxError(
            f"{path} leads out of the project {folder}, to {real}. A build may use only the project's files. "
            "Move it inside, or name a larger project with --workspace."
        )
    return real


def _read_inside(file: Path, folder: Path) -> str:
    if not _inside(file, folder).is_file():
        raise SandboxError(f"There is no file {file}. Check the path.")
    return read_text(file)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
