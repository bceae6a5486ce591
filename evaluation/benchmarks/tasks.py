"""A folder of tasks in Harbor's format. The tests enter the sandbox only after the agent has stopped."""

import base64
import json
import math
import os
import re
import shlex
from pathlib import Path
from typing import Any

from codeact.config.schema import SandboxSettings
from codeact.errors import ConfigError, SandboxError
from codeact.portal import in_thread

from ..containers import GIT_FOLDER, Container, container
from ..images import Image
from ..records import Task
from ..task_config import ANY_HOST, TaskConfig, filled, host_variables, is_root, needs_harbor, parse_config
from ..task_folder import read_task, with_archives
from ..trial import SOLUTION_FAILED, Trial, Verdict

_BUNDLED_TASKS = Path(__file__).parents[1] / "tasks"
_MAX_TASKS_WITH_KEPT_IMAGES = 10  # A few tasks are often run again, and their images take little room.
_CANARY = re.compile(r"\A([ \t]*(<!--.*canary.*-->[ \t]*|#.*canary.*)(\n|\Z))*([ \t]*\n)*", re.IGNORECASE)
_LOGS = "/logs/agent /logs/artifacts /logs/verifier"
_SOLUTION_LOG = "/logs/agent/oracle.txt"
_TEST_LOG = "/logs/verifier/test-stdout.txt"
_REWARD_JSON = "/logs/verifier/reward.json"
_REWARD_TEXT = "/logs/verifier/reward.txt"


def load(data: Path | None) -> list[Task]:
    root = data or _BUNDLED_TASKS
    # A folder that lacks only its task.toml is a broken task, which must not drop out of the total unseen.
    signs = ("task.toml", "*/task.toml", "*/instruction.md")
    folders = sorted({path.parent for pattern in signs for path in root.glob(pattern)})
    return [read_task(folder) | {"keeps_images": len(folders) <= _MAX_TASKS_WITH_KEPT_IMAGES} for folder in folders]


def identity(tasks: list[Task]) -> dict[str, Any]:
    """Return what must be the same for a run to go on. Where the tasks lie is no part of it."""
    keys = ("id", "config", "instruction", "test")
    return {
        "data": [{key: task[key] for key in keys if key in task} for task in tasks],
        "source": [task.get("files") for task in tasks],
    }


def packed(task: Task) -> Task:
    """Return the task with what the machine that runs it may not have: its files, and which variables are set here."""
    if "problem" in task:
        return task
    config = parse_config(task["config"])
    asked_for = host_variables(config.environment.env, config.verifier.env, config.solution.env)
    return with_archives(task) | {"set_by_user": sorted(asked_for & os.environ.keys())}


async def attempt(task: Task, trial: Trial) -> Verdict:
    if "problem" in task:
        raise ConfigError(task["problem"])
    if trial.mode == "oracle" and not task["has_solution"]:
        raise ConfigError("The task has no solution/solve.sh. Add one, or leave out --oracle.")
    config = parse_config(task["config"])
    users = trial.settings.sandbox
    variables = filled(config.environment.env, users.secrets, task["set_by_user"])
    test_variables = filled(config.verifier.env, users.secrets, task["set_by_user"])
    solution_table = config.solution.env if trial.mode == "oracle" else {}
    solution_variables = filled(solution_table, users.secrets, task["set_by_user"])
    image = await _image(task, config, trial)
    workdir = config.environment.workdir or image.workdir
    not_for_the_agent = host_variables(config.verifier.env, config.solution.env)
    not_for_the_agent -= host_variables(config.environment.env)
    agents_network = _network(config.agent_hosts, config, users)
    tests_network = _network(config.verifier_hosts, config, users)
    fixed = {
        "sandbox.network": agents_network[0],
        "sandbox.allow_hosts": agents_network[1],
        "sandbox.secrets": tuple(name for name in users.secrets if name not in not_for_the_agent),
    }
    limits = {
        "sandbox.cpus": config.environment.cpus,
        "sandbox.memory": f"{math.ceil(config.environment.memory_mib or image.engine_memory_mib)}m",
    }
    async with container(trial, image, workdir, variables, fixed, limits, for_agent=True) as box:
        await box.must(f"mkdir -p {_LOGS} && chmod 777 {_LOGS}")
        await box.must(f"rm -f {GIT_FOLDER}/config; [ -s ~/.gitconfig ] || rm -f ~/.gitconfig")
        if not task["has_dockerfile"] and task["environment"]:
            await _unpack(box, task["environment"], workdir)
        await trial.work(_CANARY.sub("", task["instruction"]), config.agent.timeout_sec)
        remark = await _solve(box, task, trial, config, solution_variables) if trial.mode == "oracle" else ""
        missed_by_work = await box.missed_network(config.agent_hosts)
        if tests_network != agents_network:
            await box.sandbox.aset_network(*tests_network)
        verdict = await _verify(box, task, trial, config, test_variables)
    if missed_by_work and not verdict.is_resolved:
        if trial.mode == "oracle":
            raise SandboxError(f"{remark}The solution did not pass, and {missed_by_work}")
        remark = f"While the agent worked, {missed_by_work} "
    if task["mended_files"]:
        names = " and ".join(task["mended_files"])
        remark += f"Harbor would stumble over the byte order mark or the Windows line ends of {names}. "
    verdict.reason = remark + verdict.reason
    return verdict


