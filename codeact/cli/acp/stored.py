"""The stored conversations, as an editor lists and loads them."""

import datetime
import re
from pathlib import Path

from acp import schema

from codeact.cli.acp import markdown
from codeact.errors import ConfigError
from codeact.store import catalog

_PAGE_SIZE = 50


def page(folder: str | None, cursor: str) -> schema.ListSessionsResponse:
    """Return some of the conversations in this folder, or in any, with the most recently used first."""
    if not re.fullmatch("[0-9]{1,9}", cursor):
        raise ConfigError("That cursor is not one of ours. List the sessions from the start.")
    logs = catalog.all_logs()
    if folder is not None:
        workspace = _resolved(folder)
        logs = [log for log in logs if catalog.workspace_of(log) == workspace]
    end = int(cursor) + _PAGE_SIZE
    sessions = [
        schema.SessionInfo(
            session_id=each.conversation,
            cwd=folder or each.workspace,
            title=markdown.title(each.task),
            updated_at=datetime.datetime.fromtimestamp(each.updated, datetime.UTC).isoformat(),
        )
        for each in map(catalog.listing, logs[int(cursor) : end])
        if each.task
    ]
    return schema.ListSessionsResponse(sessions=sessions, next_cursor=str(end) if end < len(logs) else None)


def exists(conversation: str, folder: str) -> bool:
    """Tell whether this conversation is stored. Raises `ConfigError` if it is of another folder."""
    log = next((log for log in catalog.all_logs() if log.id == conversation), None)
    workspace = log and catalog.workspace_of(log)
    if workspace and workspace != _resolved(folder):
        raise ConfigError(f"That conversation worked in {workspace}, and not in {folder}. Open that folder to load it.")
    return log is not None


def _resolved(folder: str) -> Path:
    return Path(folder).expanduser().resolve()
