"""MCP servers on loopback, made with the SDK: open ones, and one behind a small OAuth server of our own."""

import base64
import contextlib
import hashlib
import secrets
import socket
import threading
from unittest import mock
from urllib.parse import parse_qsl, urlencode

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests.support.commands import wait_until


class WebServer:
    """Serves Streamable HTTP at /mcp and SSE at /sse. With `is_protected`, both need one of its `access_tokens`."""

    def __init__(self, is_protected=False):
        self.is_protected = is_protected
        self.access_tokens = set()
        self.refresh_tokens = set()
        self.grants = []
        self.denies_login = False
        self.fails_with = None
        self._challenges = {}
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        server = _with_tools()
        self._http = server.streamable_http_app()
        self._sse = server.sse_app()

    @contextlib.contextmanager
    def running(self):
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield self
        finally:
            server.should_exit = True
            thread.join()

    async def _serve(self, scope, receive, send):
        response = await self._own_response(Request(scope, receive)) if scope["type"] == "http" else None
        is_sse = scope.get("path", "").startswith(("/sse", "/messages"))
        await (response or (self._sse if is_sse else self._http))(scope, receive, send)

    async def _own_response(self, request):
        """Return None for a request that may go on to the MCP server."""
        path = request.url.path
        if self.fails_with or not self.is_protected:
            return self.fails_with and Response(status_code=self.fails_with)
        if path.startswith("/.well-known/oauth-protected-resource"):
            return JSONResponse({"resource": self.url, "authorization_servers": [self.url]})
        if path == "/.well-known/oauth-authorization-server":
            return JSONResponse(self._metadata())
        if path == "/register":
            return JSONResponse({**await request.json(), "client_id": secrets.token_hex(4)}, 201)
        if path == "/authorize":
            return self._authorize(request.query_params)
        if path == "/token":
            return self._token(dict(parse_qsl((await request.body()).decode())))
        if request.headers.get("authorization", "").removeprefix("Bearer ") in self.access_tokens:
            return None
        challenge = f'Bearer resource_metadata="{self.url}/.well-known/oauth-protected-resource"'
        return Response(status_code=401, headers={"WWW-Authenticate": challenge})

    def _metadata(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "registration_endpoint": f"{self.url}/register",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": ["none"],
            "code_challenge_methods_supported": ["S256"],
        }

    def _authorize(self, query):
        code = secrets.token_hex(8)
        self._challenges[code] = query["code_challenge"]
        answer = {"error": "access_denied"} if self.denies_login else {"code": code}
        return RedirectResponse(f"{query['redirect_uri']}?{urlencode({**answer, 'state': query['state']})}", 302)

    def _token(self, form):
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] in self.refresh_tokens
            self.refresh_tokens.discard(form["refresh_token"])
        else:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            is_valid = self._challenges.pop(form["code"]) == base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if not is_valid:
            return JSONResponse({"error": "invalid_grant"}, 400)
        tokens = {"access_token": secrets.token_hex(16), "refresh_token": secrets.token_hex(16)}
        self.grants.append(form["grant_type"])
        self.access_tokens.add(tokens["access_token"])
        self.refresh_tokens.add(tokens["refresh_token"])
        return JSONResponse({**tokens, "token_type": "Bearer", "expires_in": 3600})


def _with_tools():
    with mock.patch("logging.basicConfig"):  # The SDK's server would set up logging for every later test.
        server = MCPServer("web")

    @server.tool()
    def add(a: int, b: int = 1) -> int:
        return a + b

    @server.tool()
    def rows() -> list[dict[str, float]]:
        return [{"price": 1}, {"price": 2.5}]

    @server.tool()
    async def grow(context: Context) -> None:
        server.add_tool(lambda: "Here.", name="grown")
        await context.notify_tools_changed()

    return server
