"""Writing to the terminal. Text from a user, a model or a tool is never markup or a control code."""

import sys

from rich.console import Console
from rich.text import Text
from rich.theme import Theme

from codeact.text import inert

# Rich's own styles for these assume a dark background.
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none", "markdown.link": "underline"})


def make_console(stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True, theme=_THEME)


progress_console = make_console(stderr=True)


def say(text: str, style: str = "") -> None:
    progress_console.print(Text(inert(text), style=style))


def say_warning(text: str) -> None:
    say(f"Warning: {text}", "yellow")


def say_error(text: str) -> None:
    say(f"Error: {text}", "red")


def write_line(text: str) -> None:
    """Write a line to stdout, in whatever encoding that has."""
    stdout = sys.stdout
    print(inert(text).encode(stdout.encoding, "backslashreplace").decode(stdout.encoding), file=stdout, flush=True)
