"""Only a reply that the model really completed may finish a run or start an action."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Agent
from codeact.llm.streamed_calls import joined
from evaluation.speed.server import Raw, bash, reply
from tests.support.histories import assert_valid
from tests.support.streams import (
    CLAUDE,
    GEMINI,
    TOUCH,
    chat,
    chunk,
    claude,
    gemini,
    notices,
    piece,
    responses,
    tool_use,
)

CALL = piece("execute_bash", json.dumps(TOUCH), id="a", index=0)
GEMINI_CALL = {"functionCall": {"name": "execute_bash", "args": TOUCH}}
ONE = json.dumps({"command": "echo 1 >> log"})
TWO = json.dumps({"command": "echo 2 >> log"})


@pytest.mark.parametrize(
    ("name", "answer", "cause", "requests"),
    [
        ("openai/m", chat(CALL, finish="content_filter"), "content_filter", 1),
        ("openai/m", chat({"refusal": "I cannot "}, {"refusal": "help."}), "I cannot help", 1),
        (CLAUDE, claude("Sure", tool_use("touch made"), stop="refusal"), "refusal", 1),
        (GEMINI, gemini(GEMINI_CALL, finish="SAFETY"), "SAFETY", 1),
        (GEMINI, Raw('data: {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}\n\n'), "PROHIBITED_CONTENT", 1),
        (GEMINI, gemini({"text": "It was the"}, finish="RECITATION"), "RECITATION", 2),
        (GEMINI, gemini(GEMINI_CALL, finish="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL", 2),
        ("openrouter/a/m", chat(CALL, finish="error"), "ended the reply with error", 2),
        ("openai/m", chat(CALL, finish="error"), "error", 2),
        ("openrouter/a/m", chat(CALL, native_finish_reason="MALFORMED_FUNCTION_CALL"), "MALFORMED", 2),
        ("deepseek/deepseek-v4-pro", chat(CALL, finish="insufficient_system_resource"), "insufficient_system", 2),
        ("openai/m", Raw(chunk(CALL) + 'error: {"message": "No slot"}\n\ndata: [DONE]\n\n'), "No slot", 2),
        (
            "hosted_vllm/m",
            Raw(chunk(CALL) + 'data: {"object": "error", "message": "Died"}\n\ndata: [DONE]\n\n'),
            "Died",
            2,
        ),
        ("hosted_vllm/m", chat(CALL, finish="repetition"), "repetition", 2),
        ("hosted_vllm/m", chat({"content": "I will look."}, finish="tool_calls"), "sent none", 2),
        ("openai/gpt-5.5", Raw(responses("Half").body.partition("event: response.completed")[0]), "", 2),
    ],
)
def test_reply_that_the_provider_ended_neither_runs_nor_finishes(model, workspace, name, answer, cause, requests):
    model.always(answer)
    with Agent(model=name, settings={"llm.num_retries": 1}) as agent:
        result = agent.run("Go")
    assert (result.status, result.answer, len(model.requests)) == ("error", None, requests)
    assert cause in result.error
    assert not (workspace / "made").exists()


def test_refusal_in_the_responses_api(model):
    refusal = {"type": "response.refusal.delta", "item_id": "m", "output_index": 0, "content_index": 0, "delta": "No."}
    start, end = responses().body.split("\n\n", 1)
    model.script(Raw(f"{start}\n\ndata: {json.dumps(refusal)}\n\n{end}"))
    with Agent(model="openai/gpt-5.5") as agent:
        assert "the model refused (No.)" in agent.run("Go").error


def test_failed_reply_is_paid_for_and_a_retry_may_pass(model):
    model.script(gemini({"text": "x"}, finish="MALFORMED_FUNCTION_CALL"), gemini({"text": "Fine."}))
    with Agent(model=GEMINI) as agent:
        result = agent.run("Go")
    assert (result.answer, result.usage.input_tokens) == ("Fine.", 200)


@pytest.mark.parametrize("cut", [reply(bash("touch made"), bash("true"), finish="length"), reply(bash("touch made"))])
def test_nothing_runs_of_a_reply_that_was_cut(model, workspace, cut):
    model.script(cut, "Fine.")
    with Agent(settings={"llm.max_output_tokens": 10}) as agent:
        assert agent.run("Go").answer == "Fine."
    assert not (workspace / "made").exists()
    assert "cut off" in model.requests[1]["messages"][-1]["content"]
    assert_valid(model.requests[1])


def test_folding_does_not_claim_that_a_cut_call_ran(model):
    steps = [bash(f"seq {n} 600") for n in range(45)]
    model.script(reply(bash("touch made"), finish="length"), *steps, "Fine.")
    with Agent(settings={"llm.context_budget": 4000}) as agent:
        agent.run("Go")
    notes = model.requests[-1]["messages"][2]["content"]
    assert "“touch made”, which failed: [Not run]" in notes
    assert "ran in full" not in notes


def test_cuts_far_apart_do_not_end_a_run(agent, model):
    cut = reply("I will", finish="length")
    model.script(*itertools.chain(*([cut, cut, bash(f"echo {n}")] for n in range(3))), "Fine.")
    assert agent.run("Go").answer == "Fine."


def calling(*pieces):
    return [piece(*each[:2], **(each[2] if each[2:] else {})) for each in pieces]


@pytest.mark.parametrize(
    "pieces",
    [
        calling(("bash", ONE, {"index": 0}), ("bash", TWO, {"index": 1})),
        calling(("bash", ONE, {"index": 0, "id": "a"}), ("bash", TWO, {"index": 0, "id": "b"})),
        calling(("bash", "", {"id": ""}), (None, ONE), ("bash", "", {"id": ""}), (None, TWO), ("bash", "")),
        calling(("bash", ONE, {"index": 0, "id": "a"}), ("bash", TWO, {"index": 0, "id": "a"})),
        calling(("bash", ONE[:9], {"id": "a"}), ("bash", ONE[9:], {"id": "b"}), ("bash", TWO, {"id": "c"})),
        calling(("ba", "", {"id": "a"}), ("sh", ONE[:9]), (None, ONE), ("bash", "{}", {"id": "b"}), (None, TWO)),
        calling(("bash", ONE[:9], {"id": "a"}), (None, ONE[9:]), ("bash", ONE, {"id": "a"}), ("bash", TWO)),
        calling(("bash", "", {"index": 0}), ("bash", "", {"index": 1}), (None, TWO, {"index": 1}), (None, ONE)),
        calling(("functions.bash:0", json.loads(ONE)), ("bash<|channel|>commentary", json.dumps(TWO), {"index": 1})),
    ],
)
def test_calls_run_however_their_pieces_are_streamed(agent, model, workspace, pieces):
    model.script(chat(*pieces), "Fine.")
    assert agent.run("Go").answer == "Fine."
    assert (workspace / "log").read_text() == "1\n2\n"
    assert len(model.results()) == 2
    assert_valid(model.requests[1])


@given(
    st.lists(st.dictionaries(st.sampled_from("ab"), st.text('{}" x\\'), min_size=1), min_size=1, max_size=3),
    st.integers(1, 9),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_any_cutting_of_calls_is_joined_again(calls, size, has_ids, has_indexes, repeats_name):
    pieces = []
    for number, arguments in enumerate(calls):
        text = json.dumps(arguments)
        for start in range(0, len(text), size):
            function = {"name": "f" if repeats_name or not start else None, "arguments": text[start : start + size]}
            call_id = f"id{number}" if has_ids and not start else None
            pieces.append({"index": number * has_indexes, "id": call_id, "function": function})
    assert [json.loads(call["function"]["arguments"]) for call in joined(pieces)] == calls


@pytest.mark.parametrize("name", ["openai/m", "hosted_vllm/m"])
def test_whole_stream_needs_no_finish_reason(model, workspace, name):
    model.script(chat(CALL, finish=None), chat({"content": "One\u2028two."}, finish=None))
    with Agent(model=name) as agent:
        result = agent.run("Go")
    assert (result.answer, result.usage.input_tokens) == ("One\u2028two.", 2000)
    assert (workspace / "made").exists()


@pytest.mark.parametrize(("second", "answer"), [(claude(), "All fixed."), (claude("It works."), "It works.")])
def test_silence_after_a_last_call_gets_one_nudge(model, second, answer):
    model.script(claude("All fixed.", tool_use("true"), stop="tool_use"), claude(), second)
    with Agent(model=CLAUDE) as agent:
        events = list(agent.stream("Go"))
    assert (events[-1].status, events[-1].answer) == ("finished", answer)
    assert [message["role"] for message in model.requests[2]["messages"]] == ["user", "assistant", "user"]
    assert "was empty" in json.dumps(model.requests[2]["messages"][-1])
    assert len(notices(events)) == (answer == "All fixed.")


@pytest.mark.parametrize("first", [reply("All fixed.", bash("false")), reply(bash("true"))])
def test_silence_is_no_answer_after_a_failed_call_or_no_words(model, first):
    model.script(first, *[reply("")] * 3)
    with Agent(settings={"llm.num_retries": 1}) as agent:
        assert "the reply was blank" in agent.run("Go").error


@pytest.mark.parametrize(
    "endless",
    [
        lambda: (chunk({"content": f"{n} " * 5000}) for n in itertools.count()),
        lambda: (chunk({"reasoning_content": f"{n} " * 5000}) for n in itertools.count()),
        lambda: (chunk(piece("execute_bash", "x" * 10_000, id="a", index=0)) for _ in itertools.count()),
        lambda: itertools.repeat("x" * 1_000_000),
    ],
)
def test_reply_that_never_ends_meets_a_stated_limit(agent, model, endless):
    model.script(Raw(endless()), "Fine.")
    assert "did not end within the limit of" in agent.run("Go").error
    assert agent.run().answer == "Fine."
