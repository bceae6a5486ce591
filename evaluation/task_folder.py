"""Reads the folder of a task in Harbor's format, and packs its files for the machine that runs it."""

import base64
import codecs
import hashlib
import io
import json
import os
import tarfile
import tomllib
from pathlib import Path

from docker.utils.build import PatternMatcher

from codeact.errors import ConfigError
from codeact.text import read_text

from .records import Task
from .task_config import needs_harbor, parse_config

_MAX_PART_BYTES = {"environment": 1024**3, "solution": 30 * 1024**2, "tests": 30 * 1024**2}
_UNSUPPORTED_FILES = (
    "environment/docker-compose.yaml",
    "trajectory.json",
    "tests/**/.harborignore",
    "solution/**/.harborignore",
)


def read_task(folder: Path) -> Task:
    """Return the task in this folder. If it cannot be run, its `problem` says why, and the other tasks go on."""
    task: Task = {"id": folder.resolve().name, "folder": str(folder)}
    try:
        task["config"] = json.loads(json.dumps(tomllib.loads(read_text(folder / "task.toml")), default=str))
        for key, path in (("instruction", folder / "instruction.md"), ("test", folder / "tests" / "test.sh")):
            if path.is_file():
                task[key] = read_text(path)
        _check(folder, task)
        task["files"] = _digest_of_files(folder)
    except tomllib.TOMLDecodeError as error:
        task["problem"] = f"{folder}/task.toml is not valid TOML: {error}. Correct it."
    except ConfigError as error:
        task["problem"] = str(error)
    except OSError as error:
        task["problem"] = _unreadable(error)
    return task


def with_archives(task: Task) -> Task:
    """Return the task with an archive of each of its three folders."""
    folder = Path(task["folder"])
    try:
        return task | {
            "environment": _archive(folder / "environment", _ignored_by_docker(folder / "environment")),
            "solution": _archive(folder / "solution", []),
            "tests": _archive(folder / "tests", []),
            "has_dockerfile": (folder / "environment" / "Dockerfile").is_file(),
            "mended_files": _mended_files(folder),
            "has_solution": (folder / "solution" / "solve.sh").is_file(),
        }
    except ConfigError as error:
        return task | {"problem": str(error)}
    except OSError as error:
        return task | {"problem": _unreadable(error)}


def _check(folder: Path, task: Task) -> None:
    config = parse_config(task["config"])
    features = config.unsupported()
    features += [str(path.relative_to(folder)) for pattern in _UNSUPPORTED_FILES for path in folder.glob(pattern)]
    for part in (folder / "tests", folder / "solution"):
        links = [path for path in part.rglob("*") if path.is_symlink() and _leads_out(path, part)]
        features += [f"the link {path.relative_to(folder)} out of its folder" for path in links]
    if features:
        raise needs_harbor(features)
    if "instruction" not in task:
        raise ConfigError(f"{folder} has no instruction.md. Add one that tells the agent what to do.")
    if "test" not in task:
        raise ConfigError(f"{folder} has no tests/test.sh. Add one that writes /logs/verifier/reward.txt.")
    if not (config.environment.docker_image or (folder / "environment" / "Dockerfile").is_file()):
        raise ConfigError(f"{folder} has no environment/Dockerfile. Add one, or set [environment] docker_image.")
    for name, limit in _MAX_PART_BYTES.items():
        if sum(path.lstat().st_size for path in (folder / name).rglob("*")) > limit:
            raise needs_harbor([f"over {limit >> 20} MiB in {name}/"])


def _mended_files(folder: Path) -> list[str]:
    """Name the files that work here although they were saved on Windows, and would not work in Harbor."""
    names = []
    for name in ("task.toml", "solution/solve.sh", "tests/test.sh"):
        data = (folder / name).read_bytes() if (folder / name).is_file() else b""
        if data.startswith(codecs.BOM_UTF8) or (name.endswith(".sh") and b"\r\n" in data):
            names.append(name)
    return names


def _leads_out(link: Path, folder: Path) -> bool:
    return link.readlink().is_absolute() or not Path(os.path.realpath(link)).is_relative_to(folder.resolve())


def _digest_of_files(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for part in _MAX_PART_BYTES for path in (folder / part).rglob("*")):
        if path.is_file() and not path.is_symlink() and path.parent.name != "__pycache__":
            with path.open("rb") as file:
                digest.update(bytes(path.relative_to(folder)) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _unreadable(error: OSError) -> str:
    return f"Cannot read {error.filename}: {error.strerror}. Check that file."


def _ignored_by_docker(folder: Path) -> list[str]:
    if not ((folder / "Dockerfile").is_file() and (folder / ".dockerignore").is_file()):
        return []
    lines = [line.strip() for line in read_text(folder / ".dockerignore").split("\n")]
    return [*(line for line in lines if line and not line.startswith("#")), "!Dockerfile"]


def _archive(folder: Path, ignored: list[str]) -> str:
    """Return the folder as a tar archive in base64, or nothing if it has no files.

    A script that was saved on Windows loses its byte order mark and its carriage returns.
    """
    names = sorted(PatternMatcher(ignored).walk(str(folder))) if folder.is_dir() else []
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in names:
            path = folder / name
            member = tar.gettarinfo(path, name).replace(uid=0, gid=0, uname="", gname="")
            data = path.read_bytes() if member.isfile() else b""
            if path.name in ("test.sh", "solve.sh"):
                data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            member.mtime = int(member.mtime)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return base64.b64encode(archive.getvalue()).decode() if names else ""
