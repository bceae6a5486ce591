"""Reads one file of guidance, in our format or another agent's, into a `Microagent`."""

import contextlib
import dataclasses
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from codeact.errors import ConfigError
from codeact.microagents import globs
from codeact.microagents.front_matter import FrontMatter, split_front_matter
from codeact.microagents.locations import Format, Source
from codeact.microagents.problems import Problems
from codeact.text import well_formed

MAX_CHARS = 100_000
_KNOWN_BY_STEM = ("agents.md", "claude.md", ".cursorrules")
_SUFFIX = re.compile(r"(\.instructions|\.prompt)?\.(mdc?|toml|txt)$", re.IGNORECASE)
_GLOB_KEYS = ("globs", "paths", "applyTo", "fileMatchPattern")
_EVERY_FILE = ("*", "**", "**/*")
_UNSUPPORTED_KEYS = ("allowed-tools", "disallowed-tools", "tools", "mcp_tools", "model", "effort", "context", "hooks")
_NO_IMPLICIT_USE = re.compile(r"^[^#\n]*\ballow_implicit_invocation: *false\b", re.MULTILINE | re.IGNORECASE)
_COPILOT_INPUT = re.compile(r"\$\{input:([\w-]+)")


@dataclass(frozen=True)
class Microagent:
    """A microagent is one piece of guidance, with the conditions on which it enters the prompt."""

    name: str
    kind: Literal["always", "knowledge", "task", "skill"]
    source: Source
    body: str
    description: str = ""
    triggers: tuple[str, ...] = ()
    globs: tuple[str, ...] = ()
    inputs: dict[str, str | None] = field(default_factory=dict)
    """The name of each input, with its default if it has one."""
    commands: tuple[str, ...] = ()
    """What the user can type for it, such as `/review`."""
    has_positions: bool = False
    """Whether `$1` in the body is one of the user's words, and not part of a script."""
    is_for_model: bool = True
    """Whether the model may choose this skill by itself."""
    folder: Path | None = None
    """Where a skill's files really lie."""
    unsupported_keys: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.source.label


def read_all(sources: Iterable[Source], problems: Problems) -> Iterator[Microagent]:
    """Yield what is not disabled. A file that cannot be used goes to `problems`."""
    for source in sources:
        if problems.is_disabled(source.label):
            continue
        try:
            yield _read(source)
        except ConfigError as error:
            if not problems.is_disabled(_stem(source)):
                problems.add(source.label, str(error))


def is_enabled(microagent: Microagent, problems: Problems) -> bool:
    is_rule = microagent.source.format is Format.RULE
    names = [microagent.name, _stem(microagent.source)] if is_rule else [microagent.name]
    return bool(microagent.body) and not any(map(problems.is_disabled, names))


def read_within_limit(source: Source, importer: Path | None = None) -> str:
    text = source.boundary.read_text(source.path, importer)
    if len(text) > MAX_CHARS:
        raise ConfigError(f"{source.label} is over the limit of {MAX_CHARS:,} characters. Split it.")
    return text


def _read(source: Source) -> Microagent:
    text = read_within_limit(source)
    if source.format is Format.INSTRUCTIONS:
        name = source.path.stem.lstrip(".") if source.label.casefold() in _KNOWN_BY_STEM else source.label
        return Microagent(name, "always", source, text.strip())
    is_toml = source.path.suffix.casefold() == ".toml"
    fields, body = _split_toml(text, source.label) if is_toml else split_front_matter(text, source.label)
    plain = Microagent(
        _stem(source),
        "always",
        source,
        body,
        description=fields.text("description"),
        unsupported_keys=tuple(key for key in _UNSUPPORTED_KEYS if key in fields),
    )
    if source.format is Format.RULE:
        return _as_rule(plain, fields)
    if source.format is Format.COMMAND:
        return _as_command(plain, fields)
    if source.format is Format.SKILL or _is_skill_file(source):
        return _as_skill(plain, fields)
    return _as_microagent(plain, fields)


def _as_microagent(plain: Microagent, fields: FrontMatter) -> Microagent:
    name = fields.text("name") or well_formed(plain.source.path.stem)
    named = dataclasses.replace(plain, name=name, triggers=fields.words("triggers"))
    if "inputs" in fields:
        inputs = _inputs(plain, fields)
        return dataclasses.replace(named, kind="task", inputs=inputs, commands=(f"/{name}", *named.triggers))
    patterns = _globs(plain, fields)
    return dataclasses.replace(named, kind="knowledge" if named.triggers or patterns else "always", globs=patterns)


