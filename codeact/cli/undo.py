"""`codeact diff` and `codeact undo`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from codeact.agent.checkpoints import Checkpoints
from codeact.agent.conversation import Conversation
from codeact.cli.console import make_console, write_line
from codeact.cli.display import coloured_diff
from codeact.errors import ConfigError
from codeact.store import catalog

_MAX_NAMED = 30


def show_diff(name: str | None) -> None:
    with _checkpoints_of(name) as checkpoints:
        make_console(stderr=False).print(coloured_diff(diff_lines(checkpoints)))


def undo_turn(name: str | None, redo: bool, force: bool) -> None:
    with _checkpoints_of(name) as checkpoints:
        write_line(take_back(checkpoints, redo, force))


def diff_lines(checkpoints: Checkpoints) -> list[str]:
    return list(checkpoints.diff()) or ["The last turn changed no file."]


def take_back(checkpoints: Checkpoints, redo: bool, force: bool) -> str:
    report = checkpoints.undo(redo=redo, force=force)
    lines = ["The undo was taken back." if redo else "The last turn was taken back. /redo or --redo brings it back."]
    for label, names in (("Restored", report.restored), ("Left as it is", report.left)):
        more = f", and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
        lines += [f"{label}: {', '.join(names[:_MAX_NAMED])}{more}"] * bool(names)
    return "\n".join(lines)


@contextlib.contextmanager
def _checkpoints_of(name: str | None) -> Iterator[Checkpoints]:
    log = catalog.find(name or "last", Path.cwd())
    workspace = Path(log.header().workspace)
    if name is None and not Path.cwd().is_relative_to(workspace):
        raise ConfigError(f"No conversation has worked in {Path.cwd()}. Name one from `codeact history`.")
    with contextlib.closing(Conversation.resumed(log)) as conversation:
        yield Checkpoints(conversation, workspace)
