"""Tasks for real Harbor. A task's steps share one install, which is the slow part of a trial."""

import json
import os
from typing import NamedTuple

from evaluation.speed.harbor import run_harbor, trials_in
from tests.support.needs import need, need_backend

PYTHON_IMAGE = os.environ.get("SANDBOX_BASE_CONTAINER_IMAGE", "python:3.12-slim")


class Step(NamedTuple):
    instruction: str
    check: str
    """A script that must pass for a reward of 1."""
    seconds: int = 200


def need_harbor():
    need(os.environ.get("CODEACT_TEST_HARBOR"), "CODEACT_TEST_HARBOR does not name Harbor's command; see .ci/harbor-up")
    need_backend("docker")


def write_task(folder, dockerfile, steps, config="", files=None):
    texts = {f"environment/{name}": text for name, text in {"Dockerfile": dockerfile, **(files or {})}.items()}
    for name, step in steps.items():
        config += f'\n[[steps]]\nname = "{name}"\nagent.timeout_sec = {step.seconds}\n'
        texts[f"steps/{name}/instruction.md"] = step.instruction
        texts[f"steps/{name}/tests/test.sh"] = (
            f"#!/bin/bash\n(set -ex\n{step.check}\n)\necho $(($? == 0)) >/logs/verifier/reward.txt\n"
        )
    for name, text in {"task.toml": config, **texts}.items():
        path = folder / "task" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder / "task"


def run_trial(task, model, *arguments, **variables):
    """Return the trial's result, and its steps by name, each with its `folder`."""
    done = run_harbor(task, model, task.parent, *arguments, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    [trial] = trials_in(task.parent).values()
    steps = {step["step_name"]: step for step in trial["step_results"] or ()}
    for name, step in steps.items():
        step["folder"] = trial["folder"] / "steps" / name
    return trial, steps


def assert_solved(step, exception=None):
    assert exception_of(step) == exception, step["exception_info"]
    assert step["verifier_result"]["rewards"] == {"reward": 1}, (
        step["folder"] / "verifier/test-stdout.txt"
    ).read_text()


def exception_of(result):
    return result["exception_info"] and result["exception_info"]["exception_type"]


def trajectory_of(step):
    return json.loads((step["folder"] / "agent" / "trajectory.json").read_text())


def outputs_of(step):
    observations = [each["observation"] for each in trajectory_of(step)["steps"] if "observation" in each]
    return [result["content"] for each in observations for result in each["results"]]
