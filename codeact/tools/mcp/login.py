"""Logs in to a remote server in the user's browser, and out again."""

from typing import Any

from codeact.config.mcp_variables import expanded, without_values
from codeact.config.schema import Settings
from codeact.errors import CodeactError, ConfigError
from codeact.extras import import_extra
from codeact.tools.mcp.server import Server

_BROWSER_SECONDS = 300


async def log_in(name: str, settings: Settings) -> int:
    """Store a token for the server, and return how many tools it has."""
    url = _url_of(name, settings)
    if any(header.lower() == "authorization" for header in settings.mcp.servers[name].headers):
        raise ConfigError(f"The MCP server {name} has an Authorization header, so it uses no login. Remove that first.")
    sdk = import_extra("mcp.client.oauth", "mcp")
    from codeact.tools.mcp.oauth import auth_for

    has_asked_user = False

    async def ask_user(auth: Any, challenge: Any) -> None:
        nonlocal has_asked_user
        has_asked_user = True
        await sdk.authorize_in_browser(auth, challenge, timeout=_BROWSER_SECONDS)

    patient = settings.mcp.model_copy(update={"start_timeout": settings.mcp.start_timeout + _BROWSER_SECONDS})
    server = Server(name, settings.model_copy(update={"mcp": patient}), warn=lambda _: None)
    auth = auth_for(url, ask_user)
    try:
        await server.connect(auth)  # The server's 401 says where to log in, and for what.
        if not has_asked_user:  # Either the old token still works, or the server lists its tools to anyone.
            await auth.authorize()
    except sdk.OAuthError as error:
        cause = without_values(str(error), server.config).rstrip(".")
        raise CodeactError(f"The MCP server {name} answers without a new login, and none was made: {cause}.") from None
    finally:
        await server.close()
    return len(server.listed or ())


async def log_out(name: str, settings: Settings) -> bool:
    """Delete the server's token, and ask its issuer to revoke it. Return whether there was one."""
    url = _url_of(name, settings)
    sdk = import_extra("mcp.client.oauth", "mcp")
    from codeact.tools.mcp.oauth import auth_for

    auth = auth_for(url)
    try:
        had_token = await auth.get_tokens() is not None
        await auth.delete_tokens()
    except sdk.OAuthError as error:
        raise CodeactError(f"The token of the MCP server {name} could not be deleted: {error}.") from None
    return had_token


def _url_of(name: str, settings: Settings) -> str:
    remote = [key for key, server in settings.mcp.servers.items() if server.url]
    if name not in remote:
        advice = f"Those are: {', '.join(remote)}." if remote else "If it is in a JSON file, add --mcp-config FILE."
        raise ConfigError(f"{name} is not an MCP server with a url. {advice}")
    try:
        return expanded(settings.mcp.servers[name], settings.core.workspace_base).url or ""
    except ConfigError as error:
        raise ConfigError(f"The MCP server {name} cannot be reached: {error}.") from None
