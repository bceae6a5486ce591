"""Packs on the host all that codeact needs in a task's container, so that the container needs no network for it.

Each archive is made once, and serves every trial of the job that has the same platform.
"""

import asyncio
import functools
import gzip
import importlib.metadata
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement

from codeact.errors import SandboxError
from codeact.harbor.image import DOWNLOADED_MINOR, Image
from codeact.paths import bundled
from codeact.runtime.process import WORKER_FOLDER

_DATA = ("microagents", "prompts", "sandbox/image")
_ONLY_FOR_THE_SANDBOX = ("ipykernel", "jupyter-client", "pip")
_UV_SECONDS = 900
# With one thread, trials that start together wait for the first one's archives and do not make their own.
_packer = ThreadPoolExecutor(1)


async def archives_for(image: Image, compress: bool) -> list[Path]:
    """Return tar files of the folders `code`, `libraries` and `kernel`, and of `python` if the image needs one."""
    agent_minor = image.agent_python.minor if image.agent_python else DOWNLOADED_MINOR
    kernel_minor = image.kernel_python.minor if image.kernel_python else DOWNLOADED_MINOR
    kernel_requirements = (bundled("sandbox/image") / "requirements.txt").read_text("utf-8")
    jobs: list[Callable[[], Path]] = [
        _code,
        lambda: _packages("libraries", _agent_requirements(), image.wheel_platform, agent_minor),
        lambda: _packages("kernel", kernel_requirements, image.wheel_platform, kernel_minor),
    ]
    if image.agent_python is None:
        jobs.insert(0, lambda: _python(image.python_download))
    archives = [await asyncio.wrap_future(_packer.submit(job)) for job in jobs]
    if compress:
        return [await asyncio.wrap_future(_packer.submit(_compressed, archive)) for archive in archives]
    return archives


@functools.cache
def _code() -> Path:
    """Pack the code that is running here in a wheel's layout, whether it came from a wheel or is a checkout."""
    distribution = importlib.metadata.distribution("codeact")
    with tempfile.TemporaryDirectory() as metadata:
        Path(metadata, "METADATA").write_text(distribution.read_text("METADATA") or "", "utf-8")
        folders = {
            "code/codeact": Path(__file__).resolve().parents[1],
            "code/codeact_worker": WORKER_FOLDER,
            f"code/codeact-{distribution.version}.dist-info": Path(metadata),
        }
        return _archive(folders | {f"code/codeact/_data/{name}": bundled(name) for name in _DATA})


def _agent_requirements() -> str:
    """Return what codeact and its `mcp` extra need. codeact's own name is never looked up in an index."""
    lines = []
    for requirement in map(Requirement, importlib.metadata.requires("codeact") or ()):
        if requirement.marker and "extra" in str(requirement.marker):
            if not requirement.marker.evaluate({"extra": "mcp"}):
                continue
            requirement.marker = None
        if requirement.name not in ("codeact", *_ONLY_FOR_THE_SANDBOX):
            lines.append(str(requirement))
    return "\n".join(lines)


@functools.cache
def _packages(name: str, requirements: str, platform: str, minor: int) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "requirements.txt").write_text(requirements, "utf-8")
        arguments = ["pip", "install", "--target", name, "--requirements", "requirements.txt", "--only-binary", ":all:"]
        arguments += ["--python", sys.executable, "--python-version", f"3.{minor}", "--python-platform", platform]
        failure = (
            f"The packages that codeact needs on Python 3.{minor} and {platform} could not be fetched. "
            "Behind a mirror or a proxy, set UV_DEFAULT_INDEX, HTTPS_PROXY or SSL_CERT_FILE."
        )
        _uv(arguments, folder, failure)
        return _archive({name: Path(folder, name)})


@functools.cache
def _python(download: str) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        failure = (
            "The task's image has no Python from 3.11 to 3.14, and none could be fetched for it. "
            "Behind a mirror or a proxy, set UV_PYTHON_INSTALL_MIRROR, HTTPS_PROXY or SSL_CERT_FILE."
        )
        _uv(["python", "install", "--no-bin", "--install-dir", folder, download], folder, failure)
        return _archive({"python": next(Path(folder).glob("cpython-*")).resolve()})


def _uv(arguments: list[str], folder: str, failure: str) -> None:
    command = [sys.executable, "-m", "uv", "--quiet", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_UV_SECONDS)
    except subprocess.TimeoutExpired:
        raise SandboxError(f"{failure} uv did not end within {_UV_SECONDS} seconds.") from None
    if done.returncode:
        raise SandboxError(f"{failure} uv said: {done.stderr.decode(errors='replace').strip()[-2000:]}")


def _archive(folders: Mapping[str, Path]) -> Path:
    path = Path(_folder().name, f"{uuid.uuid4().hex}.tar")
    with tarfile.open(path, "w") as tar:
        for name, folder in folders.items():
            tar.add(folder, name, filter=_readable_by_all)
    return path


@functools.cache
def _compressed(archive: Path) -> Path:
    path = archive.with_suffix(".tar.gz")
    with archive.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)
    return path


def _readable_by_all(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Give each file to root, and let the task's user read it whatever the host's umask is."""
    if member.name.endswith("/__pycache__"):
        return None
    mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member.replace(mode=mode, uid=0, gid=0, uname="", gname="", deep=False)


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    """Return the folder of the archives, which is removed when Harbor exits."""
    return tempfile.TemporaryDirectory(prefix="codeact-harbor-")
