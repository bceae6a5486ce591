"""Decides what each line that the user types is: a command of ours, a shell command, or a message."""

from pathlib import Path

from codeact.cli.chat.commands import COMMANDS
from codeact.cli.chat.state import Chat
from codeact.cli.display import last_lines, plain
from codeact.cli.slash.names import CommandNames
from codeact.errors import CodeactError, ConfigError
from codeact.text import dollars, inert

_SHELL_SECONDS = 3600


class Session:
    """Handles the user's lines, and tells the screen what to show round the input."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    @property
    def has_ended(self) -> bool:
        return self._chat.has_ended

    @property
    def workspace(self) -> Path:
        return self._chat.agent.workspace

    @property
    def command_names(self) -> list[str]:
        return self._names.all

    async def handle(self, line: str) -> None:
        line = line.strip()
        name, _, argument = line.partition(" ")
        try:
            if name in self._names.built_in:
                await COMMANDS[name].run(self._chat, argument.strip())
                self._mention_users_commands(name)
            elif line.startswith("!"):
                await self._run_in_shell(line[1:])
            elif self._names.is_unknown(line):
                raise ConfigError(f"There is no command {name}. /help lists them.")
            elif line:
                await self._chat.take_turn(self._names.as_message(line))
        except (CodeactError, OSError) as error:
            self._chat.has_failed = True
            if str(error) != self._chat.view.take_last_error():  # An unusable check is also the turn's result.
                self._chat.say(f"Error: {error}", "red")

    def interject(self, text: str) -> bool:
        """Steer the running turn with a message. Return False for a command, which waits for the turn's end."""
        text = text.strip()
        if not self._chat.is_in_turn or text.startswith("!") or text.split()[0] in self._names.built_in:
            return False
        self.echo(text)
        self._chat.agent.steer(self._names.as_message(text))
        return True

    def withdraw(self) -> list[str]:
        """Take back the messages that the turn ended without reading, as the user typed them."""
        return [self._names.as_line(message) for message in self._chat.agent.withdraw()]

    def echo(self, text: str) -> None:
        self._chat.echo(text)

    def live(self) -> str:
        console = self._chat.console
        with console.capture() as captured:
            console.print(last_lines(console, self._chat.view.live()), end="")
        return captured.get()

    def status(self, width: int) -> str:
        agent = self._chat.agent
        sandbox = self._chat.sandbox.backend or ""
        if agent.is_read_only:
            sandbox += " read-only"
        rest = " · ".join(filter(None, [sandbox, f"context {agent.context_used:.0%}", dollars(agent.cost)]))
        model = inert(agent.model)
        room = max(8, width - len(rest) - 3)
        return f"{model if len(model) <= room else model.rpartition('/')[2][:room]} · {rest}"

    async def _run_in_shell(self, command: str) -> None:
        """Run it in the agent's shell. One that does not end is stopped, to leave the shell free."""
        result = await self._chat.sandbox.abash(command, timeout=_SHELL_SECONDS)
        if result.is_unfinished:
            await self._chat.sandbox.abash("C-c")

    @property
    def _names(self) -> CommandNames:
        return CommandNames(COMMANDS, self._chat.agent.commands)

    def _mention_users_commands(self, built_in: str) -> None:
        """Add the user's commands to /help, or say how to reach the one that this built-in hides."""
        commands = self._names.users
        if built_in == "/help" and commands:
            self._chat.say("Your commands and skills:")
            for name, each in sorted(commands.items()):
                self._chat.console.print(plain(f"{name}  {each.description}"), no_wrap=True, overflow="ellipsis")
        elif hidden := commands.get(f"/{built_in}"):
            self._chat.say(f"{built_in} is built in. For {hidden.source}, type /{built_in}.", "dim")
