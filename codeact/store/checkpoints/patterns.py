"""Matches paths against the patterns of a .gitignore or a .gitattributes, without backtracking."""

import functools
import itertools
import os
import re
import string
from collections.abc import Iterable
from typing import NamedTuple

_NEVER = "(?!)"
_TOKEN = re.compile(r"\*+|\\.|\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^\]\\])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:([a-z]+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class _Group(NamedTuple):
    """A group is a run of patterns with the same verdict. Those without a slash match against the last name alone."""

    verdict: bool
    by_name: re.Pattern[str]
    by_path: re.Pattern[str]


class Patterns:
    """These are the patterns of one file, which lies in `folder`. As in git, they compare bytes and not characters."""

    def __init__(self, folder: str, lines: Iterable[bytes]) -> None:
        self._prefix = os.path.join(folder, "")
        self._groups = _compile(tuple(line.decode("latin-1") for line in lines))

    def applies_in(self, path: str) -> bool:
        return path.startswith(self._prefix)

    def verdict(self, path: str) -> bool | None:
        """Return whether the last pattern that fits the path is a positive one, or None if none fits."""
        relative = os.fsencode(path.removeprefix(self._prefix)).decode("latin-1") + "/"
        name_start = relative.rfind("/", 0, -1) + 1
        for group in reversed(self._groups):
            if group.by_name.fullmatch(relative, name_start) or group.by_path.fullmatch(relative):
                return group.verdict
        return None


def lines_of(data: bytes) -> list[bytes]:
    """Return the lines that hold a pattern, without the spaces at their ends that are not escaped."""
    lines = []
    for line in data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").split(b"\n"):
        stripped = line.rstrip(b" ")
        backslashes = len(stripped) - len(stripped.rstrip(b"\\"))
        if stripped and not stripped.startswith(b"#"):
            lines.append(line[: len(stripped) + backslashes % 2])
    return lines


@functools.lru_cache(maxsize=1024)
def _compile(lines: tuple[str, ...]) -> list[_Group]:
    groups = []
    for is_negated, run in itertools.groupby(lines, key=lambda line: line.startswith("!")):
        patterns = [line.removeprefix("!").removesuffix("/") for line in run]
        by_name = "|".join(_name_regex(each) for each in patterns if "/" not in each)
        by_path = "|".join(_path_regex(each) for each in patterns if "/" in each)
        groups.append(_Group(not is_negated, re.compile(by_name or _NEVER), re.compile(by_path or _NEVER)))
    return groups


def _path_regex(pattern: str) -> str:
    names = pattern.removeprefix("/").split("/")
    if _is_double_star(names[-1]):  # `a/**` fits all that is inside `a`, but not `a` itself.
        names.append("*")
    runs = [""]
    for name in names:
        if _is_double_star(name):
            runs.append("")
        else:
            runs[-1] += _name_regex(name)
    return _joined(runs, wildcard="(?:[^/]++/)*")


def _is_double_star(name: str) -> bool:
    return len(name) > 1 and not name.strip("*")


def _name_regex(pattern: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(pattern):
        if token.startswith("*"):
            runs.append("")
        elif token in ("[", "\\"):  # git matches nothing with an open bracket, or with a backslash at the end.
            return _NEVER
        elif token == "?":
            runs[-1] += "[^/]"
        elif token.startswith("["):
            runs[-1] += _bracket_regex(token[1:-1])
        else:
            runs[-1] += re.escape(token[-1])
    return _joined(runs, wildcard="[^/]*") + "/"


def _joined(runs: list[str], wildcard: str) -> str:
    """Put a wildcard between the runs. The first place where a middle run fits is the best, so no other is tried."""
    if len(runs) == 1:
        return runs[0]
    middle = "".join(f"(?>{wildcard}?{run})" for run in runs[1:-1])
    return f"{runs[0]}{middle}{wildcard}{runs[-1]}"


def _bracket_regex(inside: str) -> str:
    is_negated = inside.startswith(("!", "^"))
    members = ""
    for class_name, first, last in _MEMBER.findall(inside[1:] if is_negated else inside):
        if class_name and class_name not in _CLASSES:
            return _NEVER
        if class_name:
            members += _CLASSES[class_name]
        elif last and first[-1] <= last[-1]:
            members += f"{re.escape(first[-1])}-{re.escape(last[-1])}"
        else:
            members += re.escape(first[-1])
    return f"[^/{members}]" if is_negated else f"(?!/)[{members}]"
