"""One of an editor's threads: its agent, its prompts, its mode and its requests for permission."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from acp import Client, schema

from codeact import Agent, Call, ConfigError, Event, Result, UserMessage
from codeact.approval_rules import allows_read_only, rules_for
from codeact.cli.acp import markdown, options, permissions, stored
from codeact.cli.acp.prompts import Prompt
from codeact.cli.acp.updates import Updates
from codeact.cli.allowing import allow_always
from codeact.cli.slash.commands import SHARED_COMMANDS
from codeact.cli.slash.front_end import FrontEnd
from codeact.cli.slash.names import CommandNames
from codeact.masking import Masker
from codeact.portal import in_thread


class Session(FrontEnd):
    """Takes one prompt at a time. Its agent exists once `open` has returned."""

    def __init__(self, client: Client) -> None:
        self.is_closed = False
        self._client = client
        self._prompts: set[asyncio.Task[Result[str] | None]] = set()
        self._one_at_a_time = asyncio.Lock()
        self._chosen_mode: stored.Mode | None = None
        self._quotes: list[str] = []
        self._to_say: list[str] = []
        self._result: Result[str] | None = None

    @property
    def id(self) -> str:
        return self.agent.conversation

    async def open(self, arguments: dict[str, Any]) -> None:
        mode = arguments["resume"] and await in_thread(stored.saved_mode, arguments["resume"])
        self.agent = await in_thread(lambda: Agent(**arguments, approve=self._approve, on_event=self._show))
        self._updates = Updates(self.agent, self._send)
        self._models = [self.agent.settings.agent.llm_config or self.agent.model]
        if mode:
            await self._restore(mode)

    async def _restore(self, mode: stored.Mode) -> None:
        """A saved mode never asks less than the settings do. Without a sandbox, asking stands in for read-only."""
        is_isolated = self.agent.settings.sandbox.is_isolated
        if mode.needs_approval or (mode.is_read_only and not is_isolated):
            self.agent.set_approval(True)
        try:
            if mode.is_read_only and is_isolated:
                await self.agent.aset_read_only(True)
        except BaseException:
            await self.agent.aclose()
            raise

    async def replay(self) -> None:
        """Send the conversation so far, apart from what has been undone."""
        events = await self.agent.aevents(undone=False)
        updates = Updates(self.agent, self._send, events)
        for event in events:
            await updates.show(event)
        await updates.end_open_calls()

    async def close(self) -> None:
        self.is_closed = True
        self.cancel()
        if self._prompts:  # A prompt's clean-up may start the sandbox, so it comes first.
            await asyncio.wait(self._prompts)
        await self.agent.aclose()

    # Prompts

    async def prompt(self, blocks: Sequence[object]) -> Result[str] | None:
        """Return the turn's result, or None if it was only a command. Raises `CodeactError`."""
        work = asyncio.create_task(self._answer(blocks))
        self._prompts.add(work)
        work.add_done_callback(self._prompts.discard)
        try:
            await asyncio.wait([work])
        finally:
            _cancel_once(work)
        return Result(status="interrupted") if work.cancelled() else work.result()

    def cancel(self) -> None:
        """Stop the running prompt, and those that wait for it."""
        for work in self._prompts:
            _cancel_once(work)

    async def take_turn(self, message: str) -> Result[str]:
        result = await super().take_turn("\n\n".join([message, *self._quotes]))
        self._result = Masker(self.agent.settings).masked(result)
        return result

    async def _answer(self, blocks: Sequence[object]) -> Result[str] | None:
        async with self._one_at_a_time, self._following_choices():
            self._result = None
            self._updates.messages.note_break()
            try:
                with tempfile.TemporaryDirectory(prefix="codeact-") as scratch:
                    await self._handle(await in_thread(Prompt.read, blocks, Path(scratch)))
            finally:
                await self._updates.end_open_calls()
                while self._to_say:
                    await self._updates.messages.say(self._to_say.pop(0))
            return self._result

    async def _handle(self, prompt: Prompt) -> None:
        names = CommandNames(SHARED_COMMANDS, self.agent.commands)
        message = prompt.text.strip()
        name, *rest = message.split(maxsplit=1) or [""]
        self.attachments = prompt.attachments
        self._quotes = prompt.quotes
        if name in names.built_in:
            await SHARED_COMMANDS[name].run(self, "".join(rest))
        else:
            names.refuse_unknown(prompt.text)
            await self.take_turn(names.as_message(message))

    # Commands

    @property
    def folder(self) -> Path:
        return self.agent.workspace

    def say(self, text: str) -> None:
        self._to_say.append(markdown.plain(text))

    def show_diff(self, diff: str) -> None:
        self._to_say.append(markdown.excerpt(diff, "diff"))

    async def announce_commands(self) -> None:
        names = CommandNames(SHARED_COMMANDS, self.agent.commands)
        built_in = {name: SHARED_COMMANDS[name] for name in names.built_in}
        commands = [_command(name, each.description, each.arguments) for name, each in built_in.items()]
        commands += [_command(name, each.description, "[ARGUMENTS]") for name, each in names.users.items()]
        await self._send(schema.AvailableCommandsUpdate(available_commands=commands))

    # Pickers

    @property
    def choices(self) -> dict[str, Any]:
        """Return the modes and the options, as the fields of a response that opens a session."""
        return {"modes": options.modes_of(self.agent), "config_options": options.pickers(self.agent, self._models)}

    async def set_option(self, name: str, value: str) -> None:
        async with self._following_choices():
            if name == options.MODE:
                await self._set_mode(value)
            elif name == options.MODEL:
                await self.set_model(value)
            else:
                raise ConfigError(f"There is no option {name!r}. The options are {options.MODE} and {options.MODEL}.")

    async def set_model(self, name: str) -> None:
        await super().set_model(name)
        self._models.append(name)

    @contextlib.asynccontextmanager
    async def _following_choices(self) -> AsyncIterator[None]:
        """Save the mode, and tell the editor of what has changed."""
        before = self.choices
        try:
            yield
        finally:
            now = self.choices
            if now["modes"] != before["modes"]:
                agent = self.agent
                self._chosen_mode = stored.Mode(needs_approval=agent.needs_approval, is_read_only=agent.is_read_only)
                await self._send(schema.CurrentModeUpdate(current_mode_id=now["modes"].current_mode_id))
            if now != before:
                await self._send(schema.ConfigOptionUpdate(config_options=now["config_options"]))
            self._save_mode()

    def _save_mode(self) -> None:
        if self._chosen_mode is not None:
            stored.save_mode(self.id, self._chosen_mode)

    async def _set_mode(self, mode: str) -> None:
        options.check_mode(self.agent, mode)
        is_read_only = mode == options.READ_ONLY.id
        if self._prompts and (is_read_only or self.agent.is_read_only):
            # It would wait for the turn's end, while the editor already shows the new mode.
            raise ConfigError("Read-only mode cannot be switched during a turn. Stop the turn first.")
        if is_read_only != self.agent.is_read_only:
            async with self._one_at_a_time:
                await self.agent.aset_read_only(is_read_only)
        if not is_read_only:
            self.agent.set_approval(mode == options.ASK.id)

    # The agent's hooks

    async def _approve(self, call: Call) -> bool | str:
        shown = await self._updates.ask_about(call)
        rules = rules_for(call, allow_read_only=allows_read_only(self.agent.settings))
        choice = await permissions.ask(self._client, self.id, shown, rules)
        if choice == "cancel":
            self.cancel()
        if choice == "always":
            await self._updates.messages.say(markdown.plain(await in_thread(allow_always, rules, self.agent)))
        is_allowed = choice in ("allow", "always")
        await self._updates.note_answer(shown.tool_call_id, is_allowed)
        return "The editor could not ask me." if choice == "unasked" else is_allowed

    async def _show(self, event: Event) -> None:
        if isinstance(event, UserMessage):  # The mode may have been chosen before there was a log to keep it beside.
            self._save_mode()
        await self._updates.show(event)

    async def _send(self, update: Any) -> None:
        with contextlib.suppress(ConnectionError):  # The editor has gone, and the server is ending.
            await self._client.session_update(session_id=self.id, update=update)


def _cancel_once(task: asyncio.Task[Any]) -> None:
    """A second time would cut its clean-up short."""
    if not task.cancelling():
        task.cancel()


def _command(name: str, description: str, arguments: str) -> schema.AvailableCommand:
    hint = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=arguments)) if arguments else None
    return schema.AvailableCommand(name=name.removeprefix("/"), description=markdown.title(description), input=hint)
