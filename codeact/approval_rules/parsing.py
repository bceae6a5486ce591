"""Splits a shell command line into its commands and their words, or declines to.

tree-sitter finds the structure, but it was made for editors, and in places it reads a line differently from bash: it
skips an escaped blank, and it can run two lines together. So every token must also be a word, an operator or a
redirection by bash's own rules, only blanks may lie between tokens, and a line's end always ends a command.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_CHAINS = {
    *("program", "list", "pipeline", "redirected_statement"),
    *("command", "declaration_command", "unset_command", "variable_assignments"),
}
_CONTROL_FLOW = {
    *("if_statement", "elif_clause", "else_clause", "for_statement", "while_statement", "do_group"),
    *("test_command", "unary_expression", "binary_expression"),
}
_WORDS = {
    *("command_name", "word", "number", "string", "raw_string", "concatenation"),
    *("variable_assignment", "variable_name", "test_operator", "extglob_pattern"),
}
_PIPES = {"|", "|&"}
_OPERATORS = {*_PIPES, "&&", "||", ";", "&"}

# A very long command is shortened on its way to approval, and would be judged without its middle.
_MAX_CHARS = 20_000
# Half a surrogate pair would reach bash as `?`. It may already have become U+FFFD here.
_UNREADABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffd]|\\\n")
_QUOTED = r"""'[^']*' | "(?: [^"\\$`] | \\. | \$(?=["\\|]) )*" | \\."""
_WORD = re.compile(rf"""(?!\#) (?: {_QUOTED} | @\{{\w+\}} | [^\s'"\\$`;&|<>(){{}}] )+""", re.VERBOSE)
_HARMLESS_REDIRECTION = re.compile(r"[12]?>&[12]|[12&]?> ?/dev/null")


@dataclass(frozen=True)
class Word:
    """One word of a command."""

    source: str
    """The word as it was written, with its quotes."""

    @property
    def text(self) -> str:
        """Return the word without its quotes."""
        return re.sub(_QUOTED, _unquote, self.source, flags=re.VERBOSE)

    @property
    def is_glob(self) -> bool:
        """Tell whether bash may replace the word with the names of files."""
        unquoted = re.sub(_QUOTED, "", self.source, flags=re.VERBOSE)
        return any(character in unquoted for character in "*?[")


@dataclass
class Command:
    """One program with its arguments."""

    words: list[Word] = field(default_factory=list)
    is_redirected: bool = False
    """Whether it discards or joins its outputs. No other redirection is parsed."""
    is_piped: bool = False
    """Whether the next command reads its output."""


@dataclass(frozen=True)
class Script:
    """The commands of a command line, in their order."""

    commands: list[Command]
    is_plain_chain: bool
    """Whether it is free of background jobs, conditions and loops, whose keywords count as words."""


def parse(text: str) -> Script | None:
    """Return the commands in the text, or None if bash might do more with it than run them."""
    if len(text) > _MAX_CHARS or _UNREADABLE.search(text):
        return None
    source = text.encode()
    root = _syntax_tree(source)
    if root.has_error:
        return None
    nodes = list(_walk(root))
    commands = _commands([node for node in nodes if not _holds_tokens(node)], source)
    if not commands:
        return None
    return Script(commands, is_plain_chain=not any(node.type == "&" or node.type in _CONTROL_FLOW for node in nodes))


def _unquote(match: re.Match[str]) -> str:
    quoted = match[0]
    if quoted.startswith("'"):
        return quoted[1:-1]
    if quoted.startswith('"'):
        return re.sub(r'\\([$`"\\])', r"\1", quoted[1:-1])
    return quoted[1:]


def _syntax_tree(source: bytes) -> "Node":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language())).parse(source).root_node


def _holds_tokens(node: "Node") -> bool:
    return node.type in _CHAINS or node.type in _CONTROL_FLOW


def _walk(root: "Node") -> Iterator["Node"]:
    """Yield the nodes down to whole words, in the text's order. A long chain is nested too deeply for recursion."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if _holds_tokens(node):
            pending.extend(reversed(node.children))


def _commands(tokens: list["Node"], source: bytes) -> list[Command] | None:
    """Group the tokens into commands. Return None if bash might find other tokens in the source."""
    commands = [Command()]
    position = 0
    for token in tokens:
        gap = source[position : token.start_byte]
        if gap.strip():
            return None
        if b"\n" in gap:
            commands.append(Command())
        position = token.end_byte
        text = source[token.start_byte : position].decode()
        command = commands[-1]
        if text in _OPERATORS:
            command.is_piped = text in _PIPES
            commands.append(Command())
        elif command.words and not gap:  # To bash, the two tokens may be one.
            return None
        elif token.type == "file_redirect" and command.words and _HARMLESS_REDIRECTION.fullmatch(text):
            command.is_redirected = True
        elif (token.type in _WORDS or not token.is_named) and _WORD.fullmatch(text):
            command.words.append(Word(text))
        else:
            return None
    if source[position:].strip() or any(each.is_piped and not each.words for each in commands):
        return None
    return [each for each in commands if each.words]
