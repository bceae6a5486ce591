"""Condensing to `llm.context_budget`, and getting back what was condensed."""

import itertools
import json

import pytest

from codeact import Agent
from codeact.testing import ScriptedModel, call
from tests.support.histories import assert_valid, is_for_a_summary

SKILL = "Always greet the user. " * 40


def playing(*replies):
    """A model that also writes any summary that it is asked for."""
    replies = iter(replies)
    return ScriptedModel(*[lambda request: "The notes." if is_for_a_summary(request) else next(replies)] * 1000)


def agent_with(model, **llm):
    return Agent(model=model, sandbox="none", max_steps=500, settings={"llm": {"max_input_tokens": 1_000_000, **llm}})


def bulky(count):
    return [
        call("execute_bash", command=f"printf 'step {n}: %02000d' 0  # A result of about 500 tokens")
        for n in range(count)
    ]


def cell(code):
    return call("execute_ipython_cell", code=code)


def contents(request, role):
    return [message["content"] for message in request["messages"] if message["role"] == role]


def add_skill(workspace):
    path = workspace / ".claude" / "skills" / "greet" / "SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(f"---\nname: greet\ndescription: Greets.\n---\n{SKILL}")


def test_long_run_keeps_to_the_budget_and_loses_nothing_that_must_stay(workspace):
    add_skill(workspace)
    (workspace / "sub").mkdir()
    (workspace / "sub" / "AGENTS.md").write_text("Use tabs in this folder.")
    first = [call("read_skill", name="greet"), call("str_replace_editor", command="view", path="sub/AGENTS.md")]
    model = playing(*first, "One.", *bulky(30), "Two.", *bulky(250), "Three.", "Four.")
    messages = ["The first\n  request", "The second", "The third"]
    with agent_with(model) as agent:
        assert [agent.run(message).answer for message in messages] == ["One.", "Two.", "Three."]
    steps = list(itertools.filterfalse(is_for_a_summary, model.requests))
    assert 1 <= len(model.requests) - len(steps) <= 3
    assert max(len(json.dumps(request)) for request in steps) < 4 * 30_000
    assert sum(len(after["messages"]) < len(before["messages"]) for before, after in itertools.pairwise(steps)) < 16
    for request in steps[40:]:
        assert_valid(request)
        told = contents(request, "user")
        assert [text.partition("\n\n<environment>")[0] for text in told if text.startswith("The ")][:2] == messages[:2]
        assert messages[2] in told
        assert sum(SKILL.strip() in text for text in told + contents(request, "tool")) == 1
        assert any("Use tabs in this folder." in text for text in told)
        assert len(contents(request, "assistant")) >= 20
        assert not any("dropped" in text for text in contents(request, "tool"))
        calls = (each for message in request["messages"] for each in message.get("tool_calls", ()))
        assert not any("…" in each["function"]["arguments"] for each in calls)
    with Agent(model=model, sandbox="none", resume="last", settings={"llm.context_budget": 0}) as agent:
        agent.run("The fourth")
    assert model.requests[-1]["messages"][: len(steps[-1]["messages"])] == steps[-1]["messages"]


def test_plan_that_the_user_approved_stays_whole_and_a_failed_summary_stops_nothing(workspace):
    plan = "\n".join(f"{number}. Do this part of the plan." for number in range(40))
    replies = iter([plan, *bulky(130), "Done."])
    model = ScriptedModel(*[lambda request: "" if is_for_a_summary(request) else next(replies)] * 300)
    with agent_with(model, num_retries=0, context_budget=8000) as agent:
        agent.run("Make a plan")
        events = list(agent.stream("Yes, do that"))
    assert events[-1].answer == "Done."
    assert any(event.type == "notice" and "could not be summarised" in event.text for event in events)
    assert sum(plan in text for text in contents(model.requests[-1], "user")) == 1


def test_budget_of_zero_keeps_the_whole_window(workspace):
    model = playing(*bulky(70), "Done.")
    with agent_with(model, context_budget=0) as agent:
        agent.run("Go")
    assert len(contents(model.requests[-1], "tool")) == 70


def test_small_window_keeps_earlier_messages_and_skills_too(workspace):
    add_skill(workspace)
    model = playing(call("read_skill", name="greet"), "One.", "Two.", *bulky(40), "Three.")
    with agent_with(model, max_input_tokens=8000) as agent:
        for message in ("First", "Never touch the database.", "Third"):
            agent.run(message)
    assert any(map(is_for_a_summary, model.requests))
    assert "Never touch the database." in contents(model.requests[-1], "user")
    assert SKILL.strip() in json.dumps(model.requests[-1])


def test_earlier_messages_give_way_where_the_window_does_not_hold_them(workspace):
    model = playing(*["Noted."] * 12)
    with agent_with(model, max_input_tokens=8000) as agent:
        for number in range(12):
            assert agent.run(f"Message {number} " + "word " * 800).status == "finished"
    assert max(len(json.dumps(request)) for request in model.requests) < 4 * 8000
    told = [text[:10] for text in contents(model.requests[-1], "user") if text.startswith("Message")]
    assert (told[0], told[-2:]) == ("Message 0 ", ["Message 10", "Message 11"])


def test_fact_from_100_steps_back_is_found_after_a_resume(workspace):
    fact = call("execute_bash", command="seq 300; echo Port=$((8000+417)); seq 301 600")
    search = "[hit] = search_history('port=8'); print(hit.step, hit.kind, len(hit.text) < 400, 'Port=8417' in hit.text)"
    model = playing(fact, *bulky(100), "Done.", cell(search), cell("print(search_history(step=1)[-1].text)"), "Found.")
    with agent_with(model) as agent:
        agent.run("Go")
    assert "Port=8417" not in json.dumps(model.requests[-1])
    assert "search_history" in contents(model.requests[-1], "user")[1]
    with Agent(model=model, sandbox="none", resume="last") as agent:
        agent.run("Which port?")
    found, whole = contents(model.requests[-1], "tool")[-2:]
    assert found == "1 result True True"
    assert whole.split()[:601] == [*map(str, range(1, 301)), "Port=8417", *map(str, range(301, 601))]


def test_without_a_kernel_it_is_a_tool(workspace):
    model = playing(call("think", thought="The key is blue."), call("search_history", text="blue key"), "Done.")
    with Agent(model=model, sandbox="none", settings={"agent.enable_jupyter": False}) as agent:
        agent.run("Go")
    assert "search_history" in [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert "The key is blue." in contents(model.requests[-1], "tool")[-1]


@pytest.mark.parametrize("is_replaced", [True, False])
def test_model_is_not_told_of_it_where_it_is_replaced_or_disabled(workspace, is_replaced):
    def search_history(customer: str) -> str:
        """Give a customer's orders."""
        return "Two orders"

    model = playing(cell("print(search_history(customer='Ada'))"), "Done.")
    options = {"tools": [search_history]} if is_replaced else {"settings": {"agent.disabled_tools": "search_history"}}
    with Agent(model=model, sandbox="none", **options) as agent:
        agent.run("Go")
    assert ("Two orders" if is_replaced else "NameError") in contents(model.requests[-1], "tool")[0]
    assert "Old steps" not in contents(model.requests[0], "system")[0]
