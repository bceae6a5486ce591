"""Takes one turn as several attempts, each in its own sandbox and copy of the workspace. The first to pass wins."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from codeact.agent.assembly import Assembly, Parent
from codeact.agent.attempt_relay import Relay
from codeact.agent.checks import UnusableCheck
from codeact.agent.forking import continued
from codeact.agent.loop import ActiveTurn
from codeact.agent.opening import Opened, in_workspace
from codeact.agent.winner import Winner, take_over
from codeact.config.schema import Settings
from codeact.errors import CodeactError, ConfigError, Stopped
from codeact.events import Attempt, Feedback, Fork, Notice, Progress, Result
from codeact.portal import despite_cancellation, in_thread, to_the_end, together, until_stopped
from codeact.prompts import render
from codeact.runtime.installed import Installed, pack
from codeact.runtime.launcher import Launcher, Workspace
from codeact.runtime.layout import Layout
from codeact.runtime.supervisor import Origin
from codeact.store.checkpoints.recorder import extent_of
from codeact.store.copies.attempts import AttemptCopies, Places
from codeact.store.undo.report import listed

RunAttempt = Callable[[Assembly, ActiveTurn], Awaitable[None]]
"""Takes the turn with an attempt's parts, as an agent of its own."""

_HOST_TOOLS = "Your tools and MCP servers run on the host, so their effects are not isolated: a loser's stay too."
_NO_ISOLATION = "Without a sandbox, nothing keeps an attempt in its copy, or from what the others do on this machine."
_ONLY_READ = "Attempts can read the added folders and the volumes, but cannot change them."


class _Won(Exception):
    """Ends the other attempts."""


