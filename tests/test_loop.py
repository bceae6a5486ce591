import asyncio
import json

import pytest

from codeact import Agent, ConfigError
from evaluation.speed.server import bash, call, cell, reply
from tests.conformance.test_kernel import PIXEL
from tests.support.commands import events_of, wait_until


def test_acts_then_answers(agent, model, workspace):
    model.script(
        reply("Looking.", bash("echo 6 > n"), cell("int(open('n').read()) * 7")),
        call("str_replace_editor", command="create", path="answer", file_text="42"),
        "It is 42.",
    )
    result = agent.run("Work it out")
    assert (result.status, result.answer, result.steps) == ("finished", "It is 42.", 3)
    assert (result.usage.input_tokens, result.usage.output_tokens, result.cost) == (300, 30, None)
    assert model.results()[:2] == ["[Command finished with exit code 0]", "42"]
    assert (workspace / "answer").read_text() == "42"


def test_finish_ends_the_turn_and_the_next_run_goes_on(agent, model, workspace):
    model.script(reply(bash("x=1"), call("finish", message="Done."), bash("touch oops")), bash("echo $x"), "Again.")
    assert agent.run("First").answer == "Done."
    assert agent.run("Second").answer == "Again."
    assert model.results()[2:] == ["[Not run]", "1\n[Command finished with exit code 0]"]
    assert not (workspace / "oops").exists()


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("teleport"), "The tools are: execute_bash, "),
        (call("execute_bash"), "command: Field required"),
        (call("execute_bash", command="touch oops", cwd="/"), "cwd: Extra"),
        (bash("touch oops", timeout="soon"), "timeout: Input should be a valid number"),
        (call("execute_bash", '{"command": "touch oops'), "not valid JSON"),
        (call("execute_bash", '["touch oops"]'), "not valid JSON"),
        (call("bash", command="echo hi", security_risk="LOW", summary="greet"), "hi\n"),
        (call("terminal", command="echo hi", is_input="false", timeout="5", reset=None), "hi\n"),
        (call("file_editor", command="view", path="/etc/passwd", view_range="[2, 2]"), "     2\t"),
        (call("execute_bash", '{"command": "echo \\ud83d\nhalf"}'), "\ufffd\n"),
        (call("think", '{"thought": ' + "[" * 220 + "]" * 220 + "}"), "not valid JSON"),
        (call("think", thought="hm"), "Noted."),
    ],
)
def test_odd_calls_are_results(agent, model, workspace, made, told):
    model.script(made, "ok")
    assert agent.run("Go").status == "finished"
    assert told in model.results()[0]
    assert isinstance(json.loads(model.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"]), dict)
    assert not (workspace / "oops").exists()


@pytest.mark.parametrize(
    "settings", [{"agent.enable_jupyter": False}, {"agent": {"disabled_tools": ["execute_ipython_cell"]}}]
)
def test_disabled_tool_is_neither_offered_nor_run(model, settings):
    model.script(cell("1"), "ok")
    with Agent(settings=settings) as agent:
        agent.run("Go")
    assert "execute_ipython_cell" not in json.dumps(model.requests[0])
    assert "not available" in model.results()[0]


def test_step_limit(model):
    model.script(*(bash(f"echo {n}") for n in range(5)))
    with Agent(max_steps=2) as agent:
        result = agent.run("Go")
    assert (result.status, result.steps, len(model.requests)) == ("limit", 2, 2)


def test_cost_limit(model):
    model.script(*(bash(f"echo {n}") for n in range(5)))
    with Agent(max_cost=0.25, settings={"llm.input_cost_per_token": 0.001}) as agent:
        result = agent.run("Go")
    assert (result.status, result.steps, result.cost) == ("limit", 3, pytest.approx(0.3))


@pytest.mark.parametrize(("name", "can_see"), [("openai/gpt-4o", True), ("openai/scripted", False)])
def test_images_are_saved_and_go_to_models_that_see(model, name, can_see):
    model.script(
        reply(
            bash(f"echo {PIXEL} | base64 -d > a.png"), call("file_editor", command="view", path="a.png"), bash("true")
        ),
        "ok",
    )
    with Agent(model=name) as agent:
        images = [image for event in agent.stream("Go") if event.type == "tool_result" for image in event.images]
    assert images[0].path.read_bytes().startswith(b"\x89PNG")
    messages = model.requests[1]["messages"]
    assert [message["role"] for message in messages[3:]] == ["tool"] * 3 + ["user"] * can_see
    assert (PIXEL in json.dumps(messages[3:])) == can_see


def test_stream_gives_what_the_log_holds(agent, model, home):
    model.script(reply("Hello there", bash("true")), "Bye")
    events = [event for event in agent.stream("Go") if event.type != "notice"]
    assert "".join(event.text for event in events if event.type == "delta") == "Hello thereBye"
    stored = [event.model_dump(mode="json") for event in events if event.type != "delta"]
    kinds = "user checkpoint start spend reply tool_call tool_result spend reply checkpoint result"
    assert [event["type"] for event in stored] == kinds.split()
    header, *lines = map(
        json.loads, (home / "conversations" / events[-1].conversation / "events.jsonl").read_text().splitlines()
    )
    assert header.items() >= {"format": "codeact-conversation", "version": 1}.items()
    assert [line for line in lines if line["type"] != "notice"] == stored


def test_async_and_sync_use_share_one_sandbox(agent, model):
    model.script(bash("x=1"), "one", "two", bash("echo $x"), "three")

    async def main():
        first = await agent.arun("First")
        second = [event async for event in agent.stream("Second")][-1]
        return first.answer, second.answer, agent.run("Sync, inside a running loop").answer

    assert asyncio.run(main()) == ("one", "two", "three")
    assert model.results()[1].startswith("1\n")


def test_interrupt_in_the_second_of_three_calls(agent, model, workspace):
    model.script(reply(bash("echo done"), bash("sh -c ': > began; exec sleep 900'"), bash("touch oops")), "ok")

    async def interrupt():
        run = asyncio.ensure_future(agent.arun("Go"))
        await asyncio.to_thread(wait_until, (workspace / "began").exists)
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(interrupt())
    assert agent.run("Go on").answer == "ok"
    assert model.results() == [
        "done\n[Command finished with exit code 0]",
        "[Interrupted before it finished]",
        "[Not run]",
    ]
    assert not (workspace / "oops").exists()


def test_bad_arguments_raise(agent):
    with pytest.raises(ConfigError, match="task is empty"):
        agent.run(" \n")
    with pytest.raises(ConfigError, match=r"max_steps=: core\.max_iterations"):
        Agent(max_steps=0)


def test_closing_ends_the_turn_and_its_inner_calls(model, workspace, home):
    model.script(cell("execute_bash('sleep 900')"), bash("touch oops"))
    with Agent() as agent:
        events = iter(agent.stream("Go"))
        next(event for event in events if event.type == "tool_call" and event.parent)
    stored = events_of(next(home.rglob("events.jsonl")).read_text())
    assert [event["type"] for event in stored[-4:]] == ["tool_result", "tool_result", "checkpoint", "result"]
    assert (stored[-1]["status"], len(model.requests)) == ("interrupted", 1)
