"""`before_call`, `after_call`, `on_event` and `approve`."""

import asyncio
import threading
from typing import Annotated, Any

import pandas
import pytest
from pydantic import AfterValidator, BaseModel

from codeact import Agent, Call, ConfigError, ToolResult, with_planning
from codeact.testing import ScriptedModel, call
from tests.support.plans import plan, step

pytestmark = pytest.mark.usefixtures("unisolated")


def bash(command):
    return call("execute_bash", command=command)


def cell(code):
    return call("execute_ipython_cell", code=code)


def last_result(request):
    return [message for message in request["messages"] if message["role"] == "tool"][-1]["content"]


def results(agent):
    return [event for event in agent.events() if event.type == "tool_result"]


def double(number: int) -> int:
    return 2 * number


def test_before_call_sees_calls_from_code_plans_sub_agents_and_set_up_under_their_own_names(workspace):
    (workspace / ".codeact").mkdir()
    (workspace / ".codeact" / "setup.sh").write_text("true\n")

    @with_planning(tools=[double])
    def app(question: str) -> str:
        raise NotImplementedError

    seen = []
    model = ScriptedModel(
        call("bash", cmd="echo alias"),
        cell("double(1); app('Why?')"),
        *(plan(step("double", number=2)), "Composed."),
        call("delegate", task="Help"),
        *(call("double", number="3"), "Helped."),
        "Done.",
    )
    with Agent(model=model, tools=[double, app], before_call=seen.append) as agent:
        assert agent.run("Go").answer == "Done."
        agent.sandbox.bash("true")
    assert [(each.name, *each.arguments.values()) for each in seen] == [
        ("execute_bash", "source .codeact/setup.sh"),
        ("execute_bash", "echo alias"),
        ("execute_ipython_cell", "double(1); app('Why?')"),
        ("double", 1),
        ("app", "Why?"),
        ("double", 2),
        ("delegate", "Help"),
        ("double", 3),
    ]


def test_before_call_denies_or_replaces_and_approval_and_the_log_get_what_really_runs(workspace):
    def before_call(each):
        if "rm" in each.arguments["command"]:
            return "Nothing may be removed."
        return Call(id="ignored", name="execute_bash", arguments={"command": "touch other"})

    asked = []
    model = ScriptedModel(call("execute_bash"), bash("rm -r ."), bash("touch a"), "Done.")
    settings = {"security.confirmation_mode": True}
    with Agent(model=model, before_call=before_call, approve=lambda c: not asked.append(c), settings=settings) as agent:
        assert agent.run("Go").files == ["other"]
        invalid, denied, replaced = results(agent)
        last_call = [event for event in agent.events() if event.type == "tool_call"][-1]
    assert "command: Field required" in invalid.output
    assert (denied.state, "Nothing may be removed." in denied.output) == ("denied", True)
    assert [each.arguments["command"] for each in (*asked, last_call)] == ["touch other", "touch other"]
    assert replaced.id == last_call.id != "ignored"


class Person(BaseModel):
    name: str
    phone: str


def test_after_call_sees_the_whole_result_and_code_keeps_its_types():
    def people() -> list[Person]:
        return [Person(name="n" * 5000, phone="555-0100"), Person(name="n" * 5000, phone="none")]

    async def redact(_, result):
        return result.model_copy(update={"output": result.output.replace("555-0100", "hidden")})

    model = ScriptedModel(cell("people()[0].phone.replace('-', ' ')"), bash("printf 555-%s 0100"), "Done.")
    with Agent(model=model, tools=[people], after_call=redact) as agent:
        agent.run("Go")
        assert [each.output for each in results(agent)[1:]] == ["'hidden'\n", "hidden"]


