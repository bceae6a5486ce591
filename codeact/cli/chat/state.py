"""What the terminal's commands work on: the open conversation, and the screen that shows it."""

import asyncio
import contextlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.text import Text

from codeact import Agent
from codeact.cli.chat.approval import ask_user
from codeact.cli.chat.defaults import Offers
from codeact.cli.chat.screen import Screen
from codeact.cli.display import plain, print_diff
from codeact.cli.flags import Earlier, Flags
from codeact.cli.slash.front_end import FrontEnd
from codeact.cli.view import View
from codeact.console import make_console
from codeact.errors import CodeactError
from codeact.events import Call, Event, Reply, Result, UserMessage
from codeact.portal import in_thread

_RECALLED_MESSAGES = 4
_MAX_PREVIEWED = 40


class Chat(FrontEnd):
    """Holds one agent at a time, and shows its events. In a pipe there is no screen, and nobody to ask."""

    def __init__(self, flags: Flags, screen: Screen | None, offers: Offers | None) -> None:
        self.console = make_console(stderr=False)
        self.screen = screen
        self.view = View(self.console, is_chat=True)
        self.has_ended = False
        self.has_failed = False
        self.is_in_turn = False
        self._flags = flags
        self._offers = offers
        self._has_messages = False
        self._warming: asyncio.Task[None] | None = None

    @property
    def folder(self) -> Path:
        return Path()

    async def open(self, earlier: Earlier) -> None:
        """Open a conversation. The present one stays if the next cannot be opened."""
        await self.switch_to(await in_thread(self._make_agent, earlier))

    async def switch_to(self, agent: Agent[str]) -> None:
        await self.close()
        self.agent = agent
        self.sandbox = agent.sandbox
        self._warming = asyncio.ensure_future(self._warm_up())
        events = await agent.aevents(undone=False)
        messages = [event for event in events if isinstance(event, UserMessage | Reply) and event.text]
        self._has_messages = bool(messages)
        for message in messages[-_RECALLED_MESSAGES:]:
            if isinstance(message, UserMessage):
                self.echo(message.text)
            else:
                self.view.show(message)

    async def close(self) -> None:
        warming = self._warming
        self._warming = None
        if warming is not None:
            await self.agent.aclose()
            warming.cancel()
            await asyncio.wait([warming])
            if self._has_messages:
                self.say(f"To go on: codeact --resume {self.agent.conversation}", "dim")

    async def take_turn(self, message: str) -> Result[str]:
        self.is_in_turn = True
        self._has_messages = True
        try:
            result = await super().take_turn(message)
        finally:
            self.is_in_turn = False
        if result.status != "finished":
            self.has_failed = True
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
        question = "Undo? y, n, g (with --git): " if preview.has_more_for_git else "Undo? y, n: "
        answer = (await self.screen.ask(lambda: self.say(text), question)).strip().lower()
        if answer in ("g", "git") and preview.has_more_for_git and not git:
            await self.undo(to, True, force)
        elif answer in ("y", "yes"):
            await self.report(self.agent.aundo(to=to, git=git, force=force, expected=preview))
        else:
            self.say("Nothing was changed.")

    def show_diff(self, diff: str) -> None:
        print_diff(self.console, diff.split("\n")[:-1])

    def echo(self, text: str) -> None:
        self.console.print(Text.assemble(("> ", "bold cyan"), plain(text.replace("\n", "\n  "), "bold"), "\n"))

    def say(self, text: str, style: str = "") -> None:
        self.console.print(plain(text, style))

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
        return await ask_user(call, self.agent, self.screen, self.console)

    async def _show(self, event: Event) -> None:
        self.view.show(event)
        if self.screen:
            self.screen.redraw()

    async def _warm_up(self) -> None:
        with contextlib.suppress(CodeactError):  # The first turn meets it again, and says so.
            await self.agent.astart()
        if self.screen:
            self.screen.redraw()
