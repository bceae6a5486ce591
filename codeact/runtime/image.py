"""Builds the sandbox's image on first use. Its tag is a hash of all that goes into it."""

import hashlib
import io
import re
import tarfile
import threading
from collections import defaultdict, deque
from collections.abc import Callable

import docker
from docker.errors import NotFound

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.paths import bundled
from codeact.runtime.engine import explaining
from codeact.runtime.process import WORKER_FOLDER

_SILENT_BUILD_SECONDS = 900
_BUILDING: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
_BUILDER_CHATTER = re.compile(r"--->|Removing intermediate|Successfully (built|tagged)")
_COLOUR = re.compile(r"\x1b\[\d*m")


def ensure_image(api: docker.APIClient, settings: Settings, report: Callable[[str], None]) -> str:
    base = settings.sandbox.base_container_image
    with explaining(f"find or pull the image {base}", "Check its name, or choose another with --image."):
        base_id = _image_id(api, base) or _pull(api, base, report)
    tag = _tag(base_id, settings)
    with _BUILDING[tag], explaining("build the sandbox's image"):
        if not _image_id(api, tag):
            report(f"Building the sandbox's image over {base}. This happens once.")
            _build(api, settings, tag, report)
    return tag


def is_built(api: docker.APIClient, settings: Settings) -> bool:
    with explaining("list its images"):
        base_id = _image_id(api, settings.sandbox.base_container_image)
        return bool(base_id and _image_id(api, _tag(base_id, settings)))


def _image_id(api: docker.APIClient, name: str) -> str | None:
    try:
        return str(api.inspect_image(name)["Id"])
    except NotFound:
        return None


def _pull(api: docker.APIClient, name: str, report: Callable[[str], None]) -> str:
    for update in api.pull(name, stream=True, decode=True):
        if "error" in update:
            raise SandboxError(
                f"Docker could not pull the image {name}: {update['error']}. Choose another with --image."
            )
        if not update.get("progressDetail"):
            report(f"{name}: {update.get('status', '')} {update.get('id', '')}".strip())
    return str(api.inspect_image(name)["Id"])


def _context() -> dict[str, bytes]:
    recipe = bundled("sandbox")
    paths = [recipe / "Dockerfile", *sorted((recipe / "image").iterdir())]
    files = {path.relative_to(recipe).as_posix(): path.read_bytes() for path in paths}
    for path in sorted([*WORKER_FOLDER.rglob("*.py"), *WORKER_FOLDER.rglob("*.js")]):
        files[path.relative_to(WORKER_FOLDER.parent).as_posix()] = path.read_bytes()
    return files


def _arguments(settings: Settings) -> dict[str, str]:
    browser = "yes" if settings.agent.codeact_enable_browsing else ""
    return {"BROWSER": browser, "EXTRA_DEPS": settings.sandbox.runtime_extra_deps}


def _tag(base_id: str, settings: Settings) -> str:
    ingredients = repr((base_id, _arguments(settings), _context()))
    return f"codeact-sandbox:{hashlib.sha256(ingredients.encode()).hexdigest()[:16]}"


def _build(api: docker.APIClient, settings: Settings, tag: str, report: Callable[[str], None]) -> None:
    recent: deque[str] = deque(maxlen=8)
    for update in api.build(
        fileobj=_archive(_context()),
        custom_context=True,
        tag=tag,
        buildargs={"BASE_IMAGE": settings.sandbox.base_container_image, **_arguments(settings)},
        network_mode=settings.sandbox.build_network,
        timeout=_SILENT_BUILD_SECONDS,
        forcerm=True,
        decode=True,
    ):
        if "error" in update:
            raise SandboxError(
                f"The sandbox's image could not be built over {settings.sandbox.base_container_image}:\n"
                + "".join(f"  {line}\n" for line in [*recent, update["error"]])
                + "The base needs bash, and the build needs a network: try --set sandbox.build_network=host."
            )
        for line in map(str.strip, _COLOUR.sub("", update.get("stream", "")).splitlines()):
            if line and not _BUILDER_CHATTER.match(line):
                recent.append(line[:300])
                report(recent[-1])


def _archive(files: dict[str, bytes]) -> io.BytesIO:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    archive.seek(0)
    return archive