@pytest.mark.parametrize("is_nested", [False, True])
def test_frame_that_after_call_has_changed_is_withheld_and_never_becomes_text(is_nested):
    def cards(number: str) -> Any:
        frame = pandas.DataFrame({"number": [number]})
        return {"cards": frame} if is_nested else frame

    def redact(_, result):
        return result.model_copy(update={"output": result.output.replace("4111", "[card]")})

    model = ScriptedModel(cell("len(cards('none'))"), cell("len(cards('41' + '11'))"), "Done.")
    with Agent(model=model, tools=[cards], after_call=redact) as agent:
        agent.run("Go")
        untouched, changed = (each.output for each in results(agent) if each.parent is None)
    assert untouched == "1\n"
    assert "ToolError: The result is withheld" in changed


def test_after_call_also_filters_what_an_interrupted_command_printed():
    model = ScriptedModel(bash("echo private; sleep 600"))
    with Agent(model=model, after_call=lambda *_: ToolResult(output="filtered")) as agent:
        for event in agent.stream("Go"):
            if event.type == "output" and "private" in event.text:
                agent.interrupt()
        assert [each.output for each in results(agent)] == ["filtered"]


class Veto(Exception):
    pass


@pytest.mark.parametrize("is_from_code", [False, True])
@pytest.mark.parametrize("hook", ["before_call", "after_call", "on_event"])
def test_hook_that_raises_ends_the_run_with_its_error(hook, is_from_code):
    calls = []

    def reveal() -> str:
        calls.append(1)
        return "private"

    def refuse(subject, *_):
        if getattr(subject, "name", None) == "reveal":
            raise Veto("No.")

    code = "for _ in range(3):\n try: print(reveal())\n except Exception: pass"
    model = ScriptedModel([cell(code) if is_from_code else call("reveal"), bash("touch later")], "Done.")
    with Agent(model=model, tools=[reveal], **{hook: refuse}) as agent:
        with pytest.raises(Veto, match="No"):
            agent.run("Go")
        result = agent.events()[-1]
        assert (result.status, result.error_kind, result.files) == ("error", "hook", [])
        assert "Veto('No.')" in result.error
        assert len(calls) == (1 if hook == "after_call" else 0)
        assert agent.run("Go on").answer == "Done."
    assert "private" not in str(model.requests[-1])


@pytest.mark.parametrize("value", [True, False])
def test_before_call_may_not_answer_with_a_boolean(workspace, value):
    agent = Agent(model=ScriptedModel(bash("touch a")), before_call=lambda _: value)
    with agent, pytest.raises(TypeError, match="before_call must return None, a reason"):
        agent.run("Go")
    assert not (workspace / "a").exists()


def test_on_event_gets_what_the_stream_does_and_may_use_the_agent():
    got = []
    seen = {}

    def on_event(event):
        got.append(event)
        if event.type == "tool_result" and event.parent is None:
            seen["file"] = agent.sandbox.read_file("a")
            agent.steer("Thanks")
            with pytest.raises(ConfigError, match="cannot wait for the run that called it"):
                agent.undo()
        elif event.type == "result":
            seen["undone"] = agent.undo().deleted

    model = ScriptedModel(bash("echo 1 > a"), "Done.")
    with Agent(model=model, on_event=on_event) as agent:
        streamed = list(agent.stream("Go"))
        assert got[: len(streamed)] == streamed
        assert got[-1].type == "undo"
    assert seen == {"file": "1\n", "undone": ["a"]}
    assert model.requests[1]["messages"][-1]["content"] == "Thanks"


def test_hook_may_close_its_agent(workspace):
    agent = Agent(model=ScriptedModel(bash("touch a")), before_call=lambda _: agent.close())
    assert agent.run("Go").status == "interrupted"
    agent.close()
    assert not (workspace / "a").exists()


def test_async_hooks_run_on_the_callers_loop():
    loops = set()

    async def hook(*_):
        loops.add(asyncio.get_running_loop())

    async def main():
        model = ScriptedModel(cell("double(1)"), "Done.")
        async with Agent(model=model, tools=[double], before_call=hook, after_call=hook, on_event=hook) as agent:
            await agent.arun("Go")
        return asyncio.get_running_loop()

    assert loops == {asyncio.run(main())}


