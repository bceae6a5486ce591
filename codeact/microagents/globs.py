"""Matches the globs by which a rule names its files."""

import fnmatch
import re
from collections.abc import Iterable
from pathlib import PurePath

from codeact.errors import ConfigError

MAX_PATTERNS = 1000
_BRACES = re.compile(r"\{([^{}]*)\}")


def expanded(globs: Iterable[str], label: str) -> tuple[str, ...]:
    """Spell out each choice in braces, and drop the quotes and brackets of a list that was not valid YAML."""
    text = ",".join(globs)
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    pending = [text]
    patterns: dict[str, None] = {}
    for _ in range(MAX_PATTERNS):
        if not pending:
            return tuple(patterns)
        pattern = pending.pop()
        parts = _split_outside_braces(pattern)
        if len(parts) > 1:
            pending += parts
        elif choice := _BRACES.search(pattern):
            pending += [pattern[: choice.start()] + each + pattern[choice.end() :] for each in choice[1].split(",")]
        elif pattern := pattern.strip(" \t\"'"):
            patterns[pattern] = None
    raise ConfigError(f"{label} has globs with over {MAX_PATTERNS:,} choices. Use fewer braces.")


def matches(patterns: Iterable[str], path: PurePath) -> bool:
    """Tell whether a relative path matches one of the patterns, and none of those that start with `!`."""
    matching = [each for each in patterns if _matches_pattern(each.removeprefix("!"), path.parts)]
    return bool(matching) and not any(each.startswith("!") for each in matching)


def _split_outside_braces(text: str) -> list[str]:
    parts = [""]
    depth = 0
    for piece in re.split(r"([{},])", text):
        if piece == "{":
            depth += 1
        elif piece == "}":
            depth -= 1
        if piece == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def _matches_pattern(pattern: str, parts: tuple[str, ...]) -> bool:
    """Tell whether a path, given as its parts, matches one pattern.

    As in .gitignore, a pattern with no slash matches at any depth, and a folder's name covers what it holds.
    """
    segments = [each for each in pattern.split("/") if each not in ("", ".")]
    if "/" not in pattern.rstrip("/"):
        segments.insert(0, "**")
    if pattern.endswith("/") or "*" not in pattern.rpartition("/")[2]:
        segments.append("**")
    reached = {0}  # This holds each number of the path's parts that the segments so far can have matched.
    for segment in segments:
        if segment == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {count + 1 for count in reached if count < len(parts) and _matches_name(segment, parts[count])}
        if not reached:
            return False
    return len(parts) in reached


def _matches_name(segment: str, name: str) -> bool:
    return segment == name or fnmatch.fnmatchcase(name, segment)  # Web frameworks have folders named `[id]`.
