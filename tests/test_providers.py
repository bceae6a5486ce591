"""Recorded replies through litellm's own path for each provider: what we read, and what we send next.

The second request always comes from a resumed conversation, so it has been through the log.
"""

import json
import re

import pytest

from codeact import Agent
from evaluation.speed.server import Raw, bash, reply
from tests.support.recordings import body_of, recorded, served
from tests.support.streams import CLAUDE, GEMINI


def two_steps(model, name, first, second, **settings):
    model.script(first, second)
    with Agent(model=name, max_steps=1, settings=settings) as agent:
        events = list(agent.stream("Go"))
    with Agent(model=name, max_steps=1, settings=settings, resume="last") as agent:
        events += agent.stream("Go on")
    assert len(model.requests) == 2, events
    return [event for event in events if event.type == "reply"], events[-1], model.requests[1]


def replayed(model, name, recording, **settings):
    return two_steps(model, name, *map(served, recorded(recording)[:2]), **settings)


def test_anthropic_stream(model):
    (first, second), result, sent = replayed(model, CLAUDE, "anthropic_stream_tool")
    assert [(call.id, call.name) for call in first.calls] == [("toolu_01MKSN7NHsBVKr7Jvw5pqCQq", "weather")]
    assert "Berlin" in second.text
    assert (result.usage.input_tokens, result.usage.output_tokens) == (633 + 748, 75 + 49)
    assert result.cost == pytest.approx(1381e-6 + 124 * 5e-6)
    assert sent["messages"][1]["content"][0]["input"] == first.calls[0].arguments
    assert "cache_control" in sent["system"][0]
    assert "cache_control" in sent["messages"][-1]["content"][-1]
    assert json.dumps(sent).count("cache_control") <= 4


def test_anthropic_cache_hits_are_counted_and_markers_can_be_off(model):
    first, second = (each["body"] for each in recorded("anthropic_stream_tool")[:2])
    second = second.replace('"cache_read_input_tokens":0', '"cache_read_input_tokens":5000')
    _, result, sent = two_steps(model, CLAUDE, Raw(first), Raw(second), llm={"caching_prompt": False})
    assert (result.usage.input_tokens, result.usage.cache_read_tokens) == (6381, 5000)
    assert result.cost == pytest.approx(1381e-6 + 124 * 5e-6 + 5000e-7)
    assert "cache_control" not in json.dumps(sent)


def test_anthropic_parallel_calls_get_their_results_in_order(model):
    (first, _), _, sent = replayed(model, CLAUDE, "anthropic_parallel")
    assert [call.arguments["name"] for call in first.calls] == ["Alice", "Bob", "Charlie", "Daisy"]
    assert [part["tool_use_id"] for part in sent["messages"][2]["content"][:4]] == [call.id for call in first.calls]


def test_anthropic_thinking_goes_back_before_its_call(model):
    _, _, sent = replayed(model, CLAUDE, "anthropic_thinking_tool", llm={"reasoning_effort": "low"})
    assert sent["messages"][1]["content"] == body_of(recorded("anthropic_thinking_tool")[0])["content"]
    assert sent["thinking"]["type"] == "enabled"


def test_anthropic_thinking_is_joined_from_its_pieces(model):
    exchange = recorded("anthropic_thinking_stream")[0]
    deltas = [
        json.loads(line[6:]).get("delta", {}) for line in exchange["body"].splitlines() if line.startswith("data: ")
    ]
    whole = {key: "".join(delta.get(key, "") for delta in deltas) for key in ("thinking", "signature", "text")}
    (first, _), _, sent = two_steps(model, CLAUDE, served(exchange), served(exchange), llm={"reasoning_effort": "low"})
    assert first.text == whole.pop("text")
    assert sent["messages"][1]["content"][0] == {"type": "thinking", **whole}


def test_gemini_signature_goes_back(model):
    (first, second), _, sent = replayed(model, GEMINI, "gemini_stream_tool_signature")
    signature = re.search(r'"thoughtSignature": "(.*?)"', recorded("gemini_stream_tool_signature")[0]["body"])[1]
    assert (first.calls[0].name, second.text) == ("get_country", "The capital of Mexico is Mexico City.")
    assert [part["thoughtSignature"] for part in sent["contents"][1]["parts"]] == [signature]


@pytest.mark.parametrize(
    ("recording", "names"),
    [("openai_chat_stream_parallel", ["get_country", "get_product_name"]), ("openai_chat_tool", ["get_user_country"])],
)
def test_openai_chat(model, recording, names):
    (first, _), _, sent = replayed(model, "openai/gpt-4o", recording)
    assert [call.name for call in first.calls] == names
    assert [each["tool_call_id"] for each in sent["messages"] if each["role"] == "tool"] == [
        call.id for call in first.calls
    ]
    assert "cache_control" not in json.dumps(sent)


def test_openai_responses_reasoning_goes_back(model):
    (first, _), result, sent = replayed(model, "openai/responses/gpt-5-nano", "openai_responses_parallel")
    reasoning = body_of(recorded("openai_responses_parallel")[0])["output"][0]
    assert [call.name for call in first.calls] == ["weather", "best_language_to_learn"]
    assert result.status == "finished"
    assert [each["encrypted_content"] for each in sent["input"] if each.get("type") == "reasoning"] == [
        reasoning["encrypted_content"]
    ]


def test_reasoning_content_goes_back(model):
    _, _, sent = two_steps(
        model, "deepseek/deepseek-v4-pro", reply(bash("true"), reasoning_content="Let me see."), "Fine."
    )
    assert sent["messages"][2]["reasoning_content"] == "Let me see."


@pytest.mark.parametrize(
    ("name", "recording", "events"),
    [(CLAUDE, "anthropic_stream_tool", -2), (GEMINI, "gemini_stream_tool_signature", 1)],
)
def test_stream_cut_before_its_end_is_asked_for_again(model, name, recording, events):
    first, second = recorded(recording)[:2]
    model.script(Raw("\n\n".join(re.split(r"\r?\n\r?\n", first["body"].strip())[:events]) + "\n\n"), served(second))
    with Agent(model=name) as agent:
        assert agent.run("Go").steps == 1
    assert model.requests[0] == model.requests[1]


@pytest.mark.parametrize(
    ("name", "recording"),
    [(CLAUDE, "anthropic_oversized_prompt"), ("openai/responses/gpt-5-nano", "openai_oversized_prompt")],
)
def test_overflow_is_recognised(model, name, recording):
    model.always(served(recorded(recording)[0]))
    with Agent(model=name) as agent:
        assert "Nothing more can be condensed" in agent.run("Go").error
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("words", "outcome", "requests"), [(1, "provider's status", 2), (900_000, "can be condensed", 1)]
)
def test_geminis_429_is_an_overflow_only_if_the_prompt_is_over_its_quota(model, words, outcome, requests):
    model.always(served(recorded("gemini_oversized_prompt")[0]))
    with Agent(model=GEMINI, settings={"llm.num_retries": 1, "llm.retry_max_wait": 0}) as agent:
        assert outcome in agent.run("word " * words).error
    assert len(model.requests) == requests


def test_openrouter_failures(model):
    model.script(served(recorded("openrouter_429")[0]), "Fine.", served(recorded("openrouter_midstream_error")[0]))
    with Agent(model="openrouter/minimax/minimax-m2:free") as agent:
        assert agent.run("Go").answer == "Fine."
        assert "Token limit reached" in agent.run("Again").error
