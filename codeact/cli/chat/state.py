"""What the terminal's commands work on: the open conversation, and the screen that shows it."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.text import Text

from codeact import Agent
from codeact.cli.chat.approval import ask_user
from codeact.cli.chat.defaults import Offers
from codeact.cli.chat.mentions import Mentions
from codeact.cli.chat.ports import watch_ports
from codeact.cli.chat.questions import YES_OR_NO, KeyQuestion
from codeact.cli.chat.screen import Screen
from codeact.cli.diff_display import print_diff
from codeact.cli.display import plain, print_prose
from codeact.cli.flags import Earlier, Flags
from codeact.cli.slash.front_end import FrontEnd
from codeact.cli.view import View
from codeact.console import make_console
from codeact.errors import CodeactError
from codeact.events import Call, Event, Observation, Result, UserMessage
from codeact.portal import in_thread

_RECALLED_MESSAGES = 4
_MAX_PREVIEWED = 40
_MAX_NAMED_JOBS = 10
_ECHOED_LINES = 8
_ECHOED_WIDTH = 1000


class Chat(FrontEnd):
    """Holds one agent at a time, and shows its events. In a pipe there is no screen, and nobody to ask."""

    def __init__(self, flags: Flags, screen: Screen | None, offers: Offers | None) -> None:
        self.console = make_console(stderr=False)
        self.screen = screen
        self.view = View(self.console, is_chat=True, has_keys=screen is not None)
        self.mentions = Mentions()
        """What the line that is being handled names."""
        self.has_ended = False
        self.has_failed = False
        self.is_in_turn = False
        self.has_shown_outcome = False
        """Whether the line that is being handled has got as far as a result, if only that it was interrupted."""
        self.is_in_shell = False
        """Whether a command of the user's is running."""
        self.is_shell_taken = False
        """Whether the model has left a command running in the shell."""
        self._flags = flags
        self._offers = offers
        self._has_messages = False
        self._background: list[asyncio.Task[None]] = []
        self._answered_at = 0.0

    @property
    def folder(self) -> Path:
        return Path()

    async def open(self, earlier: Earlier) -> None:
        """Open a conversation. The present one stays if the next cannot be opened."""
        await self._switch_to(await in_thread(self._make_agent, earlier))
        if earlier.is_given and self.screen:
            self.say(f"This is the conversation {self.agent.conversation}, in {self.agent.workspace}.\n", "dim")

    async def fork(self, folder: str | None, turn: int | None) -> None:
        await self._switch_to(await self.agent.afork(folder, turn=turn))
        self.say(f"This is now the fork {self.agent.conversation}, in {self.agent.workspace}.")

    async def close(self) -> None:
        background = self._background
        self._background = []
        if background:
            await self.agent.aclose()
            for task in background:
                task.cancel()
            await asyncio.wait(background)
            if self._has_messages:
                self.say(f"To go on: codeact --resume {self.agent.conversation}", "dim")

    async def take_turn(self, message: str) -> Result[str]:
        self.attachments = [*self.attachments, *self.mentions.files]
        for remark in self.mentions.remarks:
            self.say(remark, "yellow")
        for path in self.mentions.files:
            self.say(f"Attached {path}", "dim")
        self.is_in_turn = True
        self._has_messages = True
        self._answered_at = time.monotonic()
        self.view.begin_turn()
        try:
            result = await super().take_turn(message)
        finally:
            self.is_in_turn = False
        if result.status != "finished":
            self.has_failed = True
        self._ring_if_long()
        return result

    async def undo(self, to: int | None, git: bool, force: bool) -> None:
        """Show what would change and ask first, if there is somebody to ask."""
        if self.screen is None:
            await super().undo(to, git, force)
            return
        preview = await self.agent.aundo(to=to, git=git, force=force, dry_run=True)
        text = preview.describe(_MAX_PREVIEWED)
        if preview.refusal:
            self.say(text)
            return
        choices = YES_OR_NO | ({"g": "with --git"} if preview.has_more_for_git and not git else {})
        key = await self.screen.ask_key(KeyQuestion("Undo?", choices, on_escape="n"), lambda: self.say(text))
        if key == "g":
            await self.undo(to, True, force)
        elif key == "y":
            await self.report(self.agent.aundo(to=to, git=git, force=force, expected=preview))
        else:
            self.say("Nothing was changed.")

    async def add_dir(self, folder: str, is_read_only: bool) -> None:
        await super().add_dir(folder, is_read_only)
        self.is_shell_taken = False

    async def pick(self, title: str, rows: Sequence[str]) -> int | None:
        return await (self.screen.pick(title, rows) if self.screen else super().pick(title, rows))

    async def may_stop_jobs(self, action: str) -> bool:
        if self.screen is None:
            return await super().may_stop_jobs(action)
        jobs = await self.sandbox.ajobs() or [f"a server on port {port}" for port in await self.sandbox.aports()]
        if not jobs:
            return True
        self.say("\n  ".join(["Still running in the sandbox:", *jobs[:_MAX_NAMED_JOBS]]), "yellow")
        question = KeyQuestion(f"{action}, and stop {'it' if len(jobs) == 1 else 'them'}?", YES_OR_NO, on_escape="n")
        return await self.screen.ask_now(question) == "y"

    def show_diff(self, diff: str) -> None:
        print_diff(self.console, diff.split("\n")[:-1])

    def echo(self, text: str, remarks: Sequence[str] = ()) -> None:
        message = self.view.folds.folded(
            plain(text.strip().replace("\n", "\n  "), "bold"), "Your message", _ECHOED_LINES, _ECHOED_WIDTH
        )
        print_prose(self.console, Text.assemble(("> ", "bold cyan"), message, "\n"))
        for remark in remarks:
            self.say(remark, "yellow")

    def say(self, text: str, style: str = "") -> None:
        self.view.say(text, style)

    async def _switch_to(self, agent: Agent[str]) -> None:
        await self.close()
        self.agent = agent
        self.sandbox = agent.sandbox
        self.is_shell_taken = False
        self.view.calls.folds_calls = not agent.needs_approval
        self._background = [asyncio.ensure_future(self._warm_up())]
        if self.screen:
            self._background.append(
                asyncio.ensure_future(watch_ports(self.sandbox, lambda text: self.say(text, "cyan")))
            )
        events = await agent.aevents(undone=False)
        messages = [event for event in events if isinstance(event, UserMessage | Result)]
        self._has_messages = bool(messages)
        for message in messages[-_RECALLED_MESSAGES:]:
            if isinstance(message, UserMessage):
                self.echo(message.text)
            else:
                self.view.recall(message)

    def _ring_if_long(self) -> None:
        """Call back a user who may have turned to something else, since it is long since they were last needed."""
        seconds = self.agent.settings.core.bell_after
        if self.screen and seconds and time.monotonic() - self._answered_at >= seconds:
            self.screen.ring()

    def _make_agent(self, earlier: Earlier) -> Agent[str]:
        if self._offers is None:
            with contextlib.redirect_stdout(sys.stderr):  # A tool file may print as it is loaded.
                return self._agent_with(earlier, {})
        defaults = self._offers.defaults_for(self._flags.configure(self._offers.workspace_default).settings)
        agent = self._agent_with(earlier, defaults)
        right_defaults = self._offers.defaults_for(agent.settings)
        if right_defaults == defaults:
            return agent
        agent.close()  # The conversation is of another workspace, for which the user's answers do not hold.
        return self._agent_with(
            Earlier(agent.conversation if earlier.is_given else None), right_defaults, agent.workspace
        )

    def _agent_with(self, earlier: Earlier, defaults: dict[str, Any], workspace: Path | None = None) -> Agent[str]:
        approve = self._approve if self.screen else None
        arguments = self._flags.agent_arguments(defaults)
        agent: Agent[str] = Agent(
            **arguments, **asdict(earlier), workspace=workspace, approve=approve, on_event=self._show
        )
        return agent

    async def _approve(self, call: Call) -> bool | str:
        assert self.screen is not None
        self._ring_if_long()
        try:
            return await ask_user(call, self.agent, self.screen, self.view)
        finally:
            self._answered_at = time.monotonic()

    async def _show(self, event: Event) -> None:
        if isinstance(event, Observation) and event.exit_code is not None and event.parent in (None, "user"):
            self.is_shell_taken = event.is_unfinished
        elif isinstance(event, Result):
            self.is_in_turn = False
        if isinstance(event, Result) or (isinstance(event, Observation) and event.parent == "user"):
            self.has_shown_outcome = True
        self.view.show(event)
        if self.screen:
            self.screen.redraw()

    async def _warm_up(self) -> None:
        self.view.activity.set_starting(True)
        try:
            with contextlib.suppress(CodeactError):  # The first turn meets it again, and says so.
                await self.agent.astart()
        finally:
            self.view.activity.set_starting(False)
        if self.screen:
            self.screen.redraw()
