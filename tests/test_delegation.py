import pytest

from codeact import Agent
from evaluation.speed.server import bash, call, cell
from tests.support.histories import assert_valid


def offered(request):
    return [each["function"]["name"] for each in request["tools"]]


def test_sub_agents_run_at_once_with_their_own_state_on_one_ledger(model):
    def answer(request):
        _, task, *steps = (each.get("content") for each in request["messages"])
        if task == "Go":
            threads = "from concurrent.futures import *; mine = 1; list(ThreadPoolExecutor().map(delegate, 'ab')), mine"
            return [bash("PARENT=1"), cell(threads), "Done."][len(steps) // 2]
        meeting = f"touch {task}; until [[ -e a && -e b ]]; do sleep 0.05; done; echo -n {task}$PARENT"
        return [bash(meeting), cell("'mine' in dir(); mine = 2"), f"{steps and steps[1][:2].strip()}!"][len(steps) // 2]

    model.always(answer)
    with Agent(settings={"llm.output_cost_per_token": 0.001}) as agent:
        events = list(agent.stream("Go"))
    assert model.results()[1] == "(['a!', 'b!'], 1)"
    assert (events[-1].steps, events[-1].cost) == (3, pytest.approx(0.09))
    calls = [event for event in events if event.type == "tool_call"]
    delegations = {each.id for each in calls if each.name == "delegate"}
    assert sum(each.parent in delegations for each in calls) == 4
    for request in model.requests:
        assert_valid(request)
        assert ("delegate" in offered(request)) == (request["messages"][1]["content"] == "Go")


def test_sub_agent_stops_at_the_shared_budget(model):
    model.script(call("delegate", task="Work"), bash("true"), bash("true"))
    with Agent(settings={"llm.output_cost_per_token": 0.001}, max_cost=0.015) as agent:
        assert agent.run("Go").status == "limit"
    assert len(model.requests) == 2


def test_flags_take_tools_away(model):
    model.script("Done.")
    with Agent(settings={"agent.enable_delegation": False, "agent.enable_browsing": False}) as agent:
        agent.run("Go")
    assert offered(model.requests[0]) == [
        "execute_bash",
        "execute_ipython_cell",
        "str_replace_editor",
        "think",
        "finish",
    ]
