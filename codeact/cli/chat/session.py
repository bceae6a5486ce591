"""Decides what each line that the user types is: a command of ours, a shell command, or a message."""

import re
from pathlib import Path

from codeact.cli.chat.commands import COMMANDS
from codeact.cli.chat.mentions import Mentions, mentions_in
from codeact.cli.chat.pastes import Line
from codeact.cli.chat.state import Chat
from codeact.cli.display import plain
from codeact.cli.slash.names import CommandNames
from codeact.errors import CodeactError, ConfigError
from codeact.masking import Masker

_SHELL_SECONDS = 3600
_BESIDE = "The agent's shell is in use, so this ran beside it, in the same folder."


class Session:
    """Handles the user's lines."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    @property
    def descriptions(self) -> dict[str, str]:
        """Return every command that can be typed, with what it does."""
        names = self._names
        ours = {name: COMMANDS[name].description for name in names.built_in}
        return ours | {name: each.description for name, each in names.users.items()}

    async def handle(self, line: Line, is_beside: bool = False) -> None:
        """Do what the line asks for. `is_beside` says that a turn or a command is running meanwhile."""
        activity = self._chat.view.activity
        text = line.text.strip()
        key = object()
        if is_beside:
            activity.add_command(key, text)
        else:
            activity.set_step(text if self.is_command(line) else "Getting ready")
        try:
            await self._handle(line, is_beside)
        except (CodeactError, OSError) as error:
            self._chat.has_failed = True
            if str(error) != self._chat.view.take_last_error():  # An unusable check is also the turn's result.
                self._chat.say(f"Error: {error}", "red")
        finally:
            activity.remove_command(key)
            if not is_beside:
                activity.set_step(None)

    def is_command(self, line: Line) -> bool:
        return line.text.lstrip().startswith("!") or _split(line)[0] in self._names.built_in

    def can_run_beside(self, line: Line) -> bool:
        """Tell whether the line may run while a turn or a command of the user's is under way."""
        name, argument = _split(line)
        if not (self._chat.is_in_turn or self._chat.is_in_shell):
            return False
        if name in self._names.built_in:
            return COMMANDS[name].runs_in_mid_turn(argument)
        if name.startswith("!"):  # The user's own commands run in their order, as in any shell.
            return self._chat.is_in_turn
        return self._names.is_unknown(line.text)

    def steer(self, line: Line) -> bool:
        """Give the running turn a message. Return False for a line that must wait for the turn's end."""
        if not self._chat.is_in_turn or self.is_command(line):
            return False
        mentions = self._mentions_to_send(line)
        if not mentions.are_within_reach:  # Files come with a turn's first message only.
            return False
        self._chat.echo(line.text, mentions.remarks)
        self._chat.agent.steer(self._names.as_message(line.text.strip()))
        return True

    def withdraw(self) -> list[str]:
        """Take back the messages that the turn ended without reading, as the user typed them."""
        return [self._names.as_line(message) for message in self._chat.agent.withdraw()]

    def mentions(self, line: Line) -> Mentions:
        name = _split(line)[0]
        if name != "/ask" and self.is_command(line):
            return Mentions()
        agent = self._chat.agent
        added = [Path(entry.removesuffix(":ro")) for entry in agent.settings.sandbox.add_dirs]
        return mentions_in(line.typed, [agent.workspace, *added], line.is_from_keys)

    def _mentions_to_send(self, line: Line) -> Mentions:
        """Also name a pasted `@path` that is left out, since the user may have written that passage for us."""
        mentions = self.mentions(line)
        pasted = self.mentions(line._replace(typed=" ".join(re.findall(r"(?<!\S)@\S+", line.text))))
        left_out = [str(path) for path in pasted.files if path not in mentions.files]
        if left_out and not pasted.are_within_reach:
            mentions.remarks.append(f"Not attached, since the path was pasted in a passage: {', '.join(left_out)}")
        return mentions

    async def _handle(self, line: Line, is_beside: bool) -> None:
        chat = self._chat
        text = line.text.strip()
        name, argument = _split(line)
        if not is_beside:
            chat.mentions = self._mentions_to_send(line)
        if name in self._names.built_in:
            if "\0" in argument:
                raise ConfigError(f"{name} cannot take a NUL character. Type the line again.")
            await COMMANDS[name].run(chat, argument)
            self._mention_users_commands(name)
        elif text.startswith("!"):
            await self._run_in_shell(text[1:], is_beside)
        elif text:
            self._names.refuse_unknown(line.text)
            await chat.take_turn(self._names.as_message(text))

    async def _run_in_shell(self, command: str, is_beside: bool) -> None:
        """Run it in the agent's shell, if that is free. One that does not end is stopped, to leave it free."""
        chat = self._chat
        if is_beside or (chat.is_shell_taken and command.strip() != "C-c"):
            result = await chat.sandbox.aexec(command, timeout=_SHELL_SECONDS)
            chat.view.calls.show_result(Masker(chat.agent.settings).masked(result), None)
            chat.say(f"{_BESIDE}\n", "dim")
            return
        chat.is_in_shell = True
        try:
            result = await chat.sandbox.abash(command, timeout=_SHELL_SECONDS)
            if result.is_unfinished:
                await chat.sandbox.abash("C-c")
        finally:
            chat.is_in_shell = False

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


def _split(line: Line) -> tuple[str, str]:
    """Return the line's first word, and the rest."""
    name, *rest = line.text.split(maxsplit=1) or [""]
    return name, "".join(rest).strip()
