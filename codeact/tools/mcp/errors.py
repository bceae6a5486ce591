"""The ways in which a server fails, as opposed to one of its tools."""

from codeact.errors import ToolError


class ServerError(ToolError):
    """A server that could not be started or reached. The message names the server, the cause and the fix."""


class SessionExpired(Exception):
    """A remote server has forgotten our session, and so has not run the call."""
