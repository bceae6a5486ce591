"""Editors render Markdown, so text from a tool or a file is wrapped to stay text."""

import re

from codeact.text import clipped, code_block, inert

_MAX_CHARS = 100_000
_MAX_TITLE_CHARS = 120
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~$&]")


def fenced(text: str, language: str = "") -> str:
    """Return a code block with the text's control characters spelt out."""
    return code_block(inert(text).removesuffix("\n"), language)


def excerpt(text: str, language: str = "") -> str:
    """Return a code block of at most a size that an editor shows with ease."""
    return fenced(clipped(text, _MAX_CHARS), language)


def plain(text: str) -> str:
    """Return one line as a paragraph, and several as a code block, which keeps their layout."""
    if "\n" in text.strip():
        return excerpt(text)
    return _MARKUP.sub(r"\\\g<0>", inert(text.strip()))


def title(text: str) -> str:
    """Return the start of the text, as one line."""
    first_line, _, rest = inert(text).strip().partition("\n")
    is_cut = bool(rest) or len(first_line) > _MAX_TITLE_CHARS
    return f"{first_line[:_MAX_TITLE_CHARS]} ..." if is_cut else first_line
