"""The user's tools in a conversation."""

import asyncio
import json

import pytest

from codeact import Agent, Sandbox
from codeact.llm.litellm_setup import load_litellm
from evaluation.speed.server import bash, call, cell
from tests.support.commands import codeact, events_of

TOOL_FILE = """
from codeact import tool

print("loading")

@tool
def double(n: int) -> int:
    "Twice n."
    return 2 * n
"""


def double(n: int) -> int:
    """Twice n."""
    return 2 * n


def offered(request):
    return [each["function"]["name"] for each in request["tools"]]


def test_calls_are_events_under_their_cell(model, workspace):
    (workspace / "my tools.py").write_text(TOOL_FILE)
    model.script(cell("sum(map(double, [1, 2]))"), "Six.")
    events = events_of(codeact("run", "Go", "--tools", "my tools.py", "--json").stdout)
    outer, *inner = (event for event in events if event["type"] == "tool_call")
    assert [(each["parent"], each["arguments"]) for each in inner] == [(outer["id"], {"n": n}) for n in (1, 2)]
    assert model.results() == ["6"]
    assert "def double(n: int) -> int  # Twice n." in model.requests[0]["messages"][0]["content"]
    assert "double" not in offered(model.requests[0])


def test_tools_flag_takes_a_module_or_a_managers_file(workspace):
    (workspace / "mine.py").write_text(TOOL_FILE)
    (workspace / "all.yml").write_text("tools: [Calculator]")
    listed = json.loads(codeact("tools", "--tools", "mine", "--tools", "all.yml", "--json").stdout)
    assert [each["name"] for each in listed][-2:] == ["double", "Calculator"]
    (workspace / "mine.py").write_text("\n1 / 0")
    done = codeact("tools", "--tools", "mine.py")
    assert done.returncode == 2
    assert "line 2" in done.stderr


@pytest.mark.parametrize("settings", [{"tools.as_functions": True}, {"agent.enable_jupyter": False}])
def test_offered_as_functions(model, settings):
    model.script(call("double", n="4"), "Eight.")
    with Agent(tools=[double], settings=settings) as agent:
        agent.run("Go")
    assert "double" in offered(model.requests[0])
    assert model.results() == ["8"]


def test_five_hundred_tools_add_an_index(model):
    words = ["".join(chr(97 + (n * k) % 26) for k in (1, 3, 7)) + chr(97 + n // 26) for n in range(500)]
    model.script("Plain.", cell(f"find_tools('{words[77]}')"), "Found.")
    for tools in ([], {f"look_up_{word}": double for word in words}):
        with Agent(tools=tools) as agent:
            agent.run("Go")
    plain, indexed = (load_litellm().token_counter(text=each["messages"][0]["content"]) for each in model.requests[:2])
    assert 0 < indexed - plain <= 1500
    assert model.results()[0].startswith(f"def look_up_{words[77]}(n: int) -> int")


def test_calls_from_code_need_approval(model):
    model.script(cell("double(1)\ndouble(2)"), "Denied.")
    with Agent(
        tools=[double],
        approve=lambda call: call.arguments != {"n": 2} or "Not two",
        settings={"security.confirmation_mode": True},
    ) as agent:
        agent.run("Go")
    assert "the user denied it. They say: Not two" in model.results()[0]


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("echo a b", True),
        ("echo a && true", True),
        ("echo a; touch x", False),
        ("echo a\ntouch x", False),
        ("echo $(touch x)", False),
        ("echo a > x", False),
        ("echo 'a' | tee x", False),
        ("true x", False),
    ],
)
def test_rule_covers_only_its_own_command(model, command, runs):
    model.script(bash(command), "Done.")
    settings = {"security.confirmation_mode": True, "security.allow": ["execute_bash: echo *", "execute_bash: true"]}
    with Agent(settings=settings) as agent:
        notices = [event.text for event in agent.stream("Go") if event.type == "notice"]
    assert ("exit code 0" in model.results()[0]) == runs
    assert any("needs approval" in text for text in notices) != runs


def test_tool_that_never_returns_is_given_up(workspace):
    async def stall() -> None:

        await asyncio.Event().wait()

    with Sandbox(tools=[stall], backend="none", settings={"tools.timeout": 0.1}) as box:
        assert "given up after 0.1 s" in box.call("stall").text
