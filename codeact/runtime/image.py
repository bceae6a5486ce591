"""Builds the sandbox's image on first use, over the project's own if there is one. A tag is a hash of what goes in."""

import hashlib
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import docker

from codeact.config.images import is_image_path
from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.paths import bundled
from codeact.runtime.building import build_image
from codeact.runtime.devcontainer import Variables
from codeact.runtime.process import WORKER_FOLDER
from codeact.runtime.project import Project, ProjectBuild, read_project
from codeact.runtime.pulling import find_image, find_or_pull, foreign_platform

BUILD_LOCKS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # Docker uses it if an image has none.
_NETWORK_ADVICE = "try --set sandbox.build_network=host."


@dataclass(frozen=True)
class SandboxImage:
    """This is an image that is ready to run, with what the project's devcontainer.json asks of its containers."""

    tag: str
    base_id: str
    """The id of the image that our layers lie on."""
    env: dict[str, str] = field(default_factory=dict)
    create_commands: list[list[str]] = field(default_factory=list)
    """The arguments of each command to run in a new sandbox, in order."""
    start_commands: list[list[str]] = field(default_factory=list)
    """The arguments of each command to run at every start."""
    ports: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def ensure_image(api: docker.APIClient, settings: Settings, report: Callable[[str], None]) -> SandboxImage:
    """Pull and build whatever the engine lacks. Each call reads the project's files anew."""
    project = project_of(settings)
    name = project.base if project else settings.sandbox.base_container_image
    if isinstance(name, ProjectBuild):
        name = _ensure_project_image(api, name, settings, report)
    base = find_or_pull(api, name, report)
    tag = sandbox_tag(base["Id"], settings)
    with BUILD_LOCKS[tag]:
        if not find_image(api, tag):
            report(f"Building the sandbox's image over {name}. This happens once.")
            build_image(
                api,
                _context(),
                tag,
                report,
                failure=f"The sandbox's image could not be built over {name}",
                advice=f"The base needs bash, and the build needs a network: {_NETWORK_ADVICE}",
                arguments={"BASE_IMAGE": name, **_arguments(settings)},
                network=settings.sandbox.build_network,
            )
    image = SandboxImage(tag, base["Id"])
    if platform := foreign_platform(api, base):
        image.warnings.append(f"The image {name} is made for {platform}, so it runs emulated, and slowly.")
    return _with_devcontainer(image, project, base, settings) if project else image


def project_of(settings: Settings) -> Project | None:
    """Read the Dockerfile or devcontainer.json that the settings name, if they name one."""
    value = settings.sandbox.base_container_image
    return read_project(value, settings.core) if is_image_path(value) else None


def is_built(api: docker.APIClient, settings: Settings) -> bool:
    project = project_of(settings)
    name = project.base if project else settings.sandbox.base_container_image
    if isinstance(name, ProjectBuild):
        name = _project_tag(name, [find_image(api, base) or {} for base in name.dockerfile.bases()])
    base = find_image(api, name)
    return bool(base and find_image(api, sandbox_tag(base["Id"], settings)))


def _ensure_project_image(
    api: docker.APIClient, build: ProjectBuild, settings: Settings, report: Callable[[str], None]
) -> str:
    tag = _project_tag(build, [find_or_pull(api, base, report) for base in build.dockerfile.bases()])
    with BUILD_LOCKS[tag], tempfile.TemporaryFile() as archive:
        if find_image(api, tag):
            return tag
        report(f"Building the project's image from {build.context.folder}.")
        try:
            build.context.write_archive(archive)
        except OSError as error:
            raise SandboxError(
                f"Cannot send {error.filename} to the build: {error.strerror}. List it in .dockerignore."
            ) from None
        build_image(
            api,
            archive,
            tag,
            report,
            failure="The project's Dockerfile could not be built",
            advice=f"Correct it, or choose an image with --image. If it found no network, {_NETWORK_ADVICE}",
            arguments=build.dockerfile.arguments,
            network=settings.sandbox.build_network,
            target=build.target,
            dockerfile=build.dockerfile.text,
        )
    return tag


def _with_devcontainer(image: SandboxImage, project: Project, base: dict[str, Any], settings: Settings) -> SandboxImage:
    config = project.config
    environment = {"PATH": DEFAULT_PATH}
    environment.update(entry.partition("=")[::2] for entry in (base["Config"] or {}).get("Env") or ())
    variables = Variables(project.folder, settings.core.workspace_mount_path_in_sandbox, environment)
    env = variables.expand_table(config.container_env)
    environment |= env  # From here on, ${containerEnv:NAME} sees these too.
    env |= variables.expand_table(config.remote_env)
    ignored = [f"{project.file}: the sandbox ignores {', '.join(config.ignored())}."] if config.ignored() else []
    return replace(
        image,
        env=env,
        create_commands=variables.commands(
            config.on_create_command, config.update_content_command, config.post_create_command
        ),
        start_commands=variables.commands(config.post_start_command),
        ports=config.ports(),
        warnings=image.warnings + ignored,
    )


def _context() -> dict[str, bytes]:
    recipe = bundled("sandbox")
    paths = [recipe / "Dockerfile", *sorted((recipe / "image").iterdir())]
    files = {path.relative_to(recipe).as_posix(): path.read_bytes() for path in paths}
    for path in sorted([*WORKER_FOLDER.rglob("*.py"), *WORKER_FOLDER.rglob("*.js")]):
        files[path.relative_to(WORKER_FOLDER.parent).as_posix()] = path.read_bytes()
    return files


def _arguments(settings: Settings) -> dict[str, str]:
    return {
        "TOOLCHAIN": "" if "base_container_image" in settings.sandbox.model_fields_set else "yes",
        "BROWSER": "yes" if settings.agent.codeact_enable_browsing else "",
        "EXTRA_DEPS": settings.sandbox.runtime_extra_deps,
    }


def sandbox_tag(base_id: str, settings: Settings) -> str:
    """Return the name of the image that has our layers over this base."""
    return f"codeact-sandbox:{_hash(base_id, _arguments(settings), _context())}"


def _project_tag(build: ProjectBuild, bases: list[dict[str, Any]]) -> str:
    return f"codeact-project:{_hash(build.fingerprint, [base.get('Id') for base in bases])}"


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
