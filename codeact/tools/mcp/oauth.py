"""OAuth for remote servers. The SDK runs the flow, and stores and refreshes the tokens."""

from pathlib import Path

from mcp.client.oauth import AuthorizationHandler, FileOAuthStore, OAuthApp, UserAuth

from codeact.paths import state_folder


def auth_for(url: str, log_in: AuthorizationHandler | None = None) -> UserAuth:
    """Return what adds this server's token to requests. Without `log_in`, a missing token is an error, not a wait."""
    store = FileOAuthStore(_folder(), encryption_key=None)
    return OAuthApp("codeact", store=store, authorization_handler=log_in).auth(url, user_id="local")


def has_ever_logged_in() -> bool:
    return _folder().is_dir()


def _folder() -> Path:
    """The store is a file that only the user can read, and each of its values carries the version of its format."""
    return state_folder() / "mcp-logins"
