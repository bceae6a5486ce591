"""Reads what we must know of a Dockerfile before a build: its bases, the files it copies, the builder it needs."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_BACKTICK_ESCAPE = re.compile(r"(#.*\n)*?#\s*escape\s*=\s*`", re.IGNORECASE)
_FLAG = re.compile(r"--([\w-]+)(?:=(\S*))?\s*")
_QUOTED = r""""[^"]*"|'[^']*'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\S)+")
_HEREDOC = re.compile(r"""\d*<<-?["']?([A-Za-z_][\w.-]*)["']?""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_PLATFORM_ARGUMENT = re.compile(r"\b(TARGET|BUILD)(PLATFORM|OS|ARCH|VARIANT)\b(?!=)")
_CLASSIC_FLAGS = {"RUN": (), "COPY": ("from", "chown"), "ADD": ("chown",)}


class Instruction(NamedTuple):
    """This is one instruction of a Dockerfile, such as `COPY --from=build /a /b`."""

    keyword: str
    flags: list[tuple[str, str]]
    words: list[str]
    has_heredoc: bool
    last_line: int


class Dockerfile:
    """This is a parsed Dockerfile, with the build arguments that it is given."""

    def __init__(self, text: str, arguments: Mapping[str, str]) -> None:
        self.text = text
        self.arguments = dict(arguments)
        self._lines = text.split("\n")
        self._instructions = list(_parse(self._lines, "`" if _BACKTICK_ESCAPE.match(text) else "\\"))

    def bases(self) -> list[str]:
        """Return the images that it starts from or copies from, except those whose name only a builder can tell."""
        stages = {"scratch"}
        names = []
        for instruction, variables in self._with_variables():
            if instruction.keyword == "FROM" and instruction.words:
                found = [_expand(instruction.words[0], variables)]
                new_stages = {name.lower() for name in instruction.words[2:]}
            else:
                found = [_expand(value, variables) for flag, value in instruction.flags if flag == "from"]
                found += [mount["from"] for mount in _mounts(instruction) if "from" in mount]
                new_stages = set()
            names += [name for name in found if name.lower() not in stages and not name.isdigit()]
            stages |= new_stages
        return [name for name in dict.fromkeys(names) if name and "*" not in name and "$" not in name]

    def sources(self) -> list[str]:
        """Return the patterns of the paths that it takes from the build context."""
        patterns = []
        for instruction, variables in self._with_variables():
            found = [
                mount.get("source") or mount.get("src") or "."
                for mount in _mounts(instruction)
                if mount.get("type", "bind") == "bind" and "from" not in mount
            ]
            if instruction.keyword in ("COPY", "ADD") and "from" not in dict(instruction.flags):
                found = [word for word in instruction.words[:-1] if not re.match(r"<<|\w+://|git@", word)]
            patterns += [_expand(pattern, variables) for pattern in found]
        return patterns

    def buildkit_feature(self) -> str | None:
        """Name the first thing in it that Docker's classic builder lacks."""
        for instruction in self._instructions:
            if instruction.has_heredoc:
                return "a heredoc"
            for flag, _ in instruction.flags:
                if instruction.keyword in _CLASSIC_FLAGS and flag not in _CLASSIC_FLAGS[instruction.keyword]:
                    return f"{instruction.keyword} --{flag}"
            words = " ".join([*instruction.words, *(value for _, value in instruction.flags)])
            argument = _PLATFORM_ARGUMENT.search(words) if instruction.keyword in ("ARG", "FROM") else None
            if argument and argument[0] not in self.arguments:
                return f"the argument {argument[0]}"
        return None

    def with_preamble(self, preamble: list[str]) -> str:
        """Return the text with these lines at the start of each stage that can run a command."""
        lines = list(self._lines)
        for instruction in reversed(self._instructions):
            if instruction.keyword == "FROM" and instruction.words[:1] != ["scratch"]:
                lines[instruction.last_line + 1 : instruction.last_line + 1] = preamble
        return "\n".join(lines)

    def _with_variables(self) -> Iterator[tuple[Instruction, dict[str, str]]]:
        """Give each instruction the variables that it sees. `FROM` sees only those before the first stage."""
        outer: dict[str, str] = {}
        variables = outer
        for instruction in self._instructions:
            if instruction.keyword == "FROM":
                variables = {}
            yield instruction, outer if instruction.keyword == "FROM" else variables
            if instruction.keyword not in ("ARG", "ENV"):
                continue
            for word in instruction.words:
                name, equals, value = word.partition("=")
                if instruction.keyword == "ARG" and name in self.arguments:
                    variables[name] = self.arguments[name]
                elif equals:
                    variables[name] = _expand(value, variables)
                elif name in outer:
                    variables[name] = outer[name]


def _parse(lines: list[str], escape: str) -> Iterator[Instruction]:
    numbered = enumerate(lines)
    text = ""
    for number, line in numbered:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        text += line.rstrip()
        if text.endswith(escape):
            text = text[:-1]
            continue
        keyword, *others = text.split(maxsplit=1)
        keyword = keyword.upper()
        rest = "".join(others)
        text = ""
        flags = []
        while flag := _FLAG.match(rest):
            flags.append((flag[1], flag[2] or ""))
            rest = rest[flag.end() :]
        heredocs = [match[1] for word in _WORD.findall(rest) if (match := _HEREDOC.fullmatch(word))]
        has_heredoc = bool(heredocs) and keyword in _CLASSIC_FLAGS
        if has_heredoc:
            for end_marker in heredocs:
                _skip_heredoc(numbered, end_marker)
        yield Instruction(keyword, flags, _words(rest), has_heredoc, number)


def _skip_heredoc(numbered: Iterator[tuple[int, str]], end_marker: str) -> None:
    """Consume lines up to and including the one that ends the heredoc."""
    for _, line in numbered:
        if line.strip() == end_marker:
            return


def _words(text: str) -> list[str]:
    if text.startswith("["):
        with contextlib.suppress(ValueError, RecursionError):  # Docker too takes bad JSON for a shell's words.
            return [str(word) for word in json.loads(text)]
    return [re.sub(_QUOTED, lambda quoted: quoted[0][1:-1], word) for word in _WORD.findall(text)]


def _mounts(instruction: Instruction) -> list[dict[str, str]]:
    return [dict(re.findall(r"(\w+)=([^,]*)", value)) for flag, value in instruction.flags if flag == "mount"]


def _expand(word: str, variables: Mapping[str, str]) -> str:
    """Fill in a word's variables. One that we do not know may come from the base image, so it becomes a wildcard."""
    return _VARIABLE.sub(lambda match: variables.get(match[1] or match[2]) or match[3] or "*", word)
