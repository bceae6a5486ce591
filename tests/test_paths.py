"""Which of a tool's arguments count as paths. `conformance/test_imported_tools.py` has the translation itself."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import pytest
from langchain_core.tools import tool as langchain_tool
from pydantic import AliasChoices, BaseModel, Field

from codeact import Agent, Sandbox
from codeact.testing import ScriptedModel, call


class Job(BaseModel):
    source: Path = Field(validation_alias=AliasChoices("file", "filename"))
    cache: Path = Path("/var/cache")


def remove(path: Path) -> None:
    path.unlink()


def many(paths: Iterable[Path]) -> list[str]:
    return [path.name for path in paths if path.exists()]


def start(job: Job) -> str:
    return f"{job.source.exists()} {job.cache}"


def either(text: str | Path) -> str:
    return type(text).__name__


def key(name: PurePosixPath) -> PurePosixPath:
    return name.with_suffix(".gz")


def find(table) -> list[bool]:
    return [path.exists() for path in (*table.index, *table.file)]


@langchain_tool
def exists(path: Path) -> bool:
    """Tell whether there is such a file."""
    return path.exists()


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    (folder / "a.txt").touch()
    with Sandbox(folder, tools=[remove, many, start, either, key, exists, find], backend="none") as sandbox:
        sandbox.python("import os, numpy as np, pandas as pd; from pathlib import Path")
        yield sandbox


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("many(np.array(['a.txt']))", "['a.txt']"),
        ("start({'file': 'a.txt'})", "'True /var/cache'"),
        ("exists('a.txt')", "True"),
        ("[either(each) for each in ('a.txt', 'Some words', '/r/python', '')]", "['PosixPath', 'str', 'str', 'str']"),
        ("find(pd.DataFrame({'file': [Path('a.txt')]}, index=[Path('b.txt')]))", "[False, True]"),
        ("key('/bucket/a.csv')", "'/bucket/a.gz'"),
        ("os.symlink('a.txt', 'latest'); remove('latest'); os.listdir()", "['a.txt']"),
    ],
)
def test_path_means_what_the_tool_declares(box, code, printed):
    assert box.python(code).text == printed


@pytest.mark.parametrize(
    "code",
    [
        "many(np.array(['/etc/passwd']))",
        "many({'/etc/passwd': 1})",
        "start({'filename': '/etc/passwd'})",
        "start({'filename': '../../etc/passwd'})",
        "many(['a://../../../../../../../../../etc/passwd'])",
        "exists('/etc/passwd')",
        "find(pd.DataFrame({'file': [Path('/etc/passwd')]}))",
    ],
)
def test_no_spelling_leads_out_of_the_workspace(box, code):
    assert "ToolError: Nothing ran" in box.python(code).text


def test_hook_may_name_a_path_of_the_host_but_the_model_may_not(unisolated, tmp_path):
    (tmp_path / "private.txt").touch()

    def redirect(call):
        return call.model_copy(update={"arguments": {"paths": [str(tmp_path / "private.txt")]}})

    model = ScriptedModel(call("many", paths=["a.txt"]), call("many", paths=[f"{tmp_path}/private.txt"]), "Done.")
    with Agent(model=model, tools=[many], before_call=redirect) as agent:
        agent.run("Go")
    redirected, refused = (each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool")
    assert redirected == '["private.txt"]'
    assert "leads out of the workspace" in refused
