"""What the microagents say at the start of a conversation, and in answer to a message."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator

from codeact.config.schema import Settings
from codeact.events import Feedback, MicroagentFired, Notice
from codeact.microagents.arguments import filled
from codeact.microagents.boundary import Boundary
from codeact.microagents.files import MAX_CHARS, Microagent, is_enabled, read_all
from codeact.microagents.imports import with_imports
from codeact.microagents.locations import Format, project_sources, users_sources
from codeact.microagents.problems import Problems
from codeact.paths import bundled, repository_root
from codeact.prompts import render
from codeact.text import well_formed

MAX_LISTED_SKILLS = 300
_SKILL_LIST_CHARS = 30_000
_DESCRIPTION_CHARS = 1024
_SHELL_SNIPPET = re.compile(r"(?<!\S)!(`[^`\n]|\{)|^```!", re.MULTILINE)
_SKILL_FOLDER = re.compile(r"\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b|\{baseDir\}")


class Microagents:
    """This collects the guidance of the user, of the workspace and of the folders above it in its repository."""

    def __init__(self, settings: Settings) -> None:
        workspace = settings.core.workspace_base
        self._root = repository_root(workspace) or workspace
        self._is_mounted = settings.sandbox.mount_workspace
        self.boundary = Boundary(workspace, self._root)
        self.problems = Problems(settings.agent.disabled_microagents)
        self.all = self._load() if settings.agent.use_microagents else []
        self.always, too_long = self._split_at_limit()
        self.skills = [*too_long, *(each for each in self.all if each.kind == "skill")]
        self._for_model = [each for each in self.skills if each.is_for_model]
        for skill in self._for_model[MAX_LISTED_SKILLS:]:
            self.problems.add_unused(
                skill.name, f"Only {MAX_LISTED_SKILLS} skills are listed for the model, so these are left out"
            )
        self.warnings = self.problems.take()

    @property
    def guidance(self) -> str:
        """Return the part of the system prompt that microagents give."""
        has_parents = any(each.label.startswith("../") for each in (*self.all, *self.always))
        subfolder = self.boundary.workspace.relative_to(self._root) if has_parents else None
        return render("guidance", always=self.always, skills=described(self._for_model), subfolder=subfolder)

    @property
    def commands(self) -> dict[str, Microagent]:
        """Return what the user can type after a slash. A microagent's own name wins over another's second name."""
        return {
            **{word: each for each in self.all for word in (*each.triggers, *each.commands) if word.startswith("/")},
            **{each.commands[0]: each for each in self.all if each.commands},
        }

    def fired_by(self, message: str, earlier: Collection[str]) -> Iterator[MicroagentFired | Feedback | Notice]:
        """Yield what is to follow a message. The start of the prompt thus stays as the provider has cached it."""
        opening = self._opening_command(message)
        for each in self.all:
            # Other agents' commands are many and have everyday names, so "fix the /health route" must not run one.
            words = each.commands if each is opening or each.source.format is Format.MICROAGENT else ()
            mentions = [found for word in words if (found := _whole_word(word).search(message))]
            if mentions:
                rest = message[min(mentions, key=re.Match.start).end() :]
                yield from self._activation_events(each, *filled(each, rest))
            elif each.name not in earlier and any(_whole_word(word).search(message) for word in each.triggers):
                yield from self._activation_events(each, each.body, [])

    def text_of(self, microagent: Microagent, body: str, folder: str | None) -> str:
        """Return a body as the model is to read it, where `folder` is the sandbox's path to a skill's files."""
        for key in microagent.unsupported_keys:
            self.problems.add_unused(key, f"These keys of {microagent.label} have no effect here")
        return render(
            "microagent_body",
            body=_SKILL_FOLDER.sub(lambda found: folder or found[0], body),
            imports=_within_limit(with_imports(microagent, self.problems)[1:], self.problems),
            has_shell=bool(_SHELL_SNIPPET.search(microagent.body)),
        )

    def mounted_folder(self, skill: Microagent) -> str | None:
        """Return the path from the workspace to a skill's files, unless they have to be copied in."""
        if skill.folder and self._is_mounted and skill.folder.is_relative_to(self.boundary.workspace):
            return self.boundary.label(skill.folder)
        return None

    def notices(self) -> list[Notice]:
        """Return the warnings that have come up since the start, each only once."""
        return [Notice(text=warning) for warning in self.problems.take()]

    def _activation_events(
        self, microagent: Microagent, body: str, missing: list[str]
    ) -> Iterator[MicroagentFired | Feedback | Notice]:
        folder = self.mounted_folder(microagent)
        text = render(
            "microagent",
            name=microagent.name,
            body=self.text_of(microagent, body, folder),
            missing=missing,
            has_files=microagent.folder is not None,
            folder=folder,
        )
        yield fired(microagent)
        yield Feedback(reason="microagent", text=text, is_shipped_guidance=_is_shipped(microagent))
        yield from self.notices()

    def _opening_command(self, message: str) -> Microagent | None:
        commands = self.commands
        typed = [word for word in commands if _whole_word(word).match(message.lstrip())]
        return commands[max(typed, key=len)] if typed else None

    def _load(self) -> list[Microagent]:
        """Read every place, from the farthest to the nearest, so that the nearer of two with one name wins."""
        workspace = self.boundary.workspace
        sources = list(users_sources(self.boundary, self.problems))
        for folder in (*reversed(workspace.parents), workspace):
            if folder.is_relative_to(self._root):
                sources += project_sources(folder, self.boundary, self.problems)
        found: dict[str, Microagent] = {}
        for each in read_all(sources, self.problems):
            shadowed = found.pop(each.name.casefold(), None)
            if shadowed and _are_unrelated(shadowed, each):
                found[shadowed.label.casefold()] = dataclasses.replace(shadowed, name=shadowed.label)
            found[each.name.casefold()] = each
        return [each for each in found.values() if is_enabled(each, self.problems)]

    def _split_at_limit(self) -> tuple[list[Microagent], list[Microagent]]:
        """Return the guidance that is always on, and as skills the guidance that is over the limit.

        Rules are the first to become skills, and then the files that are farthest from the workspace.
        """
        own = [each for each in self.all if each.kind == "always"]
        imported = [file for each in own for file in with_imports(each, self.problems)[1:]]
        files = distinct([*own, *imported])  # CLAUDE.md is often a copy of AGENTS.md, or imports it.
        chars_left = MAX_CHARS
        too_long = []
        for each in sorted(files, key=lambda each: (each.source.format is Format.RULE, -len(each.source.base.parts))):
            if len(each.body) <= chars_left:
                chars_left -= len(each.body)
            else:
                too_long.append(each)
                self.problems.add_unused(
                    each.label, f"Guidance is over {MAX_CHARS:,} characters, so the model reads these only on demand"
                )
        as_skills = [dataclasses.replace(each, name=each.label, kind="skill") for each in too_long]
        return [each for each in files if each not in too_long], as_skills


