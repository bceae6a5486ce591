"""A run's folder. Each result is on disk before the next is taken, so a run can go on after any stop."""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from codeact.errors import ConfigError
from codeact.events import Record, Usage

FORMAT = {"format": "codeact-evaluation", "version": 1}


class AttemptRow(Record):
    """How one of several attempts at a task was graded."""

    resolved: bool
    reason: str
    stop: str


class Row(Record):
    """The result of one task, which is one line of results.jsonl."""

    id: str
    outcome: Literal["resolved", "failed", "error"]
    """`error` means that the infrastructure failed, which says nothing about the model."""
    resolved: bool = False
    reason: str
    answer: str = ""
    reward: float | None = Field(default=None, exclude_if=lambda reward: reward is None)
    stop: str = ""
    steps: int = 0
    usage: Usage = Usage()
    cost: float | None = 0.0
    seconds: float = 0
    files: tuple[str, ...] = ()
    attempts: tuple[AttemptRow, ...] = Field(default=(), exclude_if=lambda attempts: not attempts)
    """With `--attempts`, each of them. The verdict above is then that of the one that the check picked."""
    task_digest: str | None = Field(default=None, exclude_if=lambda digest: digest is None)
    """It tells whether the task is still the one that got this verdict."""


def read_run(folder: Path) -> tuple[dict[str, Any], list[Row]]:
    """Return a run's settings and its results. Skip a last line that has no newline, since a crash cut it short."""
    try:
        described = json.loads((folder / "run.json").read_bytes())
        if described["version"] > FORMAT["version"]:
            raise ConfigError(f"{folder} was written by a later version of codeact. Upgrade to open it.")
        lines = (folder / "results.jsonl").read_bytes().split(b"\n")[:-1]
    except (OSError, ValueError, LookupError, TypeError):
        raise ConfigError(
            f"{folder} holds no run of `codeact eval`: its run.json or results.jsonl is missing or damaged."
        ) from None
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            rows.append(Row.model_validate_json(line))
        except ValidationError:
            raise ConfigError(f"{folder}/results.jsonl is damaged at line {number}. Remove that line.") from None
    return described, rows


class Results:
    """The folder of one run, which this process locks and adds results to."""

    def __init__(self, folder: Path, described: dict[str, Any], task_digests: Mapping[str, str]) -> None:
        self.folder = folder
        self._task_digests = task_digests
        self.described = FORMAT | described
        (folder / "trajectories").mkdir(parents=True, exist_ok=True)
        try:
            # The descriptor is never closed, so the lock lasts until the process ends.
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"Another run is writing to {folder}. Let it end, or choose another --out.") from None
        (folder / "results.jsonl").touch()
        earlier: dict[str, Any] = {}
        self.rows: list[Row] = []
        if (folder / "results.jsonl").stat().st_size:
            earlier, self.rows = read_run(folder)
        graded = [row for row in self.rows if row.outcome != "error"]
        edited = [row.id for row in graded if row.task_digest and row.task_digest != task_digests.get(row.id)]
        if not edited and all(row.task_digest for row in graded):  # A task that has no verdict yet may be mended.
            earlier |= {key: described[key] for key in ("data", "source") if key in described}
            self.rows = [row for row in self.rows if row.id in task_digests]
        changed = differences(earlier, self.described)
        if changed and graded:
            changed += [f"the task {name} has changed or is gone" for name in edited[:1]]
            raise ConfigError(f"{folder} holds results of other settings ({'; '.join(changed)}). Choose another --out.")
        self.replace("run.json", json.dumps(self.described, indent=2))

    def forget_errors(self, ids: set[str]) -> None:
        """Drop the errors of these tasks, so that they run again and still end with one result each."""
        self.rows = [row for row in self.rows if row.outcome != "error" or row.id not in ids]
        self.replace("results.jsonl", "".join(f"{row.model_dump_json()}\n" for row in self.rows))

    def add(self, row: Row, files: Mapping[str, str]) -> None:
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", row.id)[:100]
        if stem != row.id:
            stem += f"-{hashlib.sha256(row.id.encode()).hexdigest()[:6]}"
        for suffix, text in files.items():
            self.replace(f"trajectories/{stem}{suffix}", text)
        names = tuple(f"trajectories/{stem}{suffix}" for suffix in files)
        row = row.model_copy(update={"files": names, "task_digest": self._task_digests[row.id]})
        with (self.folder / "results.jsonl").open("ab") as file:
            file.write(f"{row.model_dump_json()}\n".encode())
            file.flush()
            os.fsync(file.fileno())
        self.rows.append(row)

    def replace(self, name: str, text: str) -> None:
        draft = self.folder / ".draft"
        with draft.open("wb") as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / name)


def digest(value: Any) -> str:
    """Return a short text that changes whenever this JSON value does."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


def differences(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    old, new = ({**each, "settings": None, **each.get("settings", {})} for each in (one, other))
    keys = {*old, *new}
    if "source" not in old or "source" not in new:  # Earlier versions did not record it.
        keys.discard("source")
    return [f"{key}: {old.get(key)} and {new.get(key)}" for key in sorted(keys) if old.get(key) != new.get(key)]
