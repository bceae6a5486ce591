"""Finds and lists stored conversations."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from codeact.errors import ConfigError, StorageError
from codeact.events import Event, Fork, Record, Reply, Result, Spend, UserMessage, total_cost
from codeact.store.log import LOG_FILE, Log, conversations_folder


class Listing(Record):
    """What `codeact history` shows of one conversation."""

    conversation: str
    updated: float
    workspace: str = ""
    task: str = ""
    status: str
    steps: int = 0
    cost: float | None = None


def all_logs(folder: Path | None = None) -> list[Log]:
    """Return the logs in the folder, or else in the usual one, with the most recently used first."""
    paths = list((folder or conversations_folder()).glob(f"*/{LOG_FILE}"))
    paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    return [Log(path.parent.name, parent=folder) for path in paths]


def find(name: str, workspace: Path, folder: Path | None = None) -> Log:
    """Find a log by its id, or by a start or end of that. `last` prefers a conversation in `workspace`.

    `ID.2` names that conversation's second attempt.
    """
    conversation, _, number = name.rpartition(".")
    if conversation and number.isdecimal():
        log = find(conversation, workspace, folder).of_attempt(number)
        if not log.path.exists():
            raise ConfigError(f"The conversation {conversation} has no attempt {number}. Check the number.")
        return log
    logs = all_logs(folder)
    if name == "last":
        nearest_first = sorted(logs, key=lambda log: workspace_of(log) != workspace)
        found = [next(filter(_has_request, nearest_first), nearest_first[0])] if logs else []
    else:
        found = [log for log in logs if name and (log.id.startswith(name) or log.id.endswith(name))]
    if len(found) != 1:
        problem = f"{name!r} matches {len(found)} conversations" if found else f"There is no conversation {name!r}"
        advice = "Each folder there is named by an id." if folder else "`codeact history` lists their ids."
        raise ConfigError(f"{problem} in {folder or conversations_folder()}. {advice}")
    return found[0]


def logs_in(workspace: Path) -> list[Log]:
    """Return the logs of the conversations that worked in this folder, with the most recently used first."""
    return [log for log in all_logs() if workspace_of(log) == workspace]


def with_id(conversation: str) -> Log | None:
    """Return the log of exactly this id, if there is one."""
    log = Log(conversation)
    is_a_name = log.folder.name == conversation and conversation != ".."
    return log if is_a_name and os.path.isfile(log.path) else None


def last_around(folder: Path) -> Log | None:
    """Return the last conversation whose workspace is the folder, or else the nearest one that holds it."""
    workspaces = [(log, workspace_of(log)) for log in all_logs()]
    nearest_first = (log for place in (folder, *folder.parents) for log, each in workspaces if each == place)
    return next(filter(_has_request, nearest_first), None)


def listing(log: Log) -> Listing:
    updated = log.path.stat().st_mtime
    try:
        workspace = log.header().workspace
        events = [each for each in log.read() if each.type not in ("notice", "variables")]
    except StorageError:
        return Listing(conversation=log.id, updated=updated, status="unreadable")
    forked_at = max((index for index, event in enumerate(events) if isinstance(event, Fork)), default=0)
    costs = [event.cost for event in events[forked_at:] if isinstance(event, Spend)]
    return Listing(
        conversation=log.id,
        updated=updated,
        workspace=workspace,
        task=next((event.text for event in events if isinstance(event, UserMessage)), ""),
        status=_status_of(events),
        steps=len([event for event in events if isinstance(event, Reply)]),
        cost=total_cost(costs),
    )


def _status_of(events: Sequence[Event]) -> str:
    """Return how the last run ended. What the user did afterwards, such as a command or an undo, does not count."""
    last = next((event for event in reversed(events) if isinstance(event, UserMessage | Reply | Result)), None)
    if last is None:
        return "empty"
    return last.status if isinstance(last, Result) else "unfinished"


def workspace_of(log: Log) -> Path | None:
    with contextlib.suppress(StorageError):
        return Path(log.header().workspace)
    return None


def _has_request(log: Log) -> bool:
    """Tell whether the log has a user's message. An unreadable log counts, so that the user hears of the damage."""
    with contextlib.suppress(StorageError):
        return any(isinstance(event, UserMessage) for event in log.read())
    return True
