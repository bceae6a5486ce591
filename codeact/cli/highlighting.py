"""Markdown and source code for the terminal. It is slow to import, and a script's run never needs it.

Only the terminal's own colours are used, and no background, so that light and dark themes both work.
"""

from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.table import Table
from rich.text import Text

from codeact.emphasis import keep_names_whole
from codeact.text import inert

_CODE_STYLES = {
    ("Comment",): "dim italic",
    ("Keyword",): "magenta",
    ("Operator", "Word"): "magenta",
    ("Name", "Builtin"): "cyan",
    ("Name", "Function"): "bold",
    ("Name", "Class"): "bold",
    ("Literal", "String"): "green",
    ("Literal", "Number"): "cyan",
    ("Generic", "Inserted"): "green",
    ("Generic", "Deleted"): "red",
}
_CODE_THEME = ANSISyntaxTheme({token: Style.parse(style) for token, style in _CODE_STYLES.items()})
# Raw HTML would vanish, so `<b>` stays text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).use(keep_names_whole)


def highlighted(code: str, language: str) -> Text:
    text = Syntax("", language, theme=_CODE_THEME, background_color="default").highlight(code)
    text.rstrip()
    text.justify = None
    text.no_wrap = False
    return text


class _CodeBlock(CodeBlock):
    """A code block without a margin, so that it can be copied from the screen as it is."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = highlighted(str(self.text), self.lexer_name)
        code.overflow = "fold"
        yield code


class _Table(TableElement):
    """A table without blank rows round it, whose cells wrap where Rich would cut them."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class ReplyMarkdown(Markdown):
    """A model's Markdown, in which a link shows where it leads."""

    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "fence": _CodeBlock,
        "code_block": _CodeBlock,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(inert(text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Rich pads each line to the full width, which would wrap into blank lines once the window is narrower."""
        rendered = (each for each in super().__rich_console__(console, options) if isinstance(each, Segment))
        # The parser decodes the text of a link such as <http://x/%1B>, which can bring a control code back.
        rendered = (Segment(inert(each.text), each.style) for each in rendered)
        lines = [_without_padding(line) for line in Segment.split_lines(rendered)]
        while lines and not lines[0]:
            del lines[0]
        for line in lines:
            yield from line
            yield Segment.line()


def _without_padding(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip():
        line.pop()
    return [*line[:-1], Segment(line[-1].text.rstrip(), line[-1].style)] if line else []
