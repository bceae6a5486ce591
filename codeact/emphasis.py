"""Keeps names such as `__init__.py` and `a*b*c` whole, where Markdown would take their marks for emphasis."""

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

_OPENING = ("em_open", "strong_open")
_CLOSING = ("em_close", "strong_close")


def keep_names_whole(parser: MarkdownIt) -> None:
    """A plugin for the parser. Models write bold with stars, and italics only round whole words."""
    parser.core.ruler.push("keep_names_whole", _restore_marks)


def _restore_marks(state: StateCore) -> None:
    for block in state.tokens:
        tokens = block.children or []
        starts = []
        for end, token in enumerate(tokens):
            if token.type in _OPENING:
                starts.append(end)
            elif token.type in _CLOSING:
                start = starts.pop()
                if token.markup == "__" or (token.markup == "*" and _is_within_a_word(tokens, start, end)):
                    tokens[start] = Token("text", "", 0, content=token.markup)
                    tokens[end] = Token("text", "", 0, content=token.markup)


def _is_within_a_word(tokens: list[Token], start: int, end: int) -> bool:
    before = tokens[start - 1].content[-1:] if start else ""
    after = tokens[end + 1].content[:1] if end + 1 < len(tokens) else ""
    return any(each.isascii() and each.isalnum() for each in (before, after))
