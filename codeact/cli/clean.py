"""`codeact clean`: lists what codeact keeps on disk, and removes what the user picks."""

import os
import sys
from pathlib import Path

import docker
import typer
from rich.filesize import decimal

from codeact.console import say, say_error, write_line
from codeact.errors import CodeactError, ConfigError, SandboxError
from codeact.runtime import engine
from codeact.store.disk import Item, all_items

_QUESTION = "Remove which? Numbers such as 1 3-5, or a kind such as images or checkpoints; Enter for none"
_KIND_FOR_WORD = {"images": "image", "sandboxes": "sandbox"} | {
    kind: kind for kind in ("checkpoints", "replaced", "attempts", "variables")
}


def clean_up(kinds: list[str], workspace: str | None) -> int:
    """Remove the items of these kinds, or else those that the user picks. Return the exit status."""
    if workspace is not None and "image" in kinds:
        raise ConfigError("--images cannot be combined with --workspace, because workspaces share images.")
    api = _engine()
    items = all_items(api)
    if workspace is not None:
        items = [each for each in items if each.workspace == Path(os.path.expanduser(workspace)).resolve()]
    if not items:
        write_line("There is nothing to remove.")
        return 0
    for number, item in enumerate(items, 1):
        state = " (in use)" if item.is_in_use else ""
        write_line(f"{number:>3}. {item.kind:<12}{decimal(item.size):>9}  {item.description}{state}")
    if any(each.kind == "image" for each in items):
        say("Images share layers with each other and with their base, so removing one may free less than its size.")
    if kinds:
        return _remove([each for each in items if each.kind in kinds])
    if sys.stdin.isatty() and sys.stdout.isatty():
        return _remove(_ask(items))
    say(f"Nothing was removed. Pass any of {', '.join(f'--{word}' for word in _KIND_FOR_WORD)}, or pick in a terminal.")
    return 0


def _engine() -> docker.APIClient | None:
    try:
        return engine.connect()
    except SandboxError:
        say(f"Images are not listed, since no Docker engine answers at {engine.endpoint()}.")
        return None


def _ask(items: list[Item]) -> list[Item]:
    while True:
        answer = typer.prompt(_QUESTION, default="", show_default=False)
        try:
            picked = {number for word in answer.replace(",", " ").split() for number in _numbers(word, items)}
        except ValueError:
            say(f"That is not among them. The numbers go from 1 to {len(items)}.")
        else:
            return [items[number - 1] for number in sorted(picked)]


def _numbers(word: str, items: list[Item]) -> list[int]:
    if kind := _KIND_FOR_WORD.get(word.lower()):
        return [number for number, item in enumerate(items, 1) if item.kind == kind]
    first, _, last = word.partition("-")
    if not 1 <= int(first) <= int(last or first) <= len(items):
        raise ValueError(word)
    return list(range(int(first), int(last or first) + 1))


def _remove(items: list[Item]) -> int:
    status = 0
    for item in items:
        if item.is_in_use:
            write_line(f"Left, since it is in use: {item.kind} {item.description}")
            continue
        try:
            item.remove()
        except CodeactError as error:
            say_error(f"The {item.kind} {item.description} could not be removed: {error}")
            status = 1
        else:
            write_line(f"Removed: {item.kind} {item.description}")
    return status
