"""A folder of tasks in Harbor's format. The tests enter the sandbox only after the agent has stopped."""

import base64
import hashlib
import io
import json
import shlex
import tarfile
import tomllib
from pathlib import Path
from typing import Any

from codeact.errors import ConfigError, SandboxError
from codeact.portal import in_thread
from codeact.runtime import engine
from codeact.runtime.building import build_image
from codeact.runtime.pulling import find_image, find_or_pull
from codeact.text import read_text

from ..records import Task
from ..trial import Box, Trial, Verdict

_BUNDLED_TASKS = Path(__file__).parents[1] / "tasks"
_PARTS = ("environment", "solution", "tests")
_MAX_PART_BYTES = {"environment": 1024**3, "solution": 30 * 1024**2, "tests": 30 * 1024**2}


def load(data: Path | None) -> list[Task]:
    root = data or _BUNDLED_TASKS
    return [_task(path.parent) for path in sorted([*root.glob("task.toml"), *root.glob("*/task.toml")])]


def packed(task: Task) -> Task:
    """Return the task with its files, since the machine that runs it may not have them."""
    return task | {part: _archive(Path(task["folder"], part)) for part in _PARTS}


async def attempt(task: Task, trial: Trial) -> Verdict:
    environment = task["config"].get("environment", {})
    image, workdir = await in_thread(
        _image, task, trial.settings.sandbox.base_container_image, trial.settings.sandbox.build_network
    )
    workdir = environment.get("workdir") or workdir or "/"
    fixed = {
        "sandbox.backend": "docker",
        "sandbox.base_container_image": image,
        "sandbox.mount_workspace": False,
        "core.workspace_mount_path_in_sandbox": workdir,
    }
    async with trial.sandbox(fixed, _requested_settings(environment), for_agent=True) as box:
        seconds = task["config"].get("agent", {}).get("timeout_sec")
        await trial.work(task["instruction"], seconds)
        if trial.mode == "oracle":
            await _unpack(box, task, "solution")
            await box.run("bash /solution/solve.sh", seconds or 1800)
        await _unpack(box, task, "tests")
        await box.must("rm -rf /logs/verifier; mkdir -p /logs/verifier")
        script = f"cd {shlex.quote(workdir)}; bash /tests/test.sh"
        ran = await box.run(script, task["config"].get("verifier", {}).get("timeout_sec", 600))
        written = await box.read("/logs/verifier/reward.txt") or await box.read("/logs/verifier/reward.json")
    if ran.is_error:
        return Verdict(False, "The tests did not end in time.", log=ran.text)
    try:
        reward = json.loads(written)
        if isinstance(reward, dict):
            reward = reward["reward"] if "reward" in reward else min(reward.values())
        reward = float(reward)
    except (ValueError, TypeError):
        raise SandboxError(f"tests/test.sh wrote no number to /logs/verifier/reward.txt: {ran.text[-500:]}") from None
    return Verdict(reward >= 1, f"The reward is {reward:g}. {ran.output.strip()[-300:]}".strip(), log=ran.text)


def _task(folder: Path) -> Task:
    try:
        config = json.loads(json.dumps(tomllib.loads(read_text(folder / "task.toml")), default=str))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{folder}/task.toml is not valid TOML: {error}.") from None
    if not (folder / "tests" / "test.sh").is_file():
        raise ConfigError(f"{folder} has no tests/test.sh. Add one that writes /logs/verifier/reward.txt.")
    for part, limit in _MAX_PART_BYTES.items():
        if sum(path.lstat().st_size for path in (folder / part).rglob("*")) > limit:
            raise ConfigError(
                f"{folder / part} is over the limit of {limit >> 20} MiB. Download large files in the Dockerfile."
            )
    task = {
        "id": folder.resolve().name,
        "folder": str(folder),
        "config": config,
        "instruction": read_text(folder / "instruction.md"),
    }
    return task | {"test": read_text(folder / "tests" / "test.sh")}


def _archive(folder: Path) -> str:
    """Return the folder as a tar archive in base64.

    The same files give the same bytes, so that an image is built once. A script that was saved on Windows loses its
    byte order mark and its carriage returns.
    """
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in sorted(folder.rglob("*")):
            member = tar.gettarinfo(path, path.relative_to(folder).as_posix()).replace(
                mtime=0, uid=0, gid=0, uname="", gname=""
            )
            data = path.read_bytes() if member.isfile() else b""
            if path.name in ("test.sh", "solve.sh"):
                data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return base64.b64encode(archive.getvalue()).decode()


def _image(task: Task, base: str, network: str | None) -> tuple[str, str]:
    """Build or pull the task's image, and return its name and its working directory.

    A Dockerfile may take the configured base as the argument BASE_IMAGE.
    """
    api = engine.connect()
    name = task["config"].get("environment", {}).get("docker_image")
    if name is None:
        name = f"codeact-project:{hashlib.sha256((base + task['environment']).encode()).hexdigest()[:16]}"
        if not find_image(api, name):
            build_image(
                api,
                io.BytesIO(base64.b64decode(task["environment"])),
                name,
                lambda _: None,
                failure=f"The image of {task['id']} could not be built",
                arguments={"BASE_IMAGE": base},
                network=network,
            )
    return name, find_or_pull(api, name, lambda _: None)["Config"].get("WorkingDir", "")


def _requested_settings(environment: dict[str, Any]) -> dict[str, Any]:
    is_open = environment.get("allow_internet", True) and environment.get("network_mode", "public") == "public"
    requested = {
        "sandbox.network": "web" if is_open else "none",
        "sandbox.allow_hosts": tuple(environment.get("allowed_hosts", ())),
    }
    memory = f"{environment['memory_mb']}m" if "memory_mb" in environment else environment.get("memory")
    return requested | ({"sandbox.memory": memory} if memory else {})


async def _unpack(box: Box, task: Task, part: str) -> None:
    await box.must(f"rm -rf /{part}; mkdir /{part}; base64 -d | tar -xC /{part}", task[part])
