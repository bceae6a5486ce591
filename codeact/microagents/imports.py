"""Follows the `@path` imports in a file of guidance."""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path

from codeact.errors import ConfigError
from codeact.microagents.boundary import MARKDOWN_SUFFIXES
from codeact.microagents.files import Microagent, read_within_limit
from codeact.microagents.front_matter import without_front_matter
from codeact.microagents.problems import Problems

MAX_DEPTH = 5
MAX_IMPORTS = 100
_MENTION = re.compile(r"(?<![^\s(*_])@((?:\\ |[^\s`\"'<>()\[\]*,;，。])+)")  # noqa: RUF001


def with_imports(microagent: Microagent, problems: Problems) -> list[Microagent]:
    """Return the microagent, then each file that it imports, directly or not. The mentions stay in the text."""
    found = {os.path.realpath(microagent.source.path): microagent}
    queue = [(microagent, 0)]
    while queue:
        importer, depth = queue.pop(0)
        for path in _imported_paths(importer):
            source = dataclasses.replace(importer.source, path=path)
            real = os.path.realpath(path)
            if real in found or problems.is_disabled(source.label):
                continue
            try:
                if depth >= MAX_DEPTH or len(found) > MAX_IMPORTS:
                    raise ConfigError(f"Imports may go {MAX_DEPTH} deep and reach {MAX_IMPORTS} files. Use fewer.")
                text = read_within_limit(source, importer.source.path)
            except ConfigError as error:
                problems.add(source.label, f"{importer.label} imports {source.label}. {error}")
                continue
            is_markdown = path.suffix.lower() in MARKDOWN_SUFFIXES
            body = without_front_matter(text) if is_markdown else text.strip()
            found[real] = Microagent(source.label, microagent.kind, source, body)
            if is_markdown:
                queue.append((found[real], depth + 1))
    return [each for each in found.values() if each.body]


def _imported_paths(importer: Microagent) -> Iterator[Path]:
    """Yield the mentions that name a file. `@alice` and `@types/node` name none, and are only text."""
    source = importer.source
    folders = (source.path.parent, Path(os.path.realpath(source.path)).parent, source.base)
    for mention in _mentions(importer.body):
        written = os.path.expanduser(mention.replace("\\ ", " ").partition("#")[0].rstrip(".:!?_"))
        candidates = [Path(os.path.normpath(folder / written)) for folder in folders]
        if existing := [each for each in candidates if os.path.isfile(each)]:
            yield existing[0]
        elif written.lower().endswith(MARKDOWN_SUFFIXES) and not re.search(r"[${]", written):
            yield candidates[0]  # It is meant as an import, so the user should hear that it is missing.


def _mentions(body: str) -> list[str]:
    """Return what follows each `@` outside code."""
    if not _MENTION.search(body):
        return []
    from markdown_it import MarkdownIt  # Most starts never need it.

    blocks = MarkdownIt("zero").enable(["fence", "backticks", "list", "blockquote", "heading"]).parse(body)
    prose = [piece.content for block in blocks for piece in block.children or () if piece.type == "text"]
    return list(dict.fromkeys(_MENTION.findall("\n".join(prose))))
