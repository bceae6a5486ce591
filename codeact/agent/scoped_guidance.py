"""Guidance that holds for part of the workspace: a subfolder's own files, and rules with globs."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from codeact.agent.visits import may_move_the_shell, visited_paths
from codeact.events import Call, Feedback, MicroagentFired
from codeact.microagents import globs
from codeact.microagents.collection import Microagents, described, distinct, fired
from codeact.microagents.files import MAX_CHARS, Microagent, is_enabled, read_all
from codeact.microagents.imports import with_imports
from codeact.microagents.locations import project_sources
from codeact.portal import in_thread
from codeact.prompts import render
from codeact.runtime.runtime import Runtime

_OTHER_PEOPLES_FOLDERS = frozenset({".git", ".venv", "node_modules", "site-packages"})
_CHARS_A_WINDOW_TOKEN = 0.6  # At four characters a token, this is 15% of the window.


class ScopedGuidance:
    """Follows one agent through the workspace, and finds the guidance for the places where it works."""

    def __init__(self, microagents: Microagents, runtime: Runtime) -> None:
        self._microagents = microagents
        self._runtime = runtime
        self._workspace = microagents.boundary.workspace
        self._rules = [each for each in microagents.all if each.globs]
        self._by_folder: dict[Path, list[Microagent]] = {}
        self._imports: dict[Path, list[Microagent]] = {}
        self._directory: str | None = None

    def begin_turn(self) -> None:
        """Forget the shell's directory, since the user's own commands can change it between turns."""
        self._directory = None

    async def after(self, calls: Sequence[Call]) -> list[Microagent]:
        """Return what holds for the paths that these calls worked on, whether or not the model has it already."""
        mount_path = self._runtime.supervisor.workspace_path
        before = self._directory or mount_path
        if self._directory is None or any(map(may_move_the_shell, calls)):
            self._directory = await self._ask_for_directory()
        directories = [before, self._directory or mount_path]
        return await in_thread(lambda: self._for_paths(visited_paths(calls, directories, self._workspace, mount_path)))

    def events(
        self, wanted: list[Microagent], told: set[str], mask: Callable[[Feedback], Feedback], window: int | None
    ) -> Iterator[MicroagentFired | Feedback]:
        """Yield the events for the wanted files whose text is not among `told`, the guidance now in the history.

        So a file enters again only once undo or a full window has taken it out. Where it finds no room, the model is
        told where to read it.
        """
        limit = min(MAX_CHARS, round(window * _CHARS_A_WINDOW_TOKEN)) if window else MAX_CHARS
        room = limit - sum(map(len, told))
        for each in wanted:
            whole = mask(Feedback(reason="microagent", text=render("scoped", microagent=each, is_whole=True)))
            brief = mask(Feedback(reason="microagent", text=render("scoped", microagent=each, is_whole=False)))
            if whole.text in told or brief.text in told:
                continue
            feedback = whole if len(whole.text) <= max(room, len(brief.text)) else brief
            if feedback is brief and not each.source.path.is_relative_to(self._workspace):
                self._microagents.problems.add_unused(each.label, "The prompt has no room left for these rules")
                continue
            room -= len(feedback.text)
            told.add(feedback.text)
            yield fired(each)
            yield feedback

    async def _ask_for_directory(self) -> str | None:
        connection = self._runtime.supervisor.connection
        if connection is None or await connection.lost_because():  # The model's own next call is to learn of that.
            return None
        result = await self._runtime.run_program("pwd")
        return result.output.removesuffix("\n") if result.exit_code == 0 and "\0" not in result.output else None

    def _for_paths(self, paths: list[Path]) -> list[Microagent]:
        by_base: dict[Path, dict[Path, Microagent]] = {}
        for path in paths:
            parts = path.relative_to(self._workspace).parts
            if not _OTHER_PEOPLES_FOLDERS.isdisjoint(parts):
                continue
            folders = [self._workspace.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)]
            for each in (*self._rules, *(nested for folder in folders for nested in self._in_folder(folder))):
                if globs.matches(each.globs, path.relative_to(each.source.base)):
                    by_base.setdefault(each.source.base, {})[each.source.path] = each
        always = {each.body for each in self._microagents.always}
        wanted = []
        for base in sorted(by_base):  # The nearest comes last, and so has the last word.
            own = list(by_base[base].values())
            imported = [file for each in own for file in self._imported_by(each)]
            wanted += [each for each in distinct([*own, *imported]) if each.body not in always]
        return wanted

    def _imported_by(self, microagent: Microagent) -> list[Microagent]:
        if (path := microagent.source.path) not in self._imports:
            self._imports[path] = with_imports(microagent, self._microagents.problems)[1:]
        return self._imports[path]

    def _in_folder(self, folder: Path) -> list[Microagent]:
        if folder not in self._by_folder and os.path.isdir(folder):
            self._by_folder[folder] = list(self._read_folder(folder))
        return self._by_folder.get(folder, [])

    def _read_folder(self, folder: Path) -> Iterator[Microagent]:
        """Yield a subfolder's guidance, each piece as a rule with globs."""
        problems = self._microagents.problems
        found = read_all(project_sources(folder, self._microagents.boundary, problems), problems)
        skills = []
        for each in found:
            if not is_enabled(each, problems):
                continue
            if each.kind == "always" or each.globs:
                yield dataclasses.replace(each, name=each.label, kind="knowledge", globs=each.globs or ("**",))
            elif each.kind == "skill" and each.is_for_model:
                skills.append(each)
            else:
                problems.add_unused(each.label, "Commands and triggers work only if codeact starts in their folder")
        # The tools are fixed by now, and `read_skill` may not be one. The model can read these files itself.
        for skill, description in described(distinct(skills)):
            body = render("nested_skill", path=skill.label, description=description)
            yield Microagent(skill.label, "skill", skill.source, body, globs=("**",))
