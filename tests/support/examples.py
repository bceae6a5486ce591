"""The Python examples in the docs and in examples/, and the table of the tests that check them."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from codeact.events import Event
from codeact.store.log import Log, conversations_folder
from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Example(NamedTuple):
    """A block of code on a page, or a whole program."""

    path: Path
    line: int
    code: str

    def __str__(self):
        return f"{self.path.relative_to(ROOT)}:{self.line}"


class Entry(NamedTuple):
    """An entry names an example by its page, and by a piece of text that no other example on that page has."""

    page: str
    text: str

    def matches(self, example):
        return example.path == ROOT / self.page and self.text in example.code

    def example(self):
        found = [each for each in EXAMPLES if self.matches(each)]
        if not found:
            pytest.fail(f"No example in {self.page} has {self.text!r}. Add one, or change or remove this entry.")
        if len(found) > 1:
            pytest.fail(f"{len(found)} examples in {self.page} have {self.text!r}. Choose text that only one has.")
        return found[0]


class Outcome(NamedTuple):
    """What an example printed, the global names that it defined, and the events of its conversations."""

    printed: str
    names: dict[str, Any]
    events: list[Event]

    def calls(self, tool):
        """Return the arguments of each call of this tool that an agent, or its code, made."""
        return [event.arguments for event in self.events if event.type == "tool_call" and event.name == tool]


def blocks(language):
    """Yield each block of code in this language that the pages have."""
    for page in PAGES:
        text = page.read_text()
        for match in re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            yield Example(page, text.count("\n", 0, match.start(1)) + 1, match[1])


PROGRAMS = [Example(path, 1, path.read_text()) for path in sorted((ROOT / "examples").glob("tool_*.py"))]
EXAMPLES = [*blocks("python"), *PROGRAMS]
ENTRIES = []


def checks(page, text):
    """Enter a test in the table. Its fixture `run_example` runs the example on `page` that contains `text`."""
    entry = Entry(page, text)
    ENTRIES.append(entry)
    return pytest.mark.parametrize("run_example", [entry], indirect=True, ids=[page])


def run(example, capsys):
    """Run an example as a program, and fail unless each of its agents' runs ends as `finished`."""
    names = {"__name__": "__main__", "__file__": str(example.path)}
    padding = "\n" * (example.line - 1)  # A traceback then shows the right line of the page.
    exec(compile(padding + example.code, example.path, "exec"), names)
    events = [event for folder in sorted(conversations_folder().glob("*")) for event in Log(folder.name).read()]
    for event in events:
        if event.type == "result" and event.status != "finished":
            pytest.fail(f"A run of the example at {example} ended as {event.status!r}: {event.error}")
    return Outcome(capsys.readouterr().out, names, events)
