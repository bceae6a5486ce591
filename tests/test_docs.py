import re
import runpy

import pytest

from codeact.config.keys import KEYS
from tests.support.commands import ROOT, codeact
from tests.support.undoing import shell, turn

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
def test_settings_example_loads_without_a_warning(text, workspace, home):
    (home / "config.toml").write_text(text)
    done = codeact("config")
    assert (done.returncode, done.stderr) == (0, "")


def test_settings_reference_is_current_and_whole():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert runpy.run_path(ROOT / "scripts" / "document_settings.py")["page"]() == page
    assert len(re.findall(r"^\| `\w+` \|", page, re.MULTILINE)) == len(KEYS)


def test_undo_example_shows_what_the_command_prints(workspace):
    page = (ROOT / "docs" / "undo.md").read_text()
    action, command, output = re.search(r"a turn ran `(.*?)`.*?\$ codeact (.*?)\n(.*?)```", page, re.DOTALL).groups()
    shell("mkdir data; echo data/ > .gitignore; echo old > app.py; echo 1 > data/raw.csv; echo 22 > data/old.csv")
    turn(action)
    assert codeact(*command.split()).stdout == output


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("tool_*.py")), ids=lambda path: path.stem)
def test_tool_example_runs(path, model, capsys):
    model.always("Done.")
    runpy.run_path(path, run_name="__main__")
    assert capsys.readouterr().out.endswith("Done.\n")
