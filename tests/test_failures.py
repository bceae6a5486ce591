"""What a provider can do wrong, and what we do then."""

import json
import threading

import pytest

from codeact import Agent
from evaluation.speed.server import ModelServer, Raw, bash, call, error, reply
from tests.support.streams import notices


def broken_off(whole):
    return Raw("\n\n".join(whole.body.split("\n\n")[:3]) + "\n\n")


@pytest.mark.parametrize(
    "failure",
    [
        error(529, "Overloaded"),
        error(500, "Unknown error"),
        error(429, "Rate limit reached: too many tokens a minute"),
        error(504, "The request took too long"),
        error(503, "The tools service is not available"),
        error(400, "Failed to call a function", code="tool_use_failed"),
        reply(" \n"),
        Raw(""),
        Raw("<html>Bad gateway</html>", headers={"Content-Type": "text/html"}),
        Raw('data: {"id": "x", "choices": []}\n\ndata: [DONE]\n\n'),
        Raw("data: {nonsense\n\n"),
        broken_off(reply("half-made", bash("touch half-made"))),
    ],
)
def test_retry_is_visible_and_nothing_half_made_is_kept(agent, model, workspace, home, failure):
    model.script(failure, failure, "Fine.")
    events = list(agent.stream("Go"))
    assert events[-1].answer == "Fine."
    assert [text.partition("Retry ")[2] for text in notices(events)] == ["1 of 5 in 0.01 s.", "2 of 5 in 0.02 s."]
    assert model.requests[2] == model.requests[0]
    assert not (workspace / "half-made").exists()
    assert "half-made" not in next(home.rglob("events.jsonl")).read_text()


def test_retries_are_bounded(agent, model):
    model.always(" ")
    result = agent.run("Go")
    assert (result.status, result.answer, len(model.requests)) == ("error", None, 6)


def test_retry_after_is_obeyed(agent, model):
    model.script(error(429, "Slow down", {"Retry-After": "0.25"}), "Fine.")
    assert notices(agent.stream("Go"))[0].endswith("in 0.25 s.")
    model.script(error(429, "Slow down", {"Retry-After": "86400"}))
    assert "resume after that" in agent.run("Again").error


def test_server_that_never_answers(model):
    released = threading.Event()
    model.script(lambda _: released.wait() and "Late.", "Fine.")
    with Agent(settings={"llm.timeout": 3}) as agent:
        assert agent.run("Go").answer == "Fine."
    released.set()


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (error(401, "Bad key"), "API key"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "exhausted"),
        (error(400, "Your credit balance is too low"), "exhausted"),
        (error(402, "Payment required"), "exhausted"),
        (error(404, "No such model"), "llm.model"),
    ],
)
def test_stops_at_once_and_can_be_resumed(model, failure, cause):
    model.script(failure, "Fine.")
    with Agent() as agent:
        assert cause in agent.run("Go").error
    assert len(model.requests) == 1
    with Agent(resume="last") as agent:
        assert agent.run().answer == "Fine."
    assert model.requests[1] == model.requests[0]


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("temperature", "Unsupported value: 'temperature' does not support 0.2 with this model."),
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("stop", "Unsupported parameter: 'stop'"),
        ("tools", "registry/library/gemma does not support tools"),
        ("tools", '"auto" tool choice requires --enable-auto-tool-choice'),
    ],
)
def test_run_goes_on_without_what_the_server_refuses(model, parameter, message):
    action = "<function=execute_bash><parameter=command>echo ran</parameter></function>"
    answers = iter([action if parameter == "tools" else bash("echo ran"), "Fine."])
    model.always(lambda request: error(400, message) if parameter in request else next(answers))
    with Agent(settings={"llm.temperature": 0.2}) as agent:
        assert agent.run("Go").answer == "Fine."
    assert "ran\n" in model.requests[-1]["messages"][-1]["content"]
    assert sum(parameter in request for request in model.requests) <= 1


@pytest.mark.parametrize("ability", ["supports_tools", "supports_tool_calls"])
def test_llama_cpp_is_asked_before_the_first_request_whether_it_reads_calls(agent, model, ability):
    model.name = "llama.cpp"
    model.properties = {"default_generation_settings": {"n_ctx": 8192}, "chat_template_caps": {ability: False}}
    model.script("```python\n6 * 7\n```", "42")
    assert agent.run("Go").answer == "42"
    assert not any("tools" in request for request in model.requests)


def test_llama_cpp_under_a_listed_name_is_asked_once_it_has_answered(model):
    model.name = "llama.cpp"
    model.properties = {"default_generation_settings": {"n_ctx": 8192}, "chat_template_caps": {"supports_tools": False}}
    model.script("A guess.", "```python\n6 * 7\n```", "42")
    with Agent(model="openai/gpt-4o") as agent:
        assert agent.run("Go").answer == "42"
    assert model.requests[-1]["messages"][-1]["content"].startswith("Output:\n42\n")


def test_fallback_takes_over_and_gets_no_key_of_the_first(model, home):
    with ModelServer() as spare:
        (home / "config.toml").write_text(
            '[llm]\nfallbacks = ["spare"]\nnum_retries = 1\n'
            f'[llm.spare]\nmodel = "openai/other"\nbase_url = "{spare.url}"'
        )
        model.script(reply(bash("echo one"), reasoning_content="private"), error(503, "Down"), error(503, "Down"))
        spare.script(bash("echo two"), "Fine.")
        with Agent() as agent:
            events = list(agent.stream("Go"))
        spare.shutdown()
    assert events[-1].answer == "Fine."
    assert "Falling back to openai/other" in notices(events)[-1]
    assert (len(model.requests), len(spare.results())) == (3, 2)
    assert model.keys[0] not in spare.keys
    assert "private" not in json.dumps(spare.requests)


@pytest.mark.parametrize("choice", [{"model": "Fast"}, {"settings": {"agent.llm_config": "fast"}}])
def test_profile_inherits_what_it_does_not_set(model, home, choice):
    (home / "config.toml").write_text('[llm]\ntop_p = 0.5\n[llm.fast]\nmodel = "openai/quick"\ntemperature = 0.1')
    model.script("Fine.")
    with Agent(**choice) as agent:
        agent.run("Go")
    assert model.requests[0].items() >= {"model": "quick", "temperature": 0.1, "top_p": 0.5}.items()


def test_unknown_price_warns_that_the_limit_cannot_hold(model):
    model.script(bash("echo 1"), bash("echo 2"), "Fine.")
    with Agent(max_cost=1) as agent:
        events = list(agent.stream("Go"))
    assert (events[-1].status, events[-1].cost) == ("finished", None)
    assert ["cannot hold" in text for text in notices(events)] == [True]


def test_mistral_gets_its_ids_and_no_user_message_after_a_result(model):
    model.script(bash("true"), "Fine.")
    with Agent(model="mistral/mistral-large-latest", max_steps=1) as agent:
        agent.run("Go")
        agent.run("More")
    *_, asked, told, filler, _ = model.requests[1]["messages"]
    assert (told["role"], filler["role"]) == ("tool", "assistant")
    assert asked["tool_calls"][0]["id"] == told["tool_call_id"]
    assert len(told["tool_call_id"]) == 9


def test_reply_cut_by_length_is_no_finish(agent, model):
    model.script(reply("I will", finish="length"), reply(call("finish", ""), finish="length"), "Whole.")
    assert agent.run("Go").answer == "Whole."
    model.always(reply("I will", finish="length"))
    assert "llm.max_output_tokens" in agent.run("Again").error
