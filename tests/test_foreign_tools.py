"""LangChain's and smolagents' tools load as they are."""

from __future__ import annotations

import asyncio
import datetime
import typing
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from codeact import DefinitionError, ToolError, ToolManager
from tests.support.tools import NAMED, WEATHER, names, run, shown

pytestmark = pytest.mark.usefixtures("workspace")


class Origin(BaseModel):
    start: str = Field(alias="from")


@pytest.fixture
def langchain():
    return pytest.importorskip("langchain_core.tools")


@pytest.fixture
def smolagents():
    return pytest.importorskip("smolagents")


def test_langchain_functions_keep_their_values_and_their_own_checks(langchain):
    @langchain.tool(parse_docstring=True)
    def days_after(day: datetime.date, count: int = 1) -> list[datetime.date]:
        """List the next days.

        Args:
            day: Where to start.
        """
        return [day + datetime.timedelta(each + 1) for each in range(count)]

    @langchain.tool
    async def loop_id() -> int:
        """Identify the loop."""
        return id(asyncio.get_running_loop())

    async def runs_on_this_loop():
        return await ToolManager([loop_id]).aexecute("loop_id") == id(asyncio.get_running_loop())

    single = langchain.Tool("Shout it", str.upper, "Shout.")
    from_dict = langchain.StructuredTool(**NAMED, args_schema=WEATHER, func=lambda city: city)
    assert shown(days_after, single).splitlines() == [
        "def days_after(day: date, count: int = 1) -> list[date]  # List the next days. day: Where to start.",
        "def Shout_it(tool_input: str) -> Any  # Shout.",
    ]
    assert run(days_after, day="2026-01-02") == [datetime.date(2026, 1, 3)]
    assert run(single, tool_input="a") == "A"
    assert run(from_dict, city="Oslo") == "Oslo"
    assert run(langchain.StructuredTool(**NAMED, args_schema=Origin, func=lambda start: start), start="A") == "A"
    assert asyncio.run(runs_on_this_loop())
    with pytest.raises(ValueError, match="valid date"):
        run(days_after, day="soon")


def test_langchain_classes_run_by_whichever_method_works(langchain):
    class Now(langchain.BaseTool):
        name: str = "now"
        description: str = "It is sync."

        def _run(self, word: str, run_manager=None):
            return f"now {word}"

        async def _arun(self, word: str):
            raise NotImplementedError

    class Later(Now):
        name: str = "later"

        def _run(self, word: str):
            raise NotImplementedError

        async def _arun(self, word: str):
            return f"later {word}"

    class TimeToolkit(langchain.BaseToolkit):
        def get_tools(self):
            return [Now(), Later()]

    manager = ToolManager([TimeToolkit()])
    assert [manager.execute(name, {"word": "x"}) for name in ("now", "later")] == ["now x", "later x"]
    assert shown(Now) == "def now(word: str) -> Any  # It is sync."


def test_langchain_artifact_arrives_and_injected_arguments_stay_hidden(langchain):
    def find(word, call_id, user="guest"):
        """Find a word."""
        if not word:
            raise langchain.ToolException("Give a word.")
        return f"{word} for {user}", {"has_id": bool(call_id)}

    find.__annotations__ = {
        "word": str,
        "call_id": Annotated[str, langchain.InjectedToolCallId],
        "user": Annotated[str, langchain.InjectedToolArg],
    }
    made = langchain.StructuredTool.from_function(find, response_format="content_and_artifact", handle_tool_error=True)
    assert run(made, word="tea") == ("tea for guest", {"has_id": True})
    with pytest.raises(ToolError, match="The arguments of find are: word"):
        run(made, word="tea", user="admin")
    with pytest.raises(ToolError, match="Give a word"):
        run(made, word="")
    find.__defaults__ = None
    with pytest.raises(DefinitionError, match="inject its argument user"):
        ToolManager([langchain.tool(find)])


def test_smolagents_tools_are_set_up_once_and_take_nullable_inputs(smolagents):
    class Greeter(smolagents.Tool):
        name = "greet"
        description = "Greet somebody."
        inputs: typing.ClassVar = {
            "photo": {"type": "image", "description": "A face."},
            "mood": {"type": "object", "description": "Any class."},
            "who": {"type": "string", "description": "A name.", "nullable": True},
            "times": {"type": "integer", "description": "How often.", "nullable": True},
        }
        output_type = "string"
        setups = 0

        def setup(self):
            self.setups += 1

        def forward(self, photo, mood, who: str | None, times: int = 2):
            return f"{who}{photo}" * times

    greeter = Greeter()
    assert shown(greeter).startswith(
        "def greet(photo: Any, mood: Any, who: str | None = ..., times: int | None = 2) -> str"
    )
    assert greeter.setups == 0
    assert run(greeter, photo=1, mood=object()) == "None1None1"
    assert run(greeter, photo="!", mood={}, who="Ada", times=1) == "Ada!"
    assert greeter.setups == 1


FOREIGN_MODULE = '''
from langchain_core import tools
from smolagents import Tool, tool

import codeact

shout = tools.Tool("shout", str.upper, "Its code is elsewhere.")


@tools.tool
def one() -> int:
    """Give one."""
    return 1


@tool
def plus(a: int, b: int = 2) -> int:
    """Add.

    Args:
        a: One number.
        b: Another.
    """
    return a + b


class Three(Tool):
    name = "three"
    description = "Give three."
    inputs = {}
    output_type = "integer"

    def forward(self):
        return 3
'''


@pytest.mark.usefixtures("langchain", "smolagents")
def test_file_gives_its_foreign_tools_but_not_one_that_it_may_only_wrap(workspace, caplog):
    (workspace / "theirs.py").write_text(FOREIGN_MODULE)
    (workspace / "mixed.py").write_text(FOREIGN_MODULE + "\n@codeact.tool\ndef polite(): return shout.invoke('hi')\n")
    assert names(workspace / "theirs.py") == ["shout", "one", "plus", "three"]
    assert ToolManager([workspace / "theirs.py"]).execute("plus", {"a": 1}) == 3
    assert names(workspace / "mixed.py") == ["polite", "one", "plus", "three"]
    [warning] = caplog.messages
    assert "shout in mixed is left out" in warning
