import itertools
import json

import pytest

from codeact import Agent
from codeact.testing import ScriptedModel, call
from evaluation.speed.server import bash, error, reply
from evaluation.speed.server import call as served_call
from tests.support.histories import assert_valid, is_for_a_summary
from tests.support.needs import need_chromium


def size(request):
    return len(json.dumps([request["messages"], request.get("tools")])) // 3


def windowed(model, window, *answers):
    """A server that counts three characters a token, and refuses what does not fit."""
    answers = iter(answers)

    def answer(request):
        if size(request) > window:
            return error(400, "the request exceeds the available context size", type="exceed_context_size_error")
        return reply("The notes." if is_for_a_summary(request) else next(answers), usage=(size(request), 10))

    model.always(answer)


def bulky(count):
    return [bash(f"echo step {n}; seq 500") for n in range(count)]


def wordy(count):
    return [served_call("think", thought=f"thought {n} " * 150) for n in range(count)]


def test_old_results_go_first_and_cost_no_request(model):
    windowed(model, 8192, *bulky(10), "Done.")
    with Agent(settings={"llm.max_input_tokens": 8192, "agent.enable_browsing": False}) as agent:
        assert agent.run("The task").answer == "Done."
    assert len(model.requests) == 11
    assert "dropped to save room" in model.results()[0]
    assert model.results()[-1].count("\n") == 501


@pytest.mark.parametrize("is_window_known", [True, False])
def test_long_run_in_a_small_window(model, is_window_known):
    steps = [*itertools.chain(*zip(bulky(20), wordy(20), strict=True)), bash("seq 99999"), "Done."]
    windowed(model, 8192, *steps)
    with Agent(settings={"llm.max_input_tokens": 8192 if is_window_known else None}) as agent:
        events = list(agent.stream("The task"))
    assert events[-1].answer == "Done."
    assert sum(size(request) > 8192 for request in model.requests) <= (0 if is_window_known else 3)
    assert 1 <= sum(map(is_for_a_summary, model.requests)) <= 8
    for request in itertools.filterfalse(is_for_a_summary, model.requests):
        assert_valid(request)
        assert request["messages"][1]["content"] == "The task"
    assert "The notes." in model.requests[-1]["messages"][2]["content"]


def test_summary_is_announced_and_keeps_to_the_users_cap(model):
    windowed(model, 8192, *wordy(14), "Done.")
    with Agent(settings={"llm.max_input_tokens": 8192, "llm.max_output_tokens": 50}) as agent:
        seen = [each.text for each in agent.stream("Go") if each.type == "progress"]
    assert "Summarising older steps" in seen
    assert {each["max_tokens"] for each in filter(is_for_a_summary, model.requests)} == {50}


def test_new_request_stays_and_the_old_one_reads_as_done(model):
    windowed(model, 8192, *wordy(2), "First done.", *wordy(16), "Second done.", "Third done.")
    settings = {"llm.max_input_tokens": 8192}
    with Agent(settings=settings) as agent:
        agent.run("Old request")
        agent.run("New request,\n  word for word")
    before = model.requests[-1]["messages"]
    assert (before[1]["content"], before[3]["content"]) == ("Old request", "New request,\n  word for word")
    assert before[2]["content"].startswith("The request above is done")
    with Agent(settings=settings, resume="last") as agent:
        agent.run("Third request")
    assert model.requests[-1]["messages"][: len(before)] == before


def test_long_task_does_not_crowd_out_the_steps(model):
    windowed(model, 32_000, bash("seq 300"), "Done.")
    with Agent(settings={"llm.max_input_tokens": 32_000}) as agent:
        agent.run("word " * 17_000)
    assert len(model.requests) == 2
    assert model.results()[0].count("\n") == 300


def test_each_try_is_smaller_until_none_can_be(agent, model):
    steps = iter(bulky(6))
    overflow = error(400, "This model's maximum context length is 10 tokens")
    model.always(lambda request: "The notes." if is_for_a_summary(request) else next(steps, overflow))
    assert "Nothing more can be condensed" in agent.run("The task").error
    tries = [size(request) for request in model.requests[6:] if not is_for_a_summary(request)]
    assert len(tries) > 1
    assert tries == sorted(set(tries), reverse=True)


def test_one_total_covers_summaries_and_resumes(model):
    windowed(model, 8192, *wordy(30))
    settings = {"llm.max_input_tokens": 8192, "llm.output_cost_per_token": 0.001}
    with Agent(settings=settings, max_steps=14) as agent:
        agent.run("Go")
    assert any(map(is_for_a_summary, model.requests))
    with Agent(settings=settings, resume="last", max_cost=0.195) as agent:
        result = agent.run()
    assert (result.status, result.cost, len(model.requests)) == ("limit", pytest.approx(0.2), 20)
    assert result.usage.output_tokens == 200


def command(text, **options):
    return call("execute_bash", command=text, **options)


def warnings_and_status(agent, task="Go"):
    events = list(agent.stream(task))
    return sum(event.type == "feedback" for event in events), events[-1].status


@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        ([command("cat nope")] * 6, (1, "stuck")),
        ([command("cat nope"), command("ls")] * 6, (1, "stuck")),
        ([call("execute_ipython_cell", code="1/0")] * 6, (1, "stuck")),
        ([command("sleep 0; cat nope")] * 6, (1, "stuck")),
        ([command("cat nope")] * 4, (1, "finished")),
        ([command("sleep 900", timeout=0.01), *[command("", timeout=0.01)] * 6], (0, "finished")),
        ([command("sleep 0.01; echo building")] * 6, (0, "finished")),
        ([command("echo $((++n))")] * 6, (0, "finished")),
    ],
)
def test_only_repeating_without_news_is_a_loop(workspace, steps, outcome):
    with Agent(model=ScriptedModel(*steps, "Done."), sandbox="none") as agent:
        assert warnings_and_status(agent) == outcome


def test_a_new_message_clears_a_loop(workspace):
    with Agent(model=ScriptedModel(*[command("cat nope")] * 7, "Done."), sandbox="none") as agent:
        assert warnings_and_status(agent) == (1, "stuck")
        assert warnings_and_status(agent, "Try twice more") == (0, "finished")


def test_old_trees_leave_the_prompt_first(workspace):
    need_chromium()
    (workspace / "page.html").write_text("<p>A line of a long page" * 100)
    visits = [call("browser", code=f"goto('{workspace}/page.html?{n}')") for n in range(9)]
    model = ScriptedModel(command("seq 100"), *visits, "Done.")
    with Agent(model=model, sandbox="none", settings={"llm.max_input_tokens": 9000}) as agent:
        agent.run("Go")
    counted, oldest, *_, newest = (each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool")
    assert ["dropped" in each for each in (counted, oldest, newest)] == [False, True, False]
