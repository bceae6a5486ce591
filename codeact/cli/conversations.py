"""`codeact history` and `codeact export`."""

import json
import sys
import time
from pathlib import Path

from codeact.console import say, write_line
from codeact.errors import ConfigError
from codeact.store import catalog
from codeact.store.export.formats import exported

_TASK_WIDTH = 60


def show_history(limit: int, as_json: bool) -> None:
    logs = catalog.all_logs()
    shown = logs[: limit or None]
    for each in map(catalog.listing, shown):
        if as_json:
            write_line(json.dumps(each.model_dump()))
            continue
        updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.updated))
        cost = "$?" if each.cost is None else f"${each.cost:.2f}"
        task = " ".join(each.task.split())[:_TASK_WIDTH]
        write_line(f"{each.conversation}  {updated}  {each.status:<11} {each.steps:>4} steps {cost:>7}  {task}")
    if not logs:
        say("There are no conversations yet.")
    elif len(shown) < len(logs):
        say(f"{len(logs) - len(shown)} more; --limit 0 lists all.")


def export_conversation(name: str, format: str, output: str | None) -> None:
    text = exported(catalog.find(name, Path.cwd()), format)
    if output is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_export(text, output)


def write_export(text: str, output: str) -> None:
    try:
        Path(output).write_bytes(text.encode())
    except OSError as error:
        raise ConfigError(f"Cannot write {output}: {error.strerror}. Choose another --output.") from None
