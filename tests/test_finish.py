import pytest

from evaluation.speed.server import bash, call, cell, reply
from tests.support.streams import notices


@pytest.mark.parametrize("task_completed", ["true", "partial", False])
def test_finish_as_models_learnt_it_elsewhere(agent, model, task_completed):
    model.script(reply(call("finish", message="Done.", task_completed=task_completed)))
    result = agent.run("Go")
    assert (result.status, result.answer, result.steps) == ("finished", "Done.", 1)
    assert "task_completed" not in str(model.requests[0])


@pytest.mark.parametrize(
    ("arguments", "answer"), [({"summary": "42"}, "42"), ({"message": "42", "summary": "Answering"}, "42")]
)
def test_summary_is_the_answer_if_there_is_no_message(agent, model, arguments, answer):
    model.script(call("finish", **arguments))
    assert agent.run("Go").answer == answer


@pytest.mark.parametrize(
    "calls",
    [
        [bash("false"), call("finish", message="Fixed.")],
        [call("str_replace_editor", command="str_replace", path="absent", old_str="a"), call("finish")],
        [cell("finish('Saved.')\nopen('absent/file', 'w')")],
    ],
)
def test_finish_beside_a_failure_is_sent_back(agent, model, calls):
    model.script(reply(*calls), "It failed.")
    assert agent.run("Go").answer == "It failed."
    assert "your turn goes on" in model.requests[-1]["messages"][-1]["content"]


def test_second_finish_of_a_cell_does_not_replace_the_first(agent, model):
    model.script(cell("for x in (3, 4):\n    if x == 4: finish('found')\nfinish('not found')"), cell("finish('found')"))
    assert agent.run("Go").answer == "found"
    assert "called twice" in model.results()[0]


def test_user_is_told_of_calls_that_came_after_finish(agent, model):
    model.script(reply(call("finish", message="Saved."), bash("touch saved")))
    assert notices(agent.stream("Go"))[-1].endswith("did not run: execute_bash.")
