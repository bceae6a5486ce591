"""One conversation after another, driven by what the user types."""

import asyncio
import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from codeact.agent.loop import Loop
from codeact.agent.setup import make_loop
from codeact.agent.startup import warm_up
from codeact.cli.chat.approval import ask_user
from codeact.cli.chat.commands import COMMANDS
from codeact.cli.console import make_console
from codeact.cli.display import last_lines, plain
from codeact.cli.flags import Flags
from codeact.cli.view import View, dollars
from codeact.errors import CodeactError, ConfigError
from codeact.events import Event, Reply, UserMessage
from codeact.microagents.collection import summary
from codeact.microagents.files import Microagent
from codeact.portal import in_thread, run_async
from codeact.text import inert
from codeact.tools.approval import Approver

if TYPE_CHECKING:
    from codeact.cli.chat.screen import Screen

_RECALLED_ITEMS = 4
# These keep their meaning whatever a repository holds. Any other built-in gives way to the user's command of its name.
_RESERVED_COMMANDS = (
    *("/help", "/model", "/tools", "/cost", "/compact", "/diff", "/undo"),
    *("/redo", "/resume", "/export", "/clear", "/ask", "/exit"),
)


class Session:
    loop: Loop

    def __init__(self, flags: Flags, screen: "Screen | None") -> None:
        self.console = make_console(stderr=False)
        self.has_ended = self.has_failed = False
        self._flags = flags
        self.screen = screen
        self._view = View(self.console, is_chat=True)
        self._ui = asyncio.get_running_loop()
        self._warming: asyncio.Task[None] | None = None
        self._sandbox = ""
        self._is_in_turn = False

    @property
    def workspace(self) -> Path:
        return self.loop.toolbox.scope.settings.core.workspace_base

    @property
    def command_names(self) -> list[str]:
        return list(dict.fromkeys([*COMMANDS, *self._users_commands]))

    @property
    def _users_commands(self) -> dict[str, Microagent]:
        """Each by what the user types for it. One that has a reserved name takes a second slash."""
        commands = self.loop.microagents.commands
        return {f"/{name}" if name in _RESERVED_COMMANDS else name: each for name, each in commands.items()}

    def _is_built_in(self, name: str) -> bool:
        return name in COMMANDS and name not in map(str.casefold, self._users_commands)

    def _as_message(self, line: str) -> str:
        """Return the line without the second slash of a command such as `//diff`."""
        return line[1:] if line.startswith("//") and line.split()[0] in self._users_commands else line

    def _mention_users_commands(self, built_in: str) -> None:
        """Add the user's commands to /help, or say how to reach the one that this built-in hides."""
        commands = self._users_commands
        if built_in == "/help" and commands:
            self.say("Your commands and skills:")
            for name, each in sorted(commands.items()):
                self.console.print(plain(f"{name}  {summary(each)}"), no_wrap=True, overflow="ellipsis")
        elif hidden := commands.get(f"/{built_in}"):
            self.say(f"{built_in} is built in. For {hidden.label}, type /{built_in}.", "dim")

    async def open(self, resume: str | None) -> None:
        """The present conversation stays if the next cannot be opened."""
        loop = await in_thread(make_loop, self._flags.options(), resume)
        await self.close()
        self.loop, loop.conversation.listener = loop, self.hear
        if self.screen and isinstance(approver := loop.toolbox.scope.approve, Approver):
            approver.ask = ask_user(loop, approver, self.screen, self.console)
        self._warming = asyncio.ensure_future(self._warm_up())
        said = [item for item in loop.conversation.history.items if isinstance(item, UserMessage | Reply) and item.text]
        for item in said[-_RECALLED_ITEMS:]:
            self.echo(item.text) if isinstance(item, UserMessage) else self._view.show(item)

    async def close(self) -> None:
        if self._warming is not None:
            warming, self._warming = self._warming, None
            warming.cancel()
            await asyncio.wait([warming])
            await run_async(self.loop.close())
            if self.loop.conversation.history.items:
                self.say(f"To go on: codeact --resume {self.loop.conversation.id}", "dim")

    async def handle(self, line: str) -> None:
        name, _, argument = (line := line.strip()).partition(" ")
        try:
            if self._is_built_in(name):
                await COMMANDS[name](self, argument.strip())
                self._mention_users_commands(name)
            elif line.startswith("!"):
                await run_async(self.loop.toolbox.run_for_user(line[1:]))
            elif re.fullmatch(r"/[\w:-]+", line) and name.casefold() not in map(str.casefold, self.command_names):
                raise ConfigError(f"There is no command {name}. /help lists them.")
            elif line:
                await self.take_turn(self._as_message(line))
        except (CodeactError, OSError) as error:
            self.has_failed = True
            self.say(f"Error: {error}", "red")
        finally:
            await asyncio.sleep(0)  # Events that are on their way come before the next line.

    async def take_turn(self, message: str) -> None:
        self._is_in_turn = True
        try:
            self.has_failed |= (await run_async(self.loop.run(message, listener=self.hear))).status != "finished"
        finally:
            self._is_in_turn = False

    def interject(self, text: str) -> bool:
        """False for a command, which waits for the turn's end."""
        if not self._is_in_turn or text.startswith("!") or self._is_built_in(text.split()[0]):
            return False
        self.echo(text)
        self.loop.inbox.append(self._as_message(text))
        return True

    def take_unheard(self) -> list[str]:
        return [self.loop.inbox.popleft() for _ in range(len(self.loop.inbox))]

    def hear(self, event: Event) -> None:
        """On the core's thread."""
        self._ui.call_soon_threadsafe(self._show, event)

    def echo(self, text: str) -> None:
        self.console.print(Text.assemble(("> ", "bold cyan"), plain(text.replace("\n", "\n  "), "bold"), "\n"))

    def say(self, text: str, style: str = "") -> None:
        self.console.print(plain(text, style))

    def live(self) -> str:
        with self.console.capture() as captured:
            self.console.print(last_lines(self.console, self._view.live()), end="")
        return captured.get()

    def status(self, width: int) -> str:
        loop = self.loop
        sandbox = self._sandbox + " read-only" * loop.toolbox.runtime.is_read_only
        rest = " · ".join(
            filter(None, [sandbox, f"context {loop.condenser.share_used:.0%}", dollars(loop.conversation.ledger.cost)])
        )
        model, room = inert(loop.toolbox.scope.models.get().name), max(8, width - len(rest) - 3)
        return f"{model if len(model) <= room else model.rpartition('/')[2][:room]} · {rest}"

    def _show(self, event: Event) -> None:
        self._view.show(event)
        if self.screen:
            self.screen.redraw()

    async def _warm_up(self) -> None:
        with contextlib.suppress(CodeactError):  # The first turn meets it again, and says so.
            self._sandbox = (await run_async(self.loop.toolbox.runtime.supervisor.launcher())).name
            if self.screen:
                self.screen.redraw()
            await run_async(warm_up(self.loop.toolbox))
