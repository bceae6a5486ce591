"""Defining tools, and calling them with no sandbox."""

from __future__ import annotations

import asyncio
import codecs
import dataclasses
import datetime
import enum
import json
import sqlite3
import threading
from typing import Literal

import pytest
from pydantic import BaseModel

from codeact import (
    ArgSchema,
    BaseTool,
    ConfigError,
    DefinitionError,
    Dependency,
    ToolError,
    ToolManager,
    chain,
    registry,
    tool,
)
from evaluation.speed.server import call

pytestmark = pytest.mark.usefixtures("workspace")


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int


class Order(BaseModel):
    at: Point
    colour: Colour


@tool
def place(order: Order, day: datetime.date, note: bytes, size: Literal["s", "l"] = "s", tip: int | None = None) -> list:
    """Place an order.

    Args:
        day: When to deliver.
    """
    return [order, day, note, size, tip]


@registry.register_tool()
class Greeter(BaseTool):
    description = "Greet somebody."
    args_schema = ArgSchema(who={"description": "A name."}, times={"type": "integer", "required": False})
    word: str = "Hello"

    def _run(self, who, times=1):
        return f"{self.word} {who}" * times


def test_schema_and_values_follow_the_signature():
    manager = ToolManager([place])
    function = manager.generate_schema()[0]["function"]
    assert function["description"] == "Place an order."
    assert function["parameters"]["required"] == ["order", "day", "note"]
    assert function["parameters"]["properties"]["day"]["description"] == "When to deliver."
    given = {"order": {"at": {"x": "1"}, "colour": "red"}, "day": "2026-01-02", "note": "n"}
    expected = [Order(at=Point(1), colour=Colour.RED), datetime.date(2026, 1, 2), b"n", "s", None]
    assert manager.execute("place", given) == manager.execute("place", json.dumps(given)) == expected
    assert place(1, 2, 3) == [1, 2, 3, "s", None]
    with pytest.raises(ToolError, match=r"order\.at\.x"):
        manager.execute("place", given | {"order": {"at": {"x": "many"}, "colour": "red"}})


def opaque(a: sqlite3.Connection): ...


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (opaque, "a model cannot write a"),
        (Order, "Use an instance of it"),
        (threading.Event(), "list it among the tools as it is"),
        (lambda: 1, "Use a def"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_at_once(function, reason):
    with pytest.raises(DefinitionError, match=reason):
        tool(function)


def test_concurrent_runs_keep_their_own_dependency_and_sync_tools_do_not_block():
    account, both = Dependency(), threading.Barrier(2, timeout=20)

    @tool()
    def whose(holder: Dependency = account) -> str:
        both.wait()
        return holder.upper() + holder.item

    manager = ToolManager([whose])

    async def run(name):
        account.set(name)
        return await manager.aexecute("whose")

    async def main():
        return await asyncio.gather(run("a"), run("b"))

    assert asyncio.run(main()) == ["Aa", "Bb"]
    assert manager.generate_schema()[0]["function"]["parameters"]["properties"] == {}


def test_async_tool_runs_on_its_callers_loop():
    async def loop_id() -> int:
        return id(asyncio.get_running_loop())

    async def main():
        assert await ToolManager([loop_id]).aexecute("loop_id") == await loop_id()

    asyncio.run(main())


def test_chain_feeds_the_first_parameter_that_is_new_else_the_first_shared():
    def split(text: str, mark: str = ",") -> list[str]:
        return text.split(mark)

    async def join(mark: str, parts: list[str], end: str = ".") -> str:
        return mark.join(reversed(parts)) + end

    def shout(text: str) -> str:
        return text.upper() + "!"

    manager = ToolManager([chain(split, join, name="turn"), chain(shout, shout)])
    assert manager.execute("turn", {"text": "a,b"}) == "b,a."
    assert manager.execute("shout_shout", {"text": "a"}) == "A!!"
    assert "turn(text: str, mark: str = ',', end: str = '.') -> str" in manager.generate_prompt()
    assert asyncio.run(chain(split, join)("a-b", mark="-")) == "b-a."


def test_class_tool_runs_both_ways():
    class Later(BaseTool):
        async def _arun(self):
            return 1

    assert Greeter().run({"who": "x"}) == asyncio.run(Greeter().arun({"who": "x"})) == "Hello x"
    assert Later().run({}) == 1
    assert registry.get_tool("Greeter") is Greeter
    with pytest.raises(ToolError, match="who: Field required"):
        Greeter().run({})


@pytest.mark.parametrize(
    ("tools", "name", "word"),
    [
        (None, "Greeter", "Hello"),
        (["Greeter"], "Greeter", "Hello"),
        ([Greeter(word="Hi")], "Greeter", "Hi"),
        ([{"name": "Greeter", "word": "Hi"}], "Greeter", "Hi"),
        ({"hi": "Greeter"}, "hi", "Hello"),
        ({"hi": Greeter(word="Hi")}, "hi", "Hi"),
        ({"hi": {"name": "Greeter", "word": "Hi"}}, "hi", "Hi"),
    ],
)
def test_every_way_to_make_a_manager(tools, name, word):
    assert ToolManager(tools).execute(name, '{"who": "x"}') == f"{word} x"


@pytest.mark.parametrize("save", [str.encode, lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()])
def test_file_expands_variables_and_other_files(workspace, monkeypatch, save):
    monkeypatch.setenv("WORD", "a: [b")
    (workspace / "parts").mkdir()
    (workspace / "parts" / "one.yml").write_bytes(save("name: Greeter\nword: ${env|WORD}${env|UNSET, !}\n"))
    (workspace / "all.yaml").write_bytes(save("tools:\n  - ${sub|one}\n\n  - Calculator\n"))
    manager = ToolManager.from_file("all.yaml")
    assert manager.tool_names == ["Greeter", "Calculator"]
    assert manager.execute("Greeter", {"who": "x"}) == "a: [b! x"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tools: [oops", "not valid YAML"),
        ("tools: [Greter]", "Did you mean Greeter"),
        ("tools:\n- ${env|UNSET}", "needs the variable UNSET"),
        ("tools:\n- ${sub|all}", "includes itself"),
        ("tools: [{name: Greeter, wrd: x}]", "wrd"),
        ("", "no top-level list"),
    ],
)
def test_bad_file_names_its_fault(workspace, text, message):
    (workspace / "all.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        ToolManager.from_file("all.yaml")


def test_model_picks_the_tool_for_a_task(model):
    manager = ToolManager(["Greeter"])
    model.script(call("Greeter", who="x"), "None fits.", call("Greeter"))
    assert manager.execute_task("Greet", related_info="It is x") == ("success", ["Hello x"])
    assert "It is x" in model.requests[0]["messages"][-1]["content"]
    assert asyncio.run(manager.aexecute_task("Cook")) == ("failed", "None fits.")
    assert manager.execute_task("Greet")[0] == "failed"
