"""Finds the files that a message names with `@`, or that the user has dragged into it."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codeact.paths import path_of_uri

_MAX_MENTIONS = 200
_MAX_NAME_CHARS = 4096
_MAX_DRAGGED_CHARS = 20_000
_QUOTED = r"""(?:'[^'\n]*'|"[^"\n]*")(?:\\'|'[^'\n]*')*"""
_ESCAPED = r"(?:\\.|[^ \t\n])+"
_MENTION = re.compile(rf"""(?<![^\s(\[])(?:(@)|(?=['"]?(?:/|file://)))({_QUOTED}|{_ESCAPED})""")
_PUNCTUATION = ".,;:!?)]'\""
_PLACE_OR_OWNER = re.compile(r"(?::\d+(?:[-:]\d+)?|#L?\d+(?:-L?\d+)?|'s)$")
_FILE_NAME = re.compile(r"[~/.].*/.+|/.+|.+\.(?:png|jpe?g|gif|webp|pdf|csv|txt|md|py|json|log)", re.IGNORECASE)
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# A path in one of these is likelier to be talk of a system, perhaps the sandbox's, than a file that was dragged in.
_SYSTEM_FOLDERS = ("bin", "boot", "dev", "etc", "lib", "opt", "proc", "run", "sbin", "sys", "usr", "var")
_MAX_WORKSPACE_BYTES = 20 * 1024 * 1024


@dataclass
class Mentions:
    """The files to attach to one message, and what the user should be told of those that are not attached."""

    files: list[Path] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    are_within_reach: bool = True
    """Whether the model can read them all by their paths, so that the text alone would do."""


def mentions_in(text: str, shared: Sequence[Path], is_from_keys: bool) -> Mentions:
    """Return what the text names. `shared` are the folders that the agent can change, with the workspace first.

    Text from a pipe or an argument may be anyone's, such as an issue's, so it reaches fewer of the host's files.
    """
    mentions = Mentions()
    for match in list(_MENTION.finditer(text))[:_MAX_MENTIONS]:
        if len(match[2]) > _MAX_NAME_CHARS or "\0" in match[2]:
            continue
        is_explicit = bool(match[1])
        name = unquoted(match[2])
        path = next(filter(os.path.exists, _candidates(name, shared[0])), None)
        if path is not None:
            _consider(mentions, path, is_explicit, is_from_keys, shared)
        elif is_explicit and _FILE_NAME.fullmatch(name := _without_ending(name)):
            mentions.remarks.append(f"There is no file {name}, so nothing is attached for it.")
    return mentions


def dragged_files(pasted: str) -> list[Path]:
    """Return the files if the text is only their full paths, as a terminal writes those of dropped files."""
    text = pasted.strip()
    if len(text) > _MAX_DRAGGED_CHARS or "\0" in text:
        return []
    spellings = [text.splitlines()]
    with contextlib.suppress(ValueError):
        spellings.append(shlex.split(text))
    for words in spellings:
        paths = [_path_of(word) for word in words]
        if all(path.is_absolute() and os.path.isfile(path) for path in paths):
            return paths
    return []


def is_private(path: Path) -> bool:
    """Tell whether a file, other than an image, is hidden or the system's. Only a typed `@` attaches such a one."""
    is_hidden = any(part.startswith(".") for part in path.parts)
    return (is_hidden or path.parts[1] in _SYSTEM_FOLDERS) and not _is_image(path)


def escaped(name: str) -> str:
    """Return a path as it is written after `@`."""
    return re.sub(r"""([ \t\\'"])""", r"\\\1", name)


def unquoted(word: str) -> str:
    """Return the path that a user has typed or dragged in, without its quotes or backslashes."""
    if word.startswith(("'", '"')):
        with contextlib.suppress(ValueError):
            return " ".join(shlex.split(word))
    return re.sub(r"\\(.)", r"\1", word)


def _path_of(name: str) -> Path:
    return Path(str(path_of_uri(name) or name).replace("\0", ""))


def _without_ending(name: str) -> str:
    """Return a path without what a sentence may put after it, as in `app.py:12,` or `app.py's`."""
    return _PLACE_OR_OWNER.sub("", name.rstrip(_PUNCTUATION))


def _candidates(name: str, workspace: Path) -> Iterator[Path]:
    for spelling in filter(None, (name, _without_ending(name))):
        path = os.path.expanduser(_path_of(spelling))
        yield Path(os.path.normpath(workspace / path))
        yield Path(os.path.abspath(path))


def _consider(mentions: Mentions, path: Path, is_explicit: bool, is_from_keys: bool, shared: Sequence[Path]) -> None:
    is_image = _is_image(path)
    is_inside = any(path.resolve().is_relative_to(folder.resolve()) for folder in shared)
    if not is_inside and _passes_through(path, shared):  # The agent can put a link under a name that the user types.
        mentions.remarks.append(f"{path} is a link out of the workspace, so it is not attached. Name its target.")
    elif not os.path.isfile(path):
        if is_explicit and os.path.isdir(path) and not is_inside:
            mentions.remarks.append(f"{path} is a folder, so it is not attached. /add gives the agent a folder.")
    elif is_inside and not is_image and path.stat().st_size > _MAX_WORKSPACE_BYTES:
        return  # Attaching would only tell the model its path.
    elif not (is_from_keys or is_image or is_inside) and (is_private(path) or not is_explicit):
        mentions.remarks.append(f"{path} is not attached. Give it with --attach, if you mean the file on this machine.")
    elif not (is_explicit or is_inside) and is_private(path):
        mentions.remarks.append(f"{path} is not attached. Write @ before it, if you mean the file on this machine.")
    elif path not in mentions.files:
        mentions.files.append(path)
        mentions.are_within_reach &= is_inside and not is_image


def _passes_through(path: Path, folders: Sequence[Path]) -> bool:
    return any(parent.resolve().is_relative_to(folder.resolve()) for parent in path.parents for folder in folders)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES
