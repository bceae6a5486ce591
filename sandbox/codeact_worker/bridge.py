"""How code in the sandbox calls the worker, and through it the host."""

from __future__ import annotations

import os
import socket
from typing import Any

from codeact_worker.framing import Decoder, encode

SOCKET_VARIABLE = "CODEACT_BRIDGE"


class ToolError(Exception):
    """A tool refused or failed."""


def call(method: str, **params: Any) -> Any:
    """Each call has its own connection, so an interrupt, which closes it, cancels just that call."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[SOCKET_VARIABLE])
        connection.sendall(encode({"id": 0, "method": method, "params": params}))
        decoder = Decoder()
        while data := connection.recv(256 * 1024):
            for reply in decoder.feed(data):
                if "error" in reply:
                    raise ToolError(reply["error"])
                return reply["result"]
    raise ToolError("The sandbox is shutting down.")
