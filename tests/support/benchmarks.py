"""Tasks in Harbor's format, and the results of `codeact eval`."""

import os

from tests.support.commands import events_of

BASE = os.environ.get("SANDBOX_BASE_CONTAINER_IMAGE", "python:3.12-slim")
REWARD_ITS_STATUS = "echo $(($? == 0)) > /logs/verifier/reward.txt"


def results(folder):
    rows = events_of((folder / "results.jsonl").read_text())
    assert len({row["id"] for row in rows}) == len(rows)
    return {row["id"]: row for row in rows}


def outcomes(folder):
    return {name: row["outcome"] for name, row in results(folder).items()}


def write_task(folder, config="", test="true", solution="true", files=None):
    """Write a task whose reward is 1 if `test` succeeds. Without a Dockerfile, it runs on the suite's base image.

    `config` goes on from the table `[environment]`.
    """
    files = files or {}
    image = "" if "environment/Dockerfile" in files else f'docker_image = "{BASE}"'
    usual = {
        "task.toml": f"[environment]\n{image}\n{config}\n",
        "instruction.md": "Do it.\n",
        "solution/solve.sh": f"#!/bin/bash\n{solution}\n",
        "tests/test.sh": f"#!/bin/bash\n(\nset -ex\n{test}\n)\n{REWARD_ITS_STATUS}\n",
    }
    for name, text in (usual | files).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