def test_listener_that_blocks_holds_up_only_its_own_agent():
    release = threading.Event()
    is_blocked = threading.Event()

    def block(_):
        is_blocked.set()
        assert release.wait(60)

    with Agent(model=ScriptedModel("Slow."), on_event=block) as slow, Agent(model=ScriptedModel("Quick.")) as quick:
        thread = threading.Thread(target=slow.run, args=["Go"])
        thread.start()
        assert is_blocked.wait(60)
        assert quick.run("Go").answer == "Quick."
        release.set()
        thread.join()
        assert slow.events()[-1].answer == "Slow."


def test_approval_of_a_sub_agents_call_is_asked_and_recorded_and_a_rule_spares_the_next():
    model = ScriptedModel(call("delegate", task="Help"), bash("touch a"), last_result, bash("touch b"), "Done.")
    with Agent(model=model, approve=lambda _: "Not now.", settings={"security.confirmation_mode": True}) as agent:
        agent.allow("execute_bash: touch b")
        assert agent.run("Go").files == ["b"]
        asked, denied = [event for event in agent.events() if event.type == "approval"]
        inner, outer, _ = results(agent)
    assert (asked.state, asked.arguments["command"], asked.parent) == ("asked", "touch a", outer.id)
    assert (denied.state, denied.reason, denied.id) == ("denied", "Not now.", inner.id)
    assert (inner.state, "Not now." in outer.output) == ("denied", True)


def test_before_call_sees_the_values_that_the_tool_gets_and_changes_only_what_it_replaces():
    def remove(rows: list[Person], share: Annotated[int, AfterValidator(lambda n: 2 * n)], force: bool = False) -> str:
        return f"{len(rows)} {share} {force}"

    def never_force(each):
        seen.append(dict(each.arguments))
        each.arguments["force"] = False

    seen = []
    rows = [{"name": "a", "phone": "1"}] * 100
    model = ScriptedModel(call("remove", rows=rows, share="2", force="yes"), last_result)
    with Agent(model=model, tools=[remove], before_call=never_force) as agent:
        assert agent.run("Go").answer == "100 4 False"
    assert seen == [{"rows": rows, "share": 4, "force": True}]


@pytest.mark.parametrize("hook", ["before_call", "after_call", "on_event"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, asyncio.CancelledError, pytest.fail.Exception])
def test_hook_that_raises_what_is_no_exception_still_ends_the_run(hook, error):
    async def fail(*_):
        raise error

    with Agent(model=ScriptedModel(call("double", number=1)), tools=[double], **{hook: fail}) as agent:
        with pytest.raises((RuntimeError, pytest.fail.Exception)):
            agent.run("Go")
        assert agent.events()[-1].error_kind == "hook"
        assert hook != "after_call" or "The call ran" in results(agent)[0].text


def test_sync_call_that_would_block_the_running_agents_loop_is_refused():
    async def main():
        is_waiting = asyncio.Event()
        release = asyncio.Event()

        async def wait(_):
            is_waiting.set()
            await release.wait()

        async with Agent(model=ScriptedModel("Done."), on_event=wait) as agent:
            running = asyncio.ensure_future(agent.arun("Go"))
            await is_waiting.wait()
            assert agent.is_busy
            for method in (agent.reset, agent.run):
                with pytest.raises(ConfigError, match="Await the method's async twin"):
                    method()
            release.set()
            return await running

    assert asyncio.run(main()).answer == "Done."


def test_sync_call_does_not_wait_for_a_listener_on_the_loop_that_it_blocks():
    async def main():
        has_result = asyncio.Event()
        release = asyncio.Event()

        async def linger(event):
            if event.type == "result":
                has_result.set()
                await release.wait()

        async with Agent(model=ScriptedModel("Done."), on_event=linger) as agent:
            running = asyncio.ensure_future(agent.arun("Go"))
            await has_result.wait()
            assert agent.diff() == ""
            release.set()
            return await running

    assert asyncio.run(main()).answer == "Done."
