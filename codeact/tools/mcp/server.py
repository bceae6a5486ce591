"""One configured server, which is started again whenever it has died or hangs."""

import asyncio
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from codeact.config.mcp_variables import expanded, without_values
from codeact.config.schema import Settings
from codeact.deadlines import awake_timeout
from codeact.errors import ConfigError, ToolError
from codeact.extras import import_extra
from codeact.portal import in_thread
from codeact.text import well_formed
from codeact.tools.mcp.errors import ServerError, SessionExpired
from codeact.tools.mcp.workspace import check_cwd

if TYPE_CHECKING:
    from codeact.tools.mcp.session import Session

_ANSWER_SECONDS = 5
_MAX_CAUSE_CHARS = 500


class Server:
    """Keeps one server connected, and its list of tools up to date."""

    def __init__(self, name: str, settings: Settings, warn: Callable[[str], None]) -> None:
        self.name = name
        self.config = settings.mcp.servers[name]
        self.listed: list[Any] | None = None
        """Its tools as the SDK describes them, or None if it has never started."""
        self.instructions = ""
        self.restarts = 0
        self._settings = settings
        self._warn = warn
        self._session: Session | None = None
        self._newest: Session | None = None
        """The last session that was made, which may have failed to start and still be ending."""
        self._connecting: asyncio.Task[Session] | None = None
        self._has_new_tools = False
        self._may_hang = False

    async def connect(self, auth: Any = None) -> "Session":
        """Return a session that answers. Raises `ServerError` if there can be none."""
        if self._session is not None and self._session.is_alive and not self._may_hang:
            return self._session
        # Callers share one attempt, and it outlasts them: a short `tools.timeout` must not keep cutting a restart off.
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.ensure_future(self._check_or_start(auth))
            self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._connecting)

    async def update_tools(self) -> None:
        """List the tools again, if the server has said that they changed."""
        if self._has_new_tools and self._session is not None and self._session.is_alive:
            self._may_hang = not await self._answers(self._session)

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Return the server's reply. A call is sent again only if it is certain not to have run."""
        session = await self.connect()
        try:
            try:
                return await session.call(tool, arguments)
            except SessionExpired:
                await session.close()
                session = await self.connect()
                return await session.call(tool, arguments)
        except asyncio.CancelledError:
            self._may_hang = True
            raise
        except ToolError:
            raise
        except Exception as error:
            self._may_hang = True
            cause = self._safe(await session.explain(error))
            outlook = "" if session.is_alive else " The next call restarts it."
            raise ServerError(f"The MCP server {self.name} failed: {cause}.{outlook}") from None

    async def close(self) -> None:
        if self._connecting is not None and self._connecting.cancel():
            await asyncio.wait([self._connecting])
        self._session = None
        if self._newest is not None:
            await self._newest.close()

    async def _check_or_start(self, auth: Any) -> "Session":
        session = self._session
        if session is None:
            return await self._start(auth)
        cause = "had stopped"
        if session.is_alive:
            if await self._answers(session):
                return session
            cause = "no longer answered"
        await session.close()
        session = await self._start(auth)
        self.restarts += 1
        self._warn(f"The MCP server {self.name} {cause}, and was restarted.")
        return session

    async def _start(self, auth: Any) -> "Session":
        await in_thread(import_extra, "mcp", "mcp")
        module = await in_thread(importlib.import_module, "codeact.tools.mcp.session")
        try:
            config = expanded(self.config, self._settings.core.workspace_base)
            check_cwd(config, self._settings)
        except ConfigError as error:
            raise self._not_started(str(error)) from None
        session: Session = module.Session(self.name, config, self._note_new_tools, auth)
        self._newest = session
        seconds = self._settings.mcp.start_timeout
        try:
            async with awake_timeout(seconds):
                await session.open()
                await self._list(session)
        except BaseException as error:
            await session.close()
            if not isinstance(error, Exception):
                raise
            timeout = TimeoutError(f"it did not answer within {seconds:g} s (mcp.start_timeout)")
            raise self._not_started(await session.explain(timeout if type(error) is TimeoutError else error)) from None
        self._session = session
        self.instructions = session.instructions
        return session

    async def _answers(self, session: "Session") -> bool:
        """Ask for the tools, since that is the one request that every server and protocol version has."""
        try:
            async with awake_timeout(min(_ANSWER_SECONDS, self._settings.mcp.start_timeout)):
                await self._list(session)
        except Exception:
            return False
        return True

    async def _list(self, session: "Session") -> None:
        self._has_new_tools = False
        self.listed = await session.list_tools()
        self._may_hang = False

    def _note_new_tools(self) -> None:
        self._has_new_tools = True

    def _not_started(self, cause: str) -> ServerError:
        return ServerError(f"The MCP server {self.name} did not start: {self._safe(cause)}.")

    def _safe(self, cause: str) -> str:
        return well_formed(without_values(cause, self.config)[:_MAX_CAUSE_CHARS].rstrip("."))