def _as_skill(plain: Microagent, fields: FrontMatter) -> Microagent:
    source = plain.source
    folder = source.boundary.resolve(source.path.parent) if _is_skill_file(source) else None
    name = fields.text("name") or plain.name
    names = dict.fromkeys([name, plain.name]) if fields.flag("user-invocable", default=True) else {}
    return dataclasses.replace(
        plain,
        name=name,
        kind="skill",
        triggers=fields.words("triggers"),
        inputs=_inputs(plain, fields),
        commands=tuple(f"/{each}" for each in names),
        has_positions="argument-hint" in fields or "arguments" in fields,
        is_for_model=not (fields.flag("disable-model-invocation") or _forbids_implicit_use(source)),
        folder=folder,
    )


def _as_command(plain: Microagent, fields: FrontMatter) -> Microagent:
    """Read a command, which is named by its file. Its `name` is often a title, and counts only if it is one word."""
    other_name = fields.text("name")
    names = dict.fromkeys([plain.name, other_name] if re.fullmatch(r"[\w:.-]+", other_name) else [plain.name])
    inputs = _inputs(plain, fields) | dict.fromkeys(_COPILOT_INPUT.findall(plain.body))
    commands = tuple(f"/{each}" for each in names)
    return dataclasses.replace(plain, kind="task", inputs=inputs, commands=commands, has_positions=True)


def _as_rule(plain: Microagent, fields: FrontMatter) -> Microagent:
    """Read a rule, and work out when it applies.

    Cursor says so in `alwaysApply`, Windsurf in `trigger` and Kiro in `inclusion`. The others have only globs.
    """
    mode = (fields.text("trigger") or fields.text("inclusion")).casefold()
    patterns = () if mode in ("manual", "model_decision", "auto") else _globs(plain, fields)
    covers_all = any(each in _EVERY_FILE for each in patterns) and not any(each[0] == "!" for each in patterns)
    if fields.flag("alwaysApply") or mode in ("always", "always_on") or covers_all:
        return dataclasses.replace(plain, name=plain.label)
    if patterns:
        return dataclasses.replace(plain, name=plain.label, kind="knowledge", globs=patterns)
    is_optional = (
        bool(mode)
        or any(key in fields for key in ("alwaysApply", *_GLOB_KEYS))
        or (plain.source.path.name.casefold().endswith((".mdc", ".instructions.md")) and "description" in fields)
    )
    if not is_optional:
        return dataclasses.replace(plain, name=plain.label)
    is_for_model = bool(plain.description) and mode != "manual"
    return dataclasses.replace(plain, kind="skill" if is_for_model else "task", commands=(f"/{plain.name}",))


def _is_skill_file(source: Source) -> bool:
    return source.path.name.casefold() == "skill.md"


def _forbids_implicit_use(source: Source) -> bool:
    """Tell whether the skill has Codex's form of `disable-model-invocation`, which is a file beside it."""
    policy = source.path.parent / "agents" / "openai.yaml"
    if not _is_skill_file(source) or not os.path.isfile(policy):
        return False
    with contextlib.suppress(ConfigError):
        return bool(_NO_IMPLICIT_USE.search(source.boundary.read_text(policy)))
    return False


def _stem(source: Source) -> str:
    """Return the name that a file has from its path: `git:commit` for `commands/git/commit.md`."""
    if _is_skill_file(source) and source.format in (Format.SKILL, Format.MICROAGENT):
        return well_formed(source.path.parent.name)
    relative = os.path.relpath(source.path, source.place)
    return well_formed(re.sub(r"\s+", "-", _SUFFIX.sub("", relative).replace("/", ":")))


def _split_toml(text: str, label: str) -> tuple[FrontMatter, str]:
    """Return the keys and the body of a command in TOML, which is how Gemini CLI keeps them."""
    try:
        fields = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{label} is not valid TOML: {error}. Fix it.") from None
    prompt = fields.get("prompt")
    if not isinstance(prompt, str):
        raise ConfigError(f'{label} has no prompt. Add a line such as `prompt = "Review {{{{args}}}}"`.')
    return FrontMatter({"description": fields.get("description")}, label), prompt.strip()


def _globs(plain: Microagent, fields: FrontMatter) -> tuple[str, ...]:
    return globs.expanded([each for key in _GLOB_KEYS for each in fields.words(key)], plain.label)


def _inputs(plain: Microagent, fields: FrontMatter) -> dict[str, str | None]:
    """Return each input with its default. Ours are under `inputs`, and Claude Code's are under `arguments`."""
    inputs = dict(_input(each, plain.label) for each in fields.items("inputs"))
    return inputs | dict.fromkeys(fields.names("arguments"))


def _input(entry: Any, label: str) -> tuple[str, str | None]:
    name = entry.get("name") if isinstance(entry, dict) else entry
    default = entry.get("default") if isinstance(entry, dict) else None
    if not isinstance(name, str):
        raise ConfigError(f"{label} has an input without a name. Write `- name: BRANCH`.")
    return name.strip(), default if isinstance(default, str) else None
