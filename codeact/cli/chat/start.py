"""Shows the prompt first, and loads everything else while the user types."""

import asyncio
import importlib
import sys
from collections.abc import Sequence

from codeact.cli import stdin
from codeact.cli.chat.first_run import is_first_run, set_up
from codeact.cli.flags import Earlier, Flags
from codeact.portal import in_thread


def chat(
    flags: Flags, task: str | None, earlier: Earlier, attachments: Sequence[str] = (), dash: str | None = None
) -> int:
    """Hold a conversation, and return the exit status. With a dash, what is piped in goes with the first message."""
    stdin.check_dash(dash)
    if "-" not in (task, dash):
        return _hold(flags, task, earlier, attachments)
    with stdin.saved_stdin() as piped:
        stdin.read_keys_from_terminal()
        return _hold(flags, None if task == "-" else task, earlier, [*attachments, str(piped)])


def _hold(flags: Flags, task: str | None, earlier: Earlier, attachments: Sequence[str]) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return asyncio.run(_in_a_pipe(flags, task, earlier, attachments))
    if not earlier.is_given and is_first_run(flags):
        set_up()
    return asyncio.run(_in_a_terminal(flags, task, earlier, attachments))


async def _in_a_terminal(flags: Flags, task: str | None, earlier: Earlier, attachments: Sequence[str]) -> int:
    from codeact.cli.chat.keys import Keyboard
    from codeact.cli.chat.screen import Screen

    screen = Screen()
    screen.keys = Keyboard(screen).bindings
    async with screen.shown():
        for module in ("codeact.cli.chat.runner", "codeact.cli.chat.offers"):
            await in_thread(importlib.import_module, module)
        from codeact.cli.chat.offers import make_offers
        from codeact.cli.chat.runner import Runner
        from codeact.cli.chat.state import Chat

        try:
            offers = await make_offers(flags, screen, is_resuming=earlier.is_given)
        except EOFError:
            return 0
        chat = Chat(flags, screen, offers)
        chat.attachments = attachments
        try:
            await chat.open(earlier)
            await Runner(chat, screen).serve(task)
        finally:
            chat.view.activity.set_step("Closing the sandbox")
            await chat.close()
    return 0


async def _in_a_pipe(flags: Flags, task: str | None, earlier: Earlier, attachments: Sequence[str]) -> int:
    """Take each line as a message or a command. Nobody can approve anything."""
    from codeact.cli.chat.pastes import Line
    from codeact.cli.chat.session import Session
    from codeact.cli.chat.state import Chat

    chat = Chat(flags, None, None)
    chat.attachments = attachments
    session = Session(chat)
    try:
        await chat.open(earlier)
        await session.handle(Line(task or "", task or "", is_from_keys=False))
        while not chat.has_ended and (line := await in_thread(sys.stdin.buffer.readline)):
            text = line.decode("utf-8-sig", "replace")
            await session.handle(Line(text, text, is_from_keys=False))
    finally:
        await chat.close()
    return 1 if chat.has_failed else 0
