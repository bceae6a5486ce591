"""`codeact acp`, which answers an editor's requests. The library calls each method by its name."""

import asyncio
import contextlib
import importlib.metadata
import logging
from collections.abc import Iterator
from typing import Any, Literal, cast

import acp
from acp import RequestError, schema
from pydantic import ValidationError

from codeact.cli.acp import options, stored
from codeact.cli.acp.session import Session
from codeact.cli.acp.settings import agent_arguments
from codeact.cli.acp.transport import Transport
from codeact.cli.flags import Flags
from codeact.cli.stdio import Message, Stdio
from codeact.errors import CodeactError, ConfigError
from codeact.portal import in_thread

_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603
_NOT_FOUND = -32002
_STOP_REASONS: dict[str, Literal["cancelled", "max_turn_requests"]] = {
    "interrupted": "cancelled",
    "limit": "max_turn_requests",
}


def serve(flags: Flags) -> None:
    flags.configure()  # A bad flag is refused now, and not once for each session.
    logging.getLogger("acp.connection").addFilter(_without_traceback_for_bad_message)
    stdio = Stdio()
    server = _Server(flags)
    transport = Transport(stdio, server.after_response)
    asyncio.run(stdio.serve(acp.run_agent(cast(acp.Agent, server), transport), server.close))


def _without_traceback_for_bad_message(record: logging.LogRecord) -> bool:
    """A notification has no response, so the library logs what is wrong with it."""
    if record.exc_info and isinstance(record.exc_info[1], ValidationError | RequestError):
        record.msg = f"{record.msg}: it is malformed, or of a kind that codeact does not take."
        record.exc_info = None
    return True


class _Server:
    """Holds the open sessions. A session's id is that of its conversation."""

    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self._sessions: dict[str, Session] = {}

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    async def after_response(self, result: Message) -> None:
        """An editor drops what it hears of a new session before the response that names it."""
        if session := self._sessions.get(result.get("sessionId", "")):
            await session.announce_commands()

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        sessions = schema.SessionCapabilities(
            list=schema.SessionListCapabilities(),
            resume=schema.SessionResumeCapabilities(),
            close=schema.SessionCloseCapabilities(),
            additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
        )
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            session_capabilities=sessions,
        )
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=capabilities,
            auth_methods=[],
            agent_info=schema.Implementation(name="codeact", version=importlib.metadata.version("codeact")),
        )

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        session = await self._open(request, None)
        return schema.NewSessionResponse(session_id=session.id, **session.choices)

    async def load_session(self, session_id: str, **request: Any) -> schema.LoadSessionResponse:
        session = await self._reopen(request, session_id)
        with _as_request_error():
            await session.replay()
        await session.announce_commands()
        return schema.LoadSessionResponse(**session.choices)

    async def resume_session(self, session_id: str, **request: Any) -> schema.ResumeSessionResponse:
        session = await self._reopen(request, session_id)
        await session.announce_commands()
        return schema.ResumeSessionResponse(**session.choices)

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _as_request_error():
            return await in_thread(stored.page, cwd and (self._flags.workspace or cwd), cursor or "0")

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        await self._close(self._find(session_id))
        return schema.CloseSessionResponse()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        with _as_request_error():
            await self._find(session_id).set_option(options.MODE, mode_id)
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        session = self._find(session_id)
        with _as_request_error():
            await session.set_option(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=session.choices["config_options"])

    async def prompt(self, session_id: str, prompt: list[object], **_: Any) -> schema.PromptResponse:
        with _as_request_error():
            result = await self._find(session_id).prompt(prompt)
        if result is None:
            return schema.PromptResponse(stop_reason="end_turn")
        if result.status == "error":
            raise RequestError(_INTERNAL_ERROR, result.error or "")
        return schema.PromptResponse(stop_reason=_STOP_REASONS.get(result.status, "end_turn"))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def _open(self, request: dict[str, Any], conversation: str | None) -> Session:
        servers = request.get("mcp_servers") or ()
        folders = request.get("additional_directories") or ()
        session = Session(self._client)
        with _as_request_error():
            arguments = await in_thread(agent_arguments, self._flags, request["cwd"], servers, folders)
            await session.open(arguments | {"resume": conversation})
        self._sessions[session.id] = session
        return session

    async def _reopen(self, request: dict[str, Any], conversation: str) -> Session:
        """Open a stored conversation. If it is open already, it is closed first, since the request may differ."""
        with _as_request_error():
            is_stored = await in_thread(stored.exists, conversation, self._flags.workspace or request["cwd"])
        if not is_stored and conversation in self._sessions:  # Nothing has been said in it yet.
            return self._sessions[conversation]
        if not is_stored:
            raise RequestError(_NOT_FOUND, f"There is no conversation {conversation!r}. Start a new one.")
        if conversation in self._sessions:
            await self._close(self._sessions[conversation])
        return await self._open(request, conversation)

    async def _close(self, session: Session) -> None:
        await session.close()
        if self._sessions.get(session.id) is session:
            del self._sessions[session.id]

    def _find(self, session_id: str) -> Session:
        if session_id not in self._sessions or self._sessions[session_id].is_closed:
            raise RequestError(_NOT_FOUND, f"The session {session_id!r} is not open. Load it, or start a new one.")
        return self._sessions[session_id]


@contextlib.contextmanager
def _as_request_error() -> Iterator[None]:
    """Editors show an error's message, so that is ours and not the protocol's "Internal error"."""
    try:
        yield
    except CodeactError as error:
        raise RequestError(_INVALID_PARAMS if isinstance(error, ConfigError) else _INTERNAL_ERROR, str(error)) from None
