"""What a slash command needs of the front end in which it was typed."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from pathlib import Path

from codeact import Agent, Result, UndoReport
from codeact.errors import ConfigError
from codeact.portal import despite_cancellation

_MAX_NAMED = 12


class FrontEnd(ABC):
    """Holds one agent at a time, and shows the user what its commands have to say."""

    agent: Agent[str]
    check: str | None = None
    """The check that `/check` has set in the place of the settings'. An empty one is none."""
    attachments: Sequence[str | Path | bytes] = ()
    """The files that go with the next message."""

    @property
    @abstractmethod
    def folder(self) -> Path:
        """Return where a relative path that the user types starts."""

    @abstractmethod
    def say(self, text: str) -> None:
        """Show plain text."""

    @abstractmethod
    def show_diff(self, diff: str) -> None:
        """Show a unified diff."""

    async def take_turn(self, message: str) -> Result[str]:
        attachments = self.attachments
        self.attachments = ()
        check = "" if self.agent.is_read_only else self.check  # A question changes nothing that could be checked.
        return await self.agent.arun(message, attachments=attachments, check=check, attempts=1 if check == "" else None)

    async def pick(self, title: str, rows: Sequence[str]) -> int | None:
        """Return the index of the row that the user picks, or None. A front end that cannot ask names the rows."""
        more = f", and {len(rows) - _MAX_NAMED:,} more" if len(rows) > _MAX_NAMED else ""
        raise ConfigError(f"{title}: {', '.join(rows[:_MAX_NAMED])}{more}. Name one of them in full.")

    async def may_stop_jobs(self, action: str) -> bool:
        """Tell whether the sandbox may end, with all that runs in it. A front end that cannot ask names the jobs."""
        if jobs := await self.agent.sandbox.ajobs():
            self.say(f"This stops: {'; '.join(jobs[:_MAX_NAMED])}")
        return True

    async def set_model(self, name: str) -> None:
        await self.agent.aset_model(name)

    async def add_dir(self, folder: str, is_read_only: bool) -> None:
        """Once the sandbox is ending it is too late to stop, and the user must then hear of the outcome."""
        await despite_cancellation(self.agent.aadd_dir(folder, read_only=is_read_only), self.agent.interrupt)

    async def undo(self, to: int | None, git: bool, force: bool) -> None:
        await self.report(self.agent.aundo(to=to, git=git, force=force))

    async def report(self, work: Awaitable[UndoReport]) -> None:
        """Show the outcome. Cancelling asks the work to stop, and its own outcome then says how far it came."""
        self.say(str(await despite_cancellation(work, self.agent.interrupt)))
