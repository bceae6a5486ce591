"""The stored conversations, as an editor lists and loads them."""

import datetime
import re
from pathlib import Path
from typing import Literal

from acp import schema
from pydantic import BaseModel, ValidationError

from codeact.cli.acp import markdown
from codeact.errors import ConfigError, StorageError
from codeact.store import catalog

_PAGE_SIZE = 50
_STATE_FILE = "editor.json"


class Mode(BaseModel):
    """The mode that the user has chosen for a session. It is kept beside the conversation's log."""

    version: Literal[1] = 1
    needs_approval: bool
    is_read_only: bool


def page(folder: str | None, cursor: str) -> schema.ListSessionsResponse:
    """Return some of the conversations in this folder, or in any, with the most recently used first."""
    if not re.fullmatch("[0-9]{1,9}", cursor):
        raise ConfigError("That cursor is not one of ours. List the sessions from the start.")
    logs = catalog.all_logs() if folder is None else catalog.logs_in(_resolved(folder))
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
    log = catalog.with_id(conversation)
    workspace = log and catalog.workspace_of(log)
    if workspace and workspace != _resolved(folder):
        raise ConfigError(f"That conversation worked in {workspace}, and not in {folder}. Open that folder to load it.")
    return log is not None


def save_mode(conversation: str, mode: Mode) -> None:
    """Some clients start a server for each prompt, and count on it to know the mode that was set before."""
    if log := catalog.with_id(conversation):
        draft = log.folder / f"{_STATE_FILE}.new"
        try:
            draft.write_text(mode.model_dump_json())
            draft.replace(log.folder / _STATE_FILE)
        except OSError as error:
            raise StorageError(f"Cannot save the mode in {log.folder}: {error.strerror}. Free some space.") from None


def saved_mode(conversation: str) -> Mode | None:
    log = catalog.with_id(conversation)
    if log is None or not (path := log.folder / _STATE_FILE).exists():
        return None
    try:
        return Mode.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise StorageError(f"{path} is damaged, or of a later version. Delete it, and set the mode again.") from None


def _resolved(folder: str) -> Path:
    return Path(folder).expanduser().resolve()
