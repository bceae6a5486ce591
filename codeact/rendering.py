"""Turns a model's Markdown into HTML that runs nothing and fetches nothing."""

import functools
import re
from collections.abc import Iterator, Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token

from codeact.emphasis import keep_names_whole
from codeact.text import inert

_MAX_NESTING = 40
_FOLLOWABLE = re.compile("https?://|mailto:", re.IGNORECASE)
_DIFF_TAGS = {"+": "ins", "-": "del"}


class _Parser(MarkdownIt):
    """Reads a link whatever its address is. Whether it can be followed is decided when it is written."""

    def validateLink(self, url: str) -> bool:
        return True


def render_markdown(text: str) -> str:
    """Return Markdown as a piece of HTML that is safe to put in a page, whoever wrote it.

    Raw HTML and images stay text. Each link shows its address, and only `http`, `https` and `mailto` can be followed.
    In a `diff` fence, added and removed lines are `ins` and `del` elements.
    """
    text = inert(text)
    parser = _parser()
    blocks = parser.parse(text)
    if any(block.level >= _MAX_NESTING - 1 for block in blocks):  # The parser drops whatever lies deeper.
        return f"<pre>{escape(text)}</pre>\n"
    for index, block in enumerate(blocks):
        if block.type == "definition":  # It would vanish, and so would a line such as `[ERROR]: timeout`.
            source = f"[{block.meta['label']}]: {block.meta['url']} {block.meta['title']}"
            blocks[index] = _html(f'<p class="address">{escape(source.strip())}</p>\n')
        elif block.children:
            block.children = list(_without_requests(block.children))
    return str(parser.renderer.render(blocks, parser.options, {}))


@functools.cache
def _parser() -> MarkdownIt:
    options = {"html": False, "breaks": True, "inline_definitions": True, "maxNesting": _MAX_NESTING}
    parser = _Parser("commonmark", {**options, "highlight": _marked_diff})
    return parser.enable(["strikethrough", "table"]).use(keep_names_whole)


def _marked_diff(code: str, language: str, _attributes: str) -> str:
    """Return the HTML of a diff. For any other language return nothing, so that the parser escapes the code."""
    if language != "diff":
        return ""
    lines = []
    for line in code.split("\n"):
        tag = None if line.startswith(("--- ", "+++ ")) else _DIFF_TAGS.get(line[:1])
        lines.append(f"<{tag}>{escape(line)}</{tag}>" if tag else escape(line))
    return "\n".join(lines)


def _without_requests(tokens: Sequence[Token]) -> Iterator[Token]:
    """Yield the tokens of one paragraph, with each image as text and each link followed by its address."""
    open_links: list[int] = []  # An address in angle brackets can stand inside another link.
    for index, token in enumerate(tokens):
        if token.type == "image":
            yield Token("text", "", 0, content=f"![{token.content}]({token.attrs['src']})")
        elif token.type == "link_open":
            open_links.append(index)
            yield _link_start(str(token.attrs["href"]))
        elif token.type == "link_close":
            start = open_links.pop()
            label = "".join(each.content for each in tokens[start:index])
            yield _link_end(str(tokens[start].attrs["href"]), label)
        else:
            yield token


def _link_start(address: str) -> Token:
    if _FOLLOWABLE.match(address):
        return _html(f'<a href="{escape(address)}" target="_blank" rel="noopener noreferrer"><bdi>')
    return _html("<bdi>")


def _link_end(address: str, label: str) -> Token:
    """`bdi` keeps a character that reverses the direction of text from disguising the address."""
    end = "</bdi></a>" if _FOLLOWABLE.match(address) else "</bdi>"
    if address in ("", label, f"mailto:{label}"):
        return _html(end)
    return _html(f'{end} <bdi class="address">({escape(address)})</bdi>')


def _html(markup: str) -> Token:
    return Token("html_inline", "", 0, content=markup)
