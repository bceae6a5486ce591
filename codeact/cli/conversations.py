"""`codeact history` and `codeact export`."""

import itertools
import json
import sys
import time
from pathlib import Path

from codeact.console import say, write_line
from codeact.errors import ConfigError
from codeact.store import catalog
from codeact.store.export.formats import exported

_TASK_WIDTH = 60
SUFFIXES = {"html": ".html", "md": ".md", "ipynb": ".ipynb", "atif": ".json"}


def show_history(limit: int, as_json: bool) -> None:
    logs = catalog.all_logs()
    shown = logs[: limit or None]
    for each in map(catalog.listing, shown):
        write_line(json.dumps(each.model_dump()) if as_json else row_of(each))
    if not logs:
        say("There are no conversations yet.")
    elif len(shown) < len(logs):
        say(f"{len(logs) - len(shown)} more; --limit 0 lists all.")


def listings_in(workspace: Path, limit: int, skipped: str) -> list[catalog.Listing]:
    """Return the latest conversations of one folder that have a request, apart from the one with the skipped id."""
    listings = (catalog.listing(log) for log in catalog.logs_in(workspace) if log.id != skipped)
    return list(itertools.islice((each for each in listings if each.task), limit))


def row_of(listing: catalog.Listing) -> str:
    updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(listing.updated))
    cost = "no price" if listing.cost is None else f"${listing.cost:.2f}"
    task = " ".join(listing.task.split())[:_TASK_WIDTH]
    progress = f"{listing.status:<11} {listing.steps:>4} steps {cost:>8}"
    return f"{listing.conversation}  {updated}  {progress}  {Path(listing.workspace).name}: {task}"


def export_conversation(name: str, format: str | None, output: str | None) -> None:
    text = exported(catalog.find(name, Path.cwd()), format or format_of(output or "") or "html")
    if output is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_export(text, output)


def format_of(file: str) -> str | None:
    """Return the format that a file's suffix stands for, if any."""
    return next((format for format, suffix in SUFFIXES.items() if Path(file).suffix.lower() == suffix), None)


def write_export(text: str, output: str) -> None:
    try:
        Path(output).write_bytes(text.encode())
    except OSError as error:
        raise ConfigError(f"Cannot write {output}: {error.strerror}. Choose another --output.") from None
