"""Users' programs are checked rightly, by mypy and by pyright. A line that must be refused ends with `# refused`."""

import inspect
import json
import re
import subprocess
import sys
import typing

import pytest

from codeact import Agent
from tests.support.commands import ROOT
from tests.support.examples import Entry

PROGRAM = """
from typing import Any, Literal, assert_type

from pydantic import BaseModel

from codeact import Agent, Call, Dependency, Event, FinalResult, Result, ToolResult, tool, watch, with_planning
from codeact import Agnet  # refused


class Count(BaseModel):
    lines: int


limit = Dependency(3)


@tool
def cut(text: str, most: Dependency[int] = limit) -> str:
    return text[: most.item]


@with_planning(tools=[cut])
async def count(question: str, most: int = 1) -> Count:
    raise NotImplementedError


@with_planning(tools=[cut])
def name(question: str) -> str:
    raise NotImplementedError


def before(call: Call) -> str | None:
    return None


async def after(call: Call, result: ToolResult) -> ToolResult | None:
    return None


def show(event: Event) -> None:
    if event.type == "approval":
        assert_type(event.state, Literal["asked", "allowed", "denied"])


async def main(any_agent: Agent, any_result: Result) -> None:
    plain = Agent(before_call=before, after_call=after, on_event=show, deps={limit: 5})
    assert_type(plain.run("Go").answer, str)
    assert_type(plain.run("Go", output_type=list[Count]).answer, list[Count])
    assert_type(await plain.arun("Go", output_type=Count), Result[Count])
    assert_type(any_result.answer, Any)
    plain.run("Go", output_type=Literal["yes", "no"])
    with Agent(output_type=Count) as typed:
        assert_type(typed.run("Go").answer, Count)
        assert_type(typed.run("Go", output_type=int).answer, int)
        await main(typed, typed.run("Go"))
        print(typed.run("Go").answer.words)  # refused
    assert_type(limit.item, int)
    assert_type(watch(count("Why?", most=2)), Count)
    assert_type(watch(name.replay("plan.json", "Why?")), str)
    async for update in count("Why?"):
        if isinstance(update, FinalResult):
            assert_type(update.result, Count)
    limit.set("many")  # refused
    count(3)  # refused
    count("Why?", least=1)  # refused
    name()  # refused
    cut(3)  # refused
    Agent(instruction="Be brief.")  # refused
    Agent(before_call=lambda call: True)  # refused
"""


def test_type_checkers_know_every_argument_of_agent():
    overload = typing.get_overloads(Agent.__init__)[0]
    (declared,) = typing.get_args(overload.__annotations__["arguments"])
    assert {*declared.__annotations__, "output_type"} == set(inspect.signature(Agent).parameters)


def mypy(paths):
    command = [sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache", "--follow-imports", "silent", *paths]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    return {(name, int(line)) for name, line in re.findall(r"(\w+)\.py:(\d+): error", output)}, output


def pyright(paths):
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable, *paths]
    output = subprocess.run(command, cwd=paths[0].parent, capture_output=True, text=True, check=False).stdout
    errors = [each for each in json.loads(output)["generalDiagnostics"] if each["severity"] == "error"]
    return {(re.findall(r"(\w+)\.py", each["file"])[-1], each["range"]["start"]["line"] + 1) for each in errors}, output


@pytest.mark.parametrize("check", [mypy, pyright])
def test_right_programs_pass_and_wrong_lines_are_refused(check, tmp_path):
    programs = {
        "program": PROGRAM,
        "documented_app": Entry("docs/planned-apps.md", "Answer questions about documents").example().code,
        "web_service": (ROOT / "examples" / "web_service.py").read_text(),
    }
    for name, code in programs.items():
        (tmp_path / f"{name}.py").write_text(code)
    refused, output = check(sorted(tmp_path.glob("*.py")))
    lines = enumerate(PROGRAM.split("\n"), 1)
    assert refused == {("program", number) for number, line in lines if line.endswith("# refused")}, output
