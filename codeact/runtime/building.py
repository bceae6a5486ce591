"""Runs a build on the Docker engine, with the host's certificates and time zone, and passes on its progress."""

import copy
import gzip
import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import certifi
import docker
from docker.errors import APIError

from codeact.errors import SandboxError
from codeact.runtime.certificates import CERTIFICATE_VARIABLES, host_certificates
from codeact.runtime.dockerfile import Dockerfile
from codeact.runtime.engine import explaining
from codeact.runtime.pulling import find_or_pull, foreign_platform
from codeact.text import decode_text

_SILENT_BUILD_SECONDS = 1800
_SHOWN_LINES = 20  # BuildKit ends its output with a dozen lines of its own.
_BUILDER_NOISE = re.compile(r"--->|Removing intermediate|Successfully (built|tagged)|#\d+ (DONE|CACHED|sha256:)")
_COLOUR = re.compile(r"\x1b\[\d*m")
_LACKS_BUILDKIT = re.compile(r"buildx component is missing|dockerfile parse error|unknown flag", re.IGNORECASE)
_LINE_NUMBER = re.compile(r"parse error (on )?line \d|Dockerfile:\d")
_OUR_FOLDER = ".codeact-build"
"""Where the files that we add lie in the build context."""
_BUNDLE = "/etc/codeact-build/certificates.pem"


class _BuildFailed(Exception):
    """The build failed. The message is the builder's final error."""


def build_image(
    api: docker.APIClient,
    context: Mapping[str, bytes] | IO[bytes],
    tag: str,
    report: Callable[[str], None],
    *,
    failure: str,
    advice: str = "",
    arguments: Mapping[str, str] | None = None,
    network: str | None = None,
    target: str | None = None,
    dockerfile: str | None = None,
) -> None:
    """Build `tag` from files given by name, or from a tar archive, to which ours are appended.

    `dockerfile` is the text to build, by default that of the context's `Dockerfile`.
    If the build fails, the `SandboxError` says `failure`, the last lines of output, and `advice`.
    """
    with tempfile.TemporaryFile() as scratch:
        archive = _archive(context, scratch) if isinstance(context, Mapping) else context
        recipe = Dockerfile(_dockerfile_in(archive, failure) if dockerfile is None else dockerfile, arguments or {})
        platforms = [foreign_platform(api, find_or_pull(api, base, report)) for base in recipe.bases()]
        platform = next(filter(None, platforms), None)
        preamble, files = _host_preamble()
        files["Dockerfile"] = recipe.with_preamble(preamble).encode()
        _append(archive, {f"{_OUR_FOLDER}/{name}": content for name, content in files.items()})
        options = {"tag": tag, "network": network, "target": target, "platform": platform}
        feature = recipe.buildkit_feature()
        if feature:
            output = _build_with_buildkit(archive, recipe, options)
        else:
            output = _build_with_classic_builder(api, archive, recipe, options)
        recent: deque[str] = deque(maxlen=_SHOWN_LINES)
        try:
            for text in output:
                for line in map(str.strip, _COLOUR.sub("", text).splitlines()):
                    if line and not _BUILDER_NOISE.match(line):
                        recent.append(line[:300])
                        report(recent[-1])
        except _BuildFailed as error:
            shown = "".join(f"  {line}\n" for line in [*recent, str(error)])
            if preamble and _LINE_NUMBER.search(shown):
                shown += f"  (Line numbers count {len(preamble)} lines that codeact adds after each FROM.)\n"
            raise SandboxError(f"{failure}:\n{shown}{_diagnosis(shown, feature, platform) or advice}".strip()) from None


def _diagnosis(output: str, feature: str | None, platform: str | None) -> str | None:
    if platform and "exec format error" in output:
        return (
            f"The base is made for {platform}, which this engine can neither run nor emulate. "
            "Choose an image for your processor, or install QEMU's binfmt handlers, as Docker Desktop has them."
        )
    if feature and (not shutil.which("docker") or _LACKS_BUILDKIT.search(output)):
        return (
            f"The Dockerfile uses {feature}, which needs BuildKit. Install Docker 23 or later with its buildx plugin, "
            "or build the image elsewhere and give its name to --image."
        )
    return None


