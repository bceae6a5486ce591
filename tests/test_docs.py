import re

import pytest

from codeact import Agent
from codeact.config.keys import KEYS
from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        )
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_python_example_runs(code, model):
    model.always("Done.")
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("text", examples("toml"))
def test_settings_example_loads_without_a_warning(text, model, home):
    (home / "config.toml").write_text(text)
    model.always("Done.")
    with Agent() as agent:
        assert not [event for event in agent.stream("Go") if event.type == "notice" and "config.toml" in event.text]


def test_reference_lists_exactly_the_settings():
    _, *sections = re.split(r"^## `\[(\w+)\]`", (ROOT / "docs" / "settings.md").read_text(), flags=re.MULTILINE)
    tables = zip(sections[::2], sections[1::2], strict=True)
    assert {f"{name}.{key}" for name, text in tables for key in re.findall(r"^\| `(\w+)`", text, re.MULTILINE)} == set(
        KEYS
    )