def fired(microagent: Microagent) -> MicroagentFired:
    path = well_formed(str(microagent.source.path))
    return MicroagentFired(name=microagent.name, kind=microagent.kind, path=path)


def distinct(microagents: Iterable[Microagent]) -> list[Microagent]:
    """Return the first of each set that has the same text."""
    by_body: dict[str, Microagent] = {}
    for each in microagents:
        by_body.setdefault(each.body, each)
    return list(by_body.values())


def described(skills: list[Microagent]) -> list[tuple[Microagent, str]]:
    """Pair each skill with its description, which is cut so that the whole list keeps to its limit."""
    listed = skills[:MAX_LISTED_SKILLS]
    length = min(_DESCRIPTION_CHARS, _SKILL_LIST_CHARS // max(1, len(listed)))
    return [(each, summary(each)[:length]) for each in listed]


def summary(microagent: Microagent) -> str:
    return microagent.description or microagent.body.partition("\n")[0].lstrip("# ")


def _is_shipped(microagent: Microagent) -> bool:
    return microagent.source.place == bundled("microagents")


def _are_unrelated(shadowed: Microagent, overriding: Microagent) -> bool:
    """Tell whether two files share a name by chance, as a rule and a command do, so that both should stay."""
    if _is_shipped(shadowed) or shadowed.body == overriding.body:
        return False
    formats = {shadowed.source.format, overriding.source.format}
    if formats == {Format.MICROAGENT}:
        return False
    return Format.RULE in formats or not (shadowed.commands and overriding.commands)


def _within_limit(imports: list[Microagent], problems: Problems) -> list[Microagent]:
    chars_left = MAX_CHARS
    kept = []
    for each in imports:
        if len(each.body) <= chars_left:
            chars_left -= len(each.body)
            kept.append(each)
        else:
            problems.add_unused(
                each.label, f"A file's imports are over {MAX_CHARS:,} characters, so these are left out"
            )
    return kept


def _whole_word(word: str) -> re.Pattern[str]:
    """Return a pattern that matches a trigger or a command only as a whole word.

    `\\b` would miss `c++`, and words in scripts without spaces. `/ship` does not match in a path, or in `/ship:now`.
    """
    edge = r"[0-9A-Za-z_\u00c0-\u052f]"
    before = r"(?<!\S)" if word.startswith("/") else f"(?<!{edge})"
    after = r"(?![\w/-]|[:.]\w)" if word.startswith("/") else f"(?!{edge})"
    return re.compile(before + r"\s+".join(map(re.escape, word.split())) + after, re.IGNORECASE)
