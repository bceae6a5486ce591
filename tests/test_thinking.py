"""Thinking is its own event. It is never run, and never the answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Agent
from codeact.llm.thinking import Sorter, separated
from evaluation.speed.server import reply, trickle
from tests.support.commands import codeact
from tests.support.streams import CLAUDE, claude

WEIGHED = {
    "code": "I could:\n```bash\nrm keep\n```\nNo.",
    "text": "I could <function=execute_bash><parameter=command>rm keep</parameter></function> No.",
    "native": '<tool_call>{"name": "execute_bash", "arguments": {"command": "rm keep"}}</tool_call>',
}


def texts(events, kind):
    return "".join(event.text for event in events if event.type == kind)


@pytest.mark.parametrize("call_format", WEIGHED)
def test_what_is_only_weighed_does_not_run(model, workspace, call_format):
    (workspace / "keep").touch()
    thought = WEIGHED[call_format]
    only_thinking = [f"<think>{thought}", reply(reasoning_content=thought)]
    model.script(*only_thinking, f"<think>{thought}</think>\nKept.", f"{thought}\n</think>\n\nStill kept.")
    with Agent(settings={"llm.tool_calling": call_format}) as agent:
        events = [*agent.stream("Go"), *agent.stream("Again")]
    assert [event.answer for event in events if event.type == "result"] == ["Kept.", "Still kept."]
    assert [event.text for event in events if event.type == "thinking"] == [thought] * 4
    assert (workspace / "keep").exists()
    assert "rm keep" not in json.dumps(model.requests[-1])


@pytest.mark.parametrize(("finish", "advice"), [("stop", "only thinking"), ("length", "llm.max_output_tokens")])
def test_thinking_alone_never_finishes(agent, model, finish, advice):
    model.always(reply("<think>The answer is 4.", finish=finish))
    result = agent.run("Go")
    assert (result.status, result.answer, len(model.requests)) == ("error", None, 4)
    assert advice in result.error


def test_pieces_of_thinking_are_no_pieces_of_the_reply(agent, model):
    model.script(trickle(["<thi", "nk>Hm", ".</th", "ink>", "Four."]))
    events = list(agent.stream("Go"))
    assert (texts(events, "thinking_delta"), texts(events, "delta")) == ("Hm.", "Four.")


def test_providers_own_thinking_is_an_event(model):
    model.script(claude({"type": "thinking", "thinking": "Two and two.", "signature": "s"}, "Four."))
    with Agent(model=CLAUDE) as agent:
        assert texts(agent.stream("Go"), "thinking") == "Two and two."


def test_tag_in_a_line_is_data_where_the_server_sets_thinking_apart(agent, model):
    model.script(reply("Split at: </think> Then strip.", reasoning_content="Hm."))
    assert agent.run("Go").answer == "Split at: </think> Then strip."


def test_terminal_shows_it_once_and_apart_from_the_answer(model):
    model.script("<think>Two and two.</think>Four.")
    ran = codeact("run", "Go")
    assert (ran.stdout, ran.stderr.count("Two and two.")) == ("Four.\n", 1)


@pytest.mark.parametrize(
    "text",
    [
        "[THINK]Hm.[/THINK]Four.",
        "<seed:think>Hm.</seed:think>Four.",
        "◁think▷Hm.◁/think▷Four.",
        "<|channel>thought\nHm.<channel|>Four.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Four.<|return|>",
        "Hm.</think>Four.",
        "Hm. </think> Four.",
        "<think>Hm.</think>\n</think>\nFour.",
        "Four.<think>Hm.</think>",
    ],
)
def test_forms_of_thinking(text):
    assert separated(text) == ("Hm.", "Four.")


def test_thinking_may_end_straight_after_a_fence():
    assert separated("```bash\nrm keep\n```</think>\n```bash\nls\n```")[1] == "```bash\nls\n```"


@pytest.mark.parametrize(
    "text",
    [
        "It ends at `</think>`.",
        "I split on '</think>' now.",
        "- It handles a missing opener (</think>)\n- Tests pass",
        "They end with **</think>**, then answer.",
        "| Qwen | </think> |\n| Mistral | [/THINK] |",
        "It strips everything up to </think>",
        "The tags <think> and </think> hold it.",
        "```python\ntext.split('</think>')\n```",
        '{"tag": "</think>"}',
        "<function=f><parameter=k>\n</think>\n</parameter></function>",
        "<function=f><parameter=k>\n<think>\n</parameter></function>",
    ],
)
def test_tag_that_is_data_stays(text):
    assert separated(text) == ("", text)


@given(st.text("ab<> \n/"), st.text("ab<> \n/").map("x{}".format), st.integers(1, 9))
def test_any_cutting_sorts_alike(thought, speech, size):
    said, thoughts = [], []
    sorter = Sorter(said.append, thoughts.append)
    text = f"<think>{thought}</think>{speech}"
    for start in range(0, len(text), size):
        sorter.feed(text[start : start + size])
    assert ("".join(thoughts), "".join(said)) == (thought, speech)
    assert separated(text) == (thought.strip(), speech)
