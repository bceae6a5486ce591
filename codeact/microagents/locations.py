"""Where codeact and other agents keep guidance, and the search of those places."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from codeact.errors import ConfigError
from codeact.microagents.boundary import Boundary
from codeact.microagents.problems import Problems
from codeact.paths import bundled, config_folder

MAX_ENTRIES = 5000


class Format(Enum):
    """The format of a place says how the files in it are to be read."""

    INSTRUCTIONS = auto()
    """Plain text that always holds, such as AGENTS.md."""
    RULE = auto()
    """Its front matter says when it holds."""
    COMMAND = auto()
    SKILL = auto()
    MICROAGENT = auto()
    """Our own format, in which the front matter says which kind it is."""


# In each table, a later place wins over an earlier one.
_PROJECT_FILES = (
    "AGENTS.override.md",
    "AGENTS.md",
    "AGENTS.local.md",
    "AGENT.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    "QWEN.md",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    ".roorules",
    ".goosehints",
)
_PROJECT_PLACES = {
    ".claude/CLAUDE.md": Format.INSTRUCTIONS,
    ".gemini/GEMINI.md": Format.INSTRUCTIONS,
    ".github/copilot-instructions.md": Format.INSTRUCTIONS,
    ".junie/guidelines.md": Format.INSTRUCTIONS,
    ".claude/rules": Format.RULE,
    ".cursor/rules": Format.RULE,
    ".cursor/rules.mdc": Format.RULE,
    ".github/instructions": Format.RULE,
    ".windsurf/rules": Format.RULE,
    ".clinerules": Format.RULE,
    ".cline/rules": Format.RULE,
    ".roo/rules": Format.RULE,
    ".kiro/steering": Format.RULE,
    ".agents/rules": Format.RULE,
    ".roo/commands": Format.COMMAND,
    ".clinerules/workflows": Format.COMMAND,
    ".windsurf/workflows": Format.COMMAND,
    ".opencode/command": Format.COMMAND,
    ".opencode/commands": Format.COMMAND,
    ".gemini/commands": Format.COMMAND,
    ".github/prompts": Format.COMMAND,
    ".cursor/commands": Format.COMMAND,
    ".claude/commands": Format.COMMAND,
    ".agents/commands": Format.COMMAND,
    ".kiro/skills": Format.SKILL,
    ".roo/skills": Format.SKILL,
    ".cline/skills": Format.SKILL,
    ".windsurf/skills": Format.SKILL,
    ".opencode/skills": Format.SKILL,
    ".gemini/skills": Format.SKILL,
    ".github/skills": Format.SKILL,
    ".cursor/skills": Format.SKILL,
    ".codex/skills": Format.SKILL,
    ".claude/skills": Format.SKILL,
    ".agents/skills": Format.MICROAGENT,
    ".openhands/skills": Format.MICROAGENT,
    ".openhands/microagents": Format.MICROAGENT,
    ".codeact/microagents": Format.MICROAGENT,
}
HOME_PLACES = {
    ".codex/AGENTS.md": Format.INSTRUCTIONS,
    ".claude/CLAUDE.md": Format.INSTRUCTIONS,
    ".gemini/GEMINI.md": Format.INSTRUCTIONS,
    ".copilot/copilot-instructions.md": Format.INSTRUCTIONS,
    ".claude/rules": Format.RULE,
    ".gemini/commands": Format.COMMAND,
    ".cursor/commands": Format.COMMAND,
    ".codex/prompts": Format.COMMAND,
    ".claude/commands": Format.COMMAND,
    ".gemini/skills": Format.SKILL,
    ".copilot/skills": Format.SKILL,
    ".cursor/skills": Format.SKILL,
    ".codex/skills": Format.SKILL,
    ".claude/skills": Format.SKILL,
    ".agents/skills": Format.SKILL,
}
HOME_VARIABLES = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}
"""The variables with which those agents let a user move their folder."""
_UNUSED_PLACES = (
    ".claude/agents",
    ".claude/hooks",
    ".clinerules/hooks",
    ".cursor/agents",
    ".cursor/hooks.json",
    ".gemini/agents",
    ".github/agents",
    ".github/hooks",
    ".kiro/hooks",
)
_SUFFIXES = {
    Format.RULE: (".md", ".mdc", ".txt"),
    Format.COMMAND: (".md", ".toml"),
    Format.SKILL: (".md",),
    Format.MICROAGENT: (".md",),
}


@dataclass(frozen=True)
class Source:
    """A source is a file of guidance that has been found, and not yet read."""

    path: Path
    format: Format
    place: Path
    """The folder in which the search began."""
    base: Path
    """The folder that the file applies to. Its globs are relative to this."""
    boundary: Boundary

    @property
    def label(self) -> str:
        return self.boundary.label(self.path)


def users_sources(project: Boundary, problems: Problems) -> Iterator[Source]:
    """Yield the bundled files, then those that the user keeps for all projects."""
    anywhere = Boundary(project.workspace, None)
    base = project.repository or project.workspace
    yield from _search(bundled("microagents"), Format.MICROAGENT, base, anywhere, problems)
    for name, format in HOME_PLACES.items():
        top, _, rest = name.partition("/")
        moved_to = os.environ.get(HOME_VARIABLES[top]) if top in HOME_VARIABLES else None
        place = Path(os.path.abspath(os.path.expanduser(moved_to or f"~/{top}")), rest)
        boundary = project if place.is_relative_to(project.workspace) else anywhere
        yield from _search(place, format, base, boundary, problems)
    yield from _search(config_folder() / "microagents", Format.MICROAGENT, base, anywhere, problems)


def project_sources(folder: Path, boundary: Boundary, problems: Problems) -> Iterator[Source]:
    """Yield the files that apply to one folder of the project."""
    names = _names_in(folder, boundary, problems)
    folded = {name.casefold() for name in names}
    for usual_name in _PROJECT_FILES:
        if usual_name == "AGENTS.md" and "agents.override.md" in folded:
            continue
        for name in names:
            if name.casefold() != usual_name.casefold() or os.path.isdir(folder / name):
                continue
            source = Source(folder / name, Format.INSTRUCTIONS, folder, folder, boundary)
            if name[0].islower() and boundary.workspace in folder.parents:  # An example is docs/agents.md.
                problems.add(
                    source.label, f"{source.label} looks like documentation. If it is guidance, name it {usual_name}."
                )
            else:
                yield source
    for name, format in _PROJECT_PLACES.items():
        if name.partition("/")[0] in folded and (name != ".clinerules" or os.path.isdir(folder / name)):
            yield from _search(folder / name, format, folder, boundary, problems)
    for name in _UNUSED_PLACES:
        if name.partition("/")[0] in folded and os.path.exists(folder / name):
            problems.add_unused(boundary.label(folder / name), "Other agents' hooks and sub-agents are not used")


def _search(place: Path, format: Format, base: Path, boundary: Boundary, problems: Problems) -> Iterator[Source]:
    if not os.path.lexists(place):
        return
    if not os.path.isdir(place):
        yield Source(place, format, place.parent, base, boundary)
        return
    if format is Format.INSTRUCTIONS:
        return
    elsewhere = {base / name for name in (*_PROJECT_PLACES, *_UNUSED_PLACES)}
    pending = [place]
    visited: set[Path] = set()
    entries = 0
    while pending:
        folder = pending.pop()
        real = Path(os.path.realpath(folder))
        if real in visited:  # Links can form a loop.
            continue
        visited.add(real)
        names = [name for name in _names_in(folder, boundary, problems) if not name.startswith(".")]
        skills = [name for name in names if name.casefold() == "skill.md"]
        if skills and format in (Format.SKILL, Format.MICROAGENT):
            names = skills
        entries += len(names)
        if entries > MAX_ENTRIES:
            label = boundary.label(place)
            problems.add(label, f"{label} has over {MAX_ENTRIES:,} entries, and the rest is not searched. Trim it.")
            return
        for name in names:
            path = folder / name
            is_guidance = name.casefold().endswith(_SUFFIXES[format]) and not name.casefold().startswith("readme.")
            is_reference = format is Format.SKILL and folder != place and not skills  # Skills often share pages.
            if os.path.isdir(path):
                continue
            if (is_guidance and not is_reference) or not os.path.exists(path):  # A broken link is to be reported.
                yield Source(path, format, place, base, boundary)
        subfolders = [folder / name for name in reversed(names) if os.path.isdir(folder / name)]
        pending += [each for each in subfolders if each not in elsewhere]


def _names_in(folder: Path, boundary: Boundary, problems: Problems) -> list[str]:
    label = boundary.label(folder)
    try:
        return sorted(os.listdir(boundary.resolve(folder)))
    except ConfigError as error:
        problems.add(label, str(error))
    except OSError as error:
        problems.add(label, f"{label} cannot be listed: {error.strerror}. Check its permissions.")
    return []