async def _image(task: Task, config: TaskConfig, trial: Trial) -> Image:
    """Pull or build the task's image. Our worker takes the place of its entry point, and runs as root."""
    if name := config.environment.docker_image:
        image = await in_thread(trial.images.pull, name, task["keeps_images"])
    else:
        image = await in_thread(trial.images.build, base64.b64decode(task["environment"]), task["keeps_images"])
    is_present = {
        "ENTRYPOINT": image.has_entrypoint,
        "HEALTHCHECK": image.has_healthcheck,
        f"USER {image.user}": not is_root(image.user) and None in (config.agent.user, config.verifier.user),
    }
    if features := [f"{feature} in its image" for feature, value in is_present.items() if value]:
        raise needs_harbor(features)
    return image


def _network(hosts: tuple[str, ...], config: TaskConfig, users: SandboxSettings) -> tuple[Any, tuple[str, ...]]:
    """Return the network and the allowed hosts for one phase. The user's `--network` never opens what a task closes."""
    if users.network == "none":
        return "none", users.allow_hosts
    if ANY_HOST not in hosts:
        return "none", (*hosts, *users.allow_hosts)
    return (users.network if config.agent_hosts == config.verifier_hosts else "web"), users.allow_hosts


async def _solve(box: Container, task: Task, trial: Trial, config: TaskConfig, variables: dict[str, str]) -> str:
    """Run the reference solution, and return a sentence on how it failed, if it did."""
    await _unpack(box, task["solution"], "/solution")
    script = f"chmod +x /solution/solve.sh; /solution/solve.sh > {_SOLUTION_LOG} 2>&1"
    seconds = trial.seconds_allowed(config.agent.timeout_sec)
    ran = await box.run(box.as_in_image(script, {"DEBIAN_FRONTEND": "noninteractive"} | variables), seconds)
    trial.logs[".solution.log"] = await box.read_log(_SOLUTION_LOG) + ran.text
    if ran.exit_code == 0:
        return ""
    trial.stop = SOLUTION_FAILED
    if ran.is_error:
        return f"The solution did not end in {seconds:g} s. "
    return f"The solution exited with status {ran.exit_code}. "


async def _verify(box: Container, task: Task, trial: Trial, config: TaskConfig, variables: dict[str, str]) -> Verdict:
    await box.must(f"mkdir -p {_LOGS}; rm -rf {_REWARD_JSON} {_REWARD_TEXT} {_TEST_LOG}")
    await _unpack(box, task["tests"], "/tests")
    script = f"chmod +x /tests/test.sh; /tests/test.sh > {_TEST_LOG} 2>&1"
    ran = await box.run(box.as_in_image(script, variables), config.verifier.timeout_sec)
    log = await box.read_log(_TEST_LOG) + ran.text
    trial.logs[".log"] = log
    missed = await box.missed_network(config.verifier_hosts)
    rewards = None if ran.is_error else await _rewards(box)
    reward = rewards.get("reward", min(rewards.values())) if rewards else 0
    if reward < 1 and missed:
        raise SandboxError(f"The tests did not pass, and {missed}")
    if ran.is_error:
        return Verdict(False, f"The tests did not end in {config.verifier.timeout_sec:g} s.", reward=0)
    if not rewards:
        raise SandboxError(
            f"tests/test.sh wrote no number to {_REWARD_TEXT}, and no reward.json that holds only numbers: "
            f"{log.strip()[-300:]}"
        )
    parts = f" ({', '.join(f'{name} {_shown(value)}' for name, value in rewards.items())})" if len(rewards) > 1 else ""
    return Verdict(reward >= 1, f"The reward is {_shown(reward)}{parts}. {log.strip()[-300:]}".strip(), reward=reward)


def _shown(reward: float) -> str:
    """A reward just below 1 fails, so it is never rounded."""
    return repr(reward).removesuffix(".0")


async def _rewards(box: Container) -> dict[str, float] | None:
    """Return the rewards by name, unless one is no number. If there is a JSON file, only that one counts."""
    try:
        if (await box.run(f"test -e {_REWARD_JSON}")).exit_code == 0:
            rewards = json.loads(await box.read(_REWARD_JSON))
        else:
            rewards = {"reward": float(await box.read(_REWARD_TEXT))}
        if isinstance(rewards, dict) and all(map(math.isfinite, rewards.values())):
            return {name: float(value) for name, value in rewards.items()}
    except (ValueError, TypeError, OverflowError):
        pass
    return None


async def _unpack(box: Container, archive: str, folder: str) -> None:
    """Add the archive's files to the folder. Those that the image has there stay, as they do under Harbor."""
    await box.must(f"mkdir -p {shlex.quote(folder)} && base64 -d | tar -xC {shlex.quote(folder)}", archive)