class Attempts:
    """The attempts of one turn."""

    _launcher: Launcher
    _layout: Layout
    _copies: AttemptCopies

    def __init__(self, parts: Assembly, models: Sequence[str | None], run_attempt: RunAttempt) -> None:
        """`models` has each attempt's model, where None is the agent's own. Raises `ConfigError`."""
        if parts.runtime.is_read_only or parts.settings.sandbox.read_only:
            raise ConfigError("Attempts are of no use while the workspace is read-only. Leave out one of the two.")
        self._parts = parts
        self._models = models
        self._run_attempt = run_attempt
        self._conversation = parts.loop.conversation
        self._relay = Relay(self._conversation, parts.loop.inbox)
        self._slots = asyncio.Semaphore(parts.settings.agent.max_concurrent_attempts)
        self._copying = asyncio.Lock()
        """Copies that are made at once take longer than one after the other, and hold up the first attempt."""
        self._installed = Installed()
        self._earlier_attempts = 0
        self._ended: list[tuple[Attempt, Result]] = []
        self._winner: Winner | None = None

    async def run(self, turn: ActiveTurn) -> Any:
        """Return the winner's answer, once its work is the conversation's. Raises `Stopped` if there is none."""
        keeps_copies = False
        await self._prepare()
        try:
            await self._copy_the_start()
            with contextlib.suppress(_Won):
                await self._race(turn)
            if self._winner is None:
                raise self._why_none_passed()
            answer = await take_over(self._parts, self._winner, self._copies, self._installed, turn)
        except BaseException as error:
            keeps_copies = bool(self._ended)
            self._tell_the_model(error)
            raise
        finally:
            await despite_cancellation(self._clean_up(keeps_copies))
        return answer

    async def _prepare(self) -> None:
        """Start the agent's own sandbox, on which each attempt's is modelled."""
        parts = self._parts
        parts.loop.startup.give_notices()
        models = parts.loop.toolbox.scope.models
        # A misspelt model is refused before any other is paid for.
        await together(parts.loop.toolbox.start(), *(models.get(name).load() for name in set(self._models)))
        supervisor = parts.runtime.writable
        if await (await supervisor.start()).lost_because():
            await supervisor.close()
            parts.note_new_sandbox()
        self._layout = (await supervisor.start()).layout
        self._launcher = await supervisor.launcher()
        workspace = parts.settings.core.workspace_base
        if self._launcher.workspace is Workspace.ABSENT:
            raise ConfigError("Attempts need a workspace to copy, but sandbox.mount_workspace is off. Turn it on.")
        if self._launcher.workspace is Workspace.SHARED and extent_of(workspace).git_folder:
            raise ConfigError("Without a sandbox, the attempts would share this worktree's repository. Use a sandbox.")
        if self._conversation.history.start is None:
            await parts.loop.startup.record_start()
        self._earlier_attempts = self._conversation.log.last_attempt
        name = self._conversation.log.of_attempt(self._earlier_attempts + 1).id
        self._copies = AttemptCopies(name, workspace, self._layout.git_folder)
        has_other_folders = parts.settings.sandbox.add_dirs or parts.settings.sandbox.volumes
        if self._launcher.workspace is Workspace.SHARED:
            self._conversation.record(Notice(text=_NO_ISOLATION))
        elif has_other_folders:
            self._conversation.record(Notice(text=_ONLY_READ))
        if parts.loop.toolbox.users_tools:
            self._conversation.record(Notice(text=_HOST_TOOLS))

    async def _copy_the_start(self) -> None:
        """Take the files and the packages once, so that a later attempt starts just as the first did."""
        emptied = [
            *self._layout.environments,
            *self._layout.guarded.hidden,
            self._conversation.log.folder.parent.resolve(),
        ]
        at_once = min(len(self._models), self._parts.settings.agent.max_concurrent_attempts)

        async def copy_files() -> None:
            if unreadable := await until_stopped(lambda stop: self._copies.begin(emptied, at_once, stop)):
                self._conversation.record(Notice(text=f"The attempts lack what cannot be read: {listed(unreadable)}."))

        async def pack_installed() -> None:
            self._installed = await pack(await self._parts.runtime.writable.start(), self._launcher.kept)

        self._conversation.record(Progress(text="Copying the workspace for the attempts."))
        await together(copy_files(), pack_installed())

    async def _race(self, turn: ActiveTurn) -> None:
        """Attempts with the next model wait until those before have failed, so that a dear one can come last."""
        for _, stage in itertools.groupby(enumerate(self._models, 1), key=lambda each: each[1]):
            await together(*(self._attempt(number, model, turn) for number, model in stage))

    async def _attempt(self, number: int, model: str | None, turn: ActiveTurn) -> None:
        async with self._slots:
            if self._is_over_budget():
                return
            async with self._copying:
                places = await until_stopped(lambda stop: self._copies.make(number, stop))
            parts = await until_stopped(lambda _: self._assemble(number, model, places), _close_log)
            own_turn = ActiveTurn(None, turn.answers.anew(), turn.max_steps, check=turn.check)
            started = Attempt(
                number=number,
                state="started",
                conversation=parts.loop.conversation.id,
                model=parts.loop.toolbox.scope.models.get().name,
                workspace=str(places[0][1]),
            )
            try:
                self._conversation.record(started)
                # Another attempt may make the program that the check lacks in this one.
                with self._relay.following(number, parts.loop), contextlib.suppress(UnusableCheck):
                    await self._run_attempt(parts, own_turn)
                result = own_turn.result
                if result and result.status == "finished" and self._winner is None:
                    self._winner = Winner(number, parts, result, places, own_turn.agent)
                    raise _Won
            finally:
                turn.steps += own_turn.steps
                self._record_end(started, own_turn.result)
                if self._winner is None or self._winner.parts is not parts:
                    await to_the_end(parts.close())

    def _assemble(self, number: int, model: str | None, places: Places) -> Assembly:
        parent = self._parts
        workspace = places[0][1]
        source = self._conversation.log
        event = Fork(source=source.id, turns=len(self._conversation.timeline.turns), is_in_other_folder=True)
        conversation = continued(source, source.of_attempt(self._earlier_attempts + number, workspace), event)
        opened = Opened(
            conversation, _settings_for_attempt(in_workspace(parent.settings, workspace), self._launcher), []
        )
        origin = Origin(self._launcher, self._installed, self._layout.on_copy(places))
        model = model or parent.loop.toolbox.scope.models.main
        parts = Assembly(opened, parent.supplied, Parent(parent, model, origin, is_attempt=True))
        parts.loop.undelivered = parent.loop.undelivered
        return parts

    def _record_end(self, started: Attempt, result: Result | None) -> None:
        result = result or Result(status="interrupted")
        states = {"finished": "passed", "interrupted": "stopped"}
        fields = started.model_dump(exclude={"time"}) | {"state": states.get(result.status, "failed")}
        ended = Attempt.model_validate(fields | result.model_dump(include={"error", "files", "steps", "cost"}))
        self._ended.append((ended, result))
        self._conversation.record(ended)

    def _is_over_budget(self) -> bool:
        try:
            self._parts.loop.toolbox.scope.models.check_budget()
        except Stopped:
            return True
        return False

    def _why_none_passed(self) -> CodeactError:
        results = [result for _, result in self._ended]
        if results and all(result.error_kind == "settings" for result in results):
            return UnusableCheck(results[-1].error)
        if results and all(result.status == "error" for result in results):
            error = CodeactError(f"Every attempt ended in an error. {results[-1].error}")
            error.kind = results[-1].error_kind
            return error
        where = ""
        if self._ended:
            first = min((each for each, _ in self._ended), key=lambda each: each.number).conversation
            where = f" `codeact diff {first}` shows the first attempt, and their copies are in {self._copies.folder}"
        has_run_out = len(results) < len(self._models) or any(result.status == "limit" for result in results)
        if has_run_out and self._is_over_budget():
            return Stopped("limit", f"No attempt passed within --max-cost, so the workspace is untouched.{where}")
        return Stopped(
            "failed", f"No attempt of {len(results)} passed the check, so the workspace is untouched.{where}"
        )

    def _tell_the_model(self, error: BaseException) -> None:
        """Say that nothing was done, since the history has the request and none of the work."""
        if self._winner is not None and self._winner.has_landed:
            return
        last_error = next((result.error for _, result in reversed(self._ended) if result.status == "failed"), None)
        reason = last_error if self._winner is None and isinstance(error, Stopped) else None
        with contextlib.suppress(CodeactError):
            self._conversation.record(Feedback(reason="attempts", text=render("attempts", reason=reason or "")))
            self._relay.give_back_messages()

    async def _clean_up(self, keeps_copies: bool) -> None:
        if self._winner is not None:
            await self._winner.parts.close()
        self._installed.close()
        await in_thread(self._copies.close, keeps_copies)
        if not keeps_copies:
            for ended, _ in self._ended:
                log = self._conversation.log.of_attempt(self._earlier_attempts + ended.number)
                await in_thread(log.variables.remove)


def _settings_for_attempt(settings: Settings, launcher: Launcher) -> Settings:
    sandbox = settings.sandbox.model_copy(update={"backend": launcher.name, "persist": False})
    return settings.model_copy(update={"sandbox": sandbox})


def _close_log(parts: Assembly) -> None:
    parts.loop.conversation.close()
