"""Finds and reads microagents' files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from codeact.config.schema import Settings
from codeact.errors import ConfigError
from codeact.paths import bundled, config_folder, is_file_inside
from codeact.text import read_text

MAX_CHARS = 100_000
_MAX_FILES = 2000
# From the farthest to the nearest.
_WORKSPACE_FOLDERS = (".agents/skills", ".openhands/skills", ".openhands/microagents", ".codeact/microagents")
_ROOT_FILES = (".cursorrules", "claude.md", "agents.md")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Microagent:
    name: str
    kind: Literal["always", "knowledge", "task", "skill"]
    path: Path
    body: str
    description: str
    triggers: tuple[str, ...]
    inputs: dict[str, str | None]
    """Each with its default."""


def load_all(settings: Settings, warnings: list[str]) -> list[Microagent]:
    found: dict[str, Microagent] = {}
    for path, boundary in _paths(settings.core.workspace_base) if settings.agent.use_microagents else ():
        try:
            if not is_file_inside(path, boundary):
                raise ConfigError(f"{path} is not a file inside {boundary}.")
            microagent = _read(path)
            found[microagent.name.casefold()] = microagent
        except ConfigError as error:
            warnings.append(f"A microagent was left out: {error}")
    disabled = {name.casefold() for name in settings.agent.disabled_microagents}
    return [each for name, each in found.items() if name not in disabled and each.body]


def _paths(workspace: Path) -> Iterator[tuple[Path, Path]]:
    """Each with the folder that a link may not lead out of."""
    for folder in (bundled("microagents"), config_folder() / "microagents"):
        yield from ((path, Path("/")) for path in _markdown_in(folder, follow_links=True))
    with os.scandir(workspace) as entries:
        yield from (
            (Path(each), workspace) for each in sorted(e.path for e in entries if e.name.lower() in _ROOT_FILES)
        )
    for name in _WORKSPACE_FOLDERS:
        if Path(os.path.realpath(workspace / name)).is_relative_to(workspace):
            yield from ((path, workspace) for path in _markdown_in(workspace / name, follow_links=False))


def _markdown_in(folder: Path, follow_links: bool) -> Iterator[Path]:
    for _, (parent, folders, files) in zip(range(_MAX_FILES), os.walk(folder, followlinks=follow_links), strict=False):
        skills = [name for name in files if name.lower() == "skill.md"]
        folders[:] = [] if skills else sorted(name for name in folders if not name.startswith("."))
        wanted = skills or [name for name in files if re.fullmatch(r"(?i)(?!readme\.|\.).*\.md", name)]
        yield from (Path(parent, name) for name in sorted(wanted)[:_MAX_FILES])


def _read(path: Path) -> Microagent:
    if len(text := read_text(path)) > MAX_CHARS:
        raise ConfigError(f"{path} is over the limit of {MAX_CHARS:,} characters. Split it.")
    front = None if path.name.lower() in _ROOT_FILES else _FRONT_MATTER.match(text)
    fields = _fields(front[1], path) if front else {}
    is_skill = path.name.lower() == "skill.md"
    triggers = tuple(
        filter(None, (each.strip() for each in _listed(fields, "triggers", path) if isinstance(each, str)))
    )
    inputs = dict(_input(each, path) for each in _listed(fields, "inputs", path))
    name, description = (
        " ".join(each.split()) if isinstance(each := fields.get(key), str) else "" for key in ("name", "description")
    )
    return Microagent(
        name or (path.parent.name if is_skill else path.stem.lstrip(".")),
        "skill" if is_skill else "task" if "inputs" in fields else "knowledge" if triggers else "always",
        path,
        text[front.end() if front else 0 :].strip(),
        description,
        triggers,
        inputs,
    )


def _fields(front_matter: str, path: Path) -> dict[str, Any]:
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader) or {}  # All text, so that `no` or `3.10` stays a word.
    except (yaml.YAMLError, RecursionError) as error:
        line = f" at line {mark.line + 2}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ConfigError(
            f"{path} has front matter that is not valid YAML{line}. Mend it, or quote the value."
        ) from None
    if not isinstance(fields, dict):
        raise ConfigError(f"{path} has front matter without keys. Write lines such as `triggers: [git]`.")
    return {key.strip().lower(): value for key, value in fields.items()}


def _listed(fields: dict[str, Any], key: str, path: Path) -> list[Any]:
    value = fields.get(key) or []
    if isinstance(value, dict):
        raise ConfigError(f"{path} has a table as its {key}. Write a list: [one, two].")
    return [] if value in ("null", "~") else value.split(",") if isinstance(value, str) else list(value)


def _input(entry: Any, path: Path) -> tuple[str, str | None]:
    name, default = (entry.get("name"), entry.get("default")) if isinstance(entry, dict) else (entry, None)
    if not isinstance(name, str):
        raise ConfigError(f"{path} has an input without a name. Write `- name: BRANCH`.")
    return name.strip(), default if isinstance(default, str) else None
