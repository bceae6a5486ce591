"""`codeact login` and `codeact logout`, for MCP servers that use OAuth."""

from codeact.config.loader import Configuration
from codeact.console import say_warning, write_line
from codeact.portal import run_sync
from codeact.tools.mcp.login import log_in, log_out


def log_in_to(server: str, configuration: Configuration) -> None:
    for warning in configuration.warnings:
        say_warning(warning)
    count = run_sync(log_in(server, configuration.settings))
    write_line(f"Logged in to {server}, which has {count} {'tool' if count == 1 else 'tools'}.")


def log_out_of(server: str, configuration: Configuration) -> None:
    had_token = run_sync(log_out(server, configuration.settings))
    write_line(f"Logged out of {server}." if had_token else f"There was no login to {server}.")
