"""What the model is told of the workspace as it starts, so that its first steps are not spent on looking."""

import asyncio
import re
from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from codeact.config.schema import Settings
from codeact.prompts import render
from codeact.runtime.supervisor import Supervisor
from codeact.text import inert
from codeact_worker.protocol.channel import ChannelClosed
from codeact_worker.protocol.result import Refusal

MAX_TOKENS = 150
_SECONDS = 20
_MAX_NAME_CHARS = 60
# No tokenizer is at hand for every model. Each match counts as a token, which errs on the high side.
_TOKEN = re.compile(rb"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|\d{1,2}|[^ ]")


class _Survey(BaseModel):
    """The worker's look at the workspace."""

    names: list[str]
    count: int
    toolchains: list[str]
    branch: str = ""
    is_dirty: bool | None = None


async def briefing(supervisor: Supervisor, settings: Settings) -> str | None:
    """Return the text, or None if there is nothing to tell."""
    connection = await supervisor.start()
    launcher = await supervisor.launcher()
    try:
        survey = _Survey.model_validate(await asyncio.wait_for(connection.channel.call("survey", {}), _SECONDS))
    except (ChannelClosed, Refusal, TimeoutError, ValidationError):
        return None  # The first action meets the same fault, and reports it.
    if not (settings.sandbox.is_isolated or survey.count or survey.branch):
        return None
    layout = connection.layout
    workspace = settings.core.workspace_base
    covers = [cover["path"].removeprefix(f"{layout.workspace}/") for cover in layout.covers]
    covers += layout.uncopied_names
    lists = {
        "files": [name for name in survey.names if name.rstrip("/") not in covers],
        "covers": sorted(covers, key=len),
        "added": [f"{folder.target} (read-only)" if folder.is_read_only else folder.target for folder in layout.added],
        "toolchains": survey.toolchains,
    }
    totals = {key: len(names) for key, names in lists.items()}
    totals["files"] += survey.count - len(survey.names)
    facts = {
        "branch": _clipped(survey.branch),
        "is_dirty": survey.is_dirty,
        "host_path": _clipped(str(workspace)) if str(workspace) in connection.unlinked else "",
        "has_own_localhost": launcher.has_own_loopback,
    }
    while True:
        text = render("briefing", **facts, **{key: _listed(names, totals[key]) for key, names in lists.items()})
        longest = max(lists.values(), key=lambda names: _tokens(" ".join(names)))
        if _tokens(text) <= MAX_TOKENS or not longest:
            return text
        longest.pop()


def _listed(names: Sequence[str], total: int) -> str:
    more = [f"(+{total - len(names)})"] if total > len(names) else []
    return ", ".join([*map(_clipped, names), *more])


def _clipped(name: str) -> str:
    """A file's name is anyone's text, so it stays on one line and cannot close the tag."""
    text = inert(name).replace("\n", "\\n").replace("<", "\\x3c").encode()
    start = text[:_MAX_NAME_CHARS].decode(errors="ignore")
    return f"{start}..." if len(text) > _MAX_NAME_CHARS else start


def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text.encode(errors="replace")))