def _build_with_classic_builder(
    api: docker.APIClient, archive: IO[bytes], recipe: Dockerfile, options: Mapping[str, Any]
) -> Iterator[str]:
    # The bases have been pulled. The SDK would still ask every credential helper, and fail if one is broken.
    anonymous: Any = copy.copy(api)
    vars(anonymous).update(vars(api), _set_auth_headers=lambda _: None)
    unfinished_line = ""
    with explaining(f"build {options['tag']}"):
        updates = anonymous.build(
            fileobj=archive,
            custom_context=True,
            dockerfile=f"{_OUR_FOLDER}/Dockerfile",
            buildargs=dict(recipe.arguments),
            tag=options["tag"],
            network_mode=options["network"],
            target=options["target"],
            platform=options["platform"],
            timeout=_SILENT_BUILD_SECONDS,
            forcerm=True,
            decode=True,
        )
        try:
            for update in updates:
                if "error" in update:
                    yield unfinished_line
                    raise _BuildFailed(update["error"])
                lines, _, unfinished_line = (unfinished_line + update.get("stream", "")).rpartition("\n")
                yield lines
        except APIError as error:  # This is how a mistake in the Dockerfile's syntax arrives.
            raise _BuildFailed(error.explanation) from None


def _build_with_buildkit(archive: IO[bytes], recipe: Dockerfile, options: Mapping[str, Any]) -> Iterator[str]:
    """Build with BuildKit, and yield its output. The SDK cannot drive BuildKit, so the `docker` command does."""
    if not (program := shutil.which("docker")):
        raise _BuildFailed("The command `docker` is not installed.")
    command = [program, "build", "--progress=plain", f"--file={_OUR_FOLDER}/Dockerfile"]
    command += [f"--{name}={value}" for name, value in options.items() if value]
    command += [f"--build-arg={name}={value}" for name, value in recipe.arguments.items()]
    with tempfile.TemporaryFile() as stdin:
        with gzip.open(stdin, "wb", compresslevel=1) as packed:  # The command mistakes some plain archives for text.
            shutil.copyfileobj(archive, packed)
        stdin.seek(0)
        with subprocess.Popen(
            [*command, "-"],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"DOCKER_BUILDKIT": "1"},
            encoding="utf-8",
            errors="replace",
        ) as process:
            yield from process.stdout or ()
    if process.returncode:
        raise _BuildFailed(f"`docker build` ended with status {process.returncode}.")


def _host_preamble() -> tuple[list[str], dict[str, bytes]]:
    """Return the lines that give a stage the host's certificates and time zone, and the files that they copy.

    They set build arguments, which every `RUN` sees as variables and which a container does not inherit.
    """
    files = {}
    preamble = []
    if certificates := host_certificates():
        # Most of the variables replace the usual authorities, so those are in the bundle too.
        files["trust/certificates.pem"] = certificates.encode() + Path(certifi.where()).read_bytes()
        files["trust/apt.conf"] = f'Acquire::https::CaInfo "{_BUNDLE}";\n'.encode()
        folder = os.path.dirname(_BUNDLE)
        preamble.append(f"COPY {_OUR_FOLDER}/trust {folder}")
        variables = " ".join(f"{name}={_BUNDLE}" for name in CERTIFICATE_VARIABLES)
        preamble.append(f"ARG APT_CONFIG={folder}/apt.conf {variables}")
    zone = os.environ.get("TZ", "")
    if re.fullmatch(r"[\w+:,./-]+", zone):
        preamble.append(f"ARG TZ={zone}")
    return preamble, files


def _dockerfile_in(archive: IO[bytes], failure: str) -> str:
    archive.seek(0)
    with tarfile.open(fileobj=archive) as tar:
        file = tar.extractfile("Dockerfile") if "Dockerfile" in tar.getnames() else None
        if not file:
            raise SandboxError(f"{failure}: there is no Dockerfile.")
        return decode_text(file.read(), "The Dockerfile")


def _archive(files: Mapping[str, bytes], archive: IO[bytes]) -> IO[bytes]:
    tarfile.open(fileobj=archive, mode="w").close()
    _append(archive, files)
    return archive


def _append(archive: IO[bytes], files: Mapping[str, bytes]) -> None:
    archive.seek(0)
    with tarfile.open(fileobj=archive, mode="a") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    archive.seek(0)
