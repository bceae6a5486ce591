"""How code in the sandbox calls the worker, and through it the host."""

from __future__ import annotations

import os
import socket
from typing import Any

from codeact_worker.protocol.framing import Decoder, FrameError, encode, frames_with_data

SOCKET_VARIABLE = "CODEACT_BRIDGE"
CALLER_VARIABLE = "CODEACT_CALLER"
"""This variable names the worker's method that started the process: `bash`, `cell` or `process`."""

_idle_connections: list[socket.socket] = []
os.register_at_fork(after_in_child=_idle_connections.clear)


class ToolError(Exception):
    """The error that is raised when a tool refuses or fails."""


def call(method: str, data: bytearray | memoryview | None = None, **params: Any) -> Any:
    """Call a method of the worker, and return its result. Binary data goes both ways under the name `data`.

    A connection carries one call at a time, so an interrupt, which closes it, cancels just that call.
    """
    if method == "tool":
        params["caller"] = os.environ.get(CALLER_VARIABLE, "bash")
    request = {"id": 0, "method": method, "params": params}
    connection = _take_connection()
    try:
        for frame in [encode(request)] if data is None else frames_with_data(request, data):
            connection.sendall(frame)
        reply = _read_reply(connection)
    except FrameError as error:
        connection.close()
        raise ToolError(f"Nothing was sent: {error}. Pass it in parts.") from None
    except BaseException:
        connection.close()
        raise
    _idle_connections.append(connection)
    if "error" in reply:
        raise ToolError(reply["error"])
    return {**reply["result"], "data": reply["data"]} if "data" in reply else reply["result"]


def _take_connection() -> socket.socket:
    try:
        return _idle_connections.pop()
    except IndexError:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(None)  # Override any default timeout that the user's code has set.
        connection.connect(os.environ[SOCKET_VARIABLE])
        return connection


def _read_reply(connection: socket.socket) -> dict[str, Any]:
    decoder = Decoder()
    while data := connection.recv(64 * 1024):
        for reply in decoder.feed(data):
            assert isinstance(reply, dict)
            return reply
    raise ToolError("The sandbox is shutting down.")
