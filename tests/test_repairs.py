"""No single reply, image or signature can make later turns fail."""

import base64
import io
import json

import PIL.Image
import pytest

from codeact import Agent
from evaluation.speed.server import bash, call, error, reply
from tests.support.histories import assert_valid
from tests.support.streams import CLAUDE, GEMINI, TOUCH, chat, claude, gemini, notices, piece, tool_use

THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "stale"}


def refusing(model, is_bad, refusal, *answers):
    answers = iter(answers)
    model.always(lambda request: refusal if is_bad(request) else next(answers))


def has(text):
    return lambda request: text in json.dumps(request, ensure_ascii=False)


def images_in(request):
    parts = (part for each in request["messages"] if isinstance(each["content"], list) for part in each["content"])
    urls = (part["image_url"]["url"] for part in parts if part["type"] == "image_url")
    return [PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def view(workspace, name, size=(10, 10)):
    PIL.Image.new("RGB", size, "red").save(workspace / name)
    return call("str_replace_editor", command="view", path=name)


@pytest.mark.parametrize(
    ("name", "answers", "poison", "complaint"),
    [
        (
            CLAUDE,
            [claude(THOUGHT, tool_use("true"), stop="tool_use"), claude("Fine."), claude("Fine.")],
            "stale",
            "messages.1.content.0: `thinking` blocks in the latest assistant message cannot be modified.",
        ),
        (
            GEMINI,
            [
                gemini({"functionCall": {"name": "execute_bash", "args": TOUCH}, "thoughtSignature": "c3RhbGUh"}),
                *[gemini({"text": "Fine."})] * 2,
            ],
            "c3RhbGUh",
            "Invalid value at 'contents[1].parts[0].thought_signature'",
        ),
        (
            "openai/m",
            [bash("true") | {"id": "x" * 50}, "Fine.", "Fine."],
            "x" * 50,
            "Invalid 'messages[2].tool_calls[0].id': string too long. Expected a string with maximum length 40.",
        ),
        (
            "openai/m",
            [bash("echo '<|chan''nel|>'"), "Fine.", "Fine."],
            "<|channel|>",
            "You have passed a message containing <|channel|> tags in the content field.",
        ),
    ],
)
def test_refused_history_is_repaired_for_good(model, name, answers, poison, complaint):
    refusing(model, has(poison), error(400, complaint), *answers)
    with Agent(model=name) as agent:
        events = list(agent.stream("Go"))
    assert events[-1].answer == "Fine."
    assert "The history was repaired" in notices(events)[-1]
    model.requests.clear()
    with Agent(model=name, resume="last") as agent:
        assert agent.run("Again").answer == "Fine."
    assert len(model.requests) == 1


def test_repair_that_does_not_help_loses_nothing(agent, model):
    refusal = error(400, "messages[9] is wrong")
    model.script(bash("echo precious"), refusal, refusal, refusal, "Fine.")
    assert "messages[9] is wrong" in agent.run("Go").error
    assert agent.run().answer == "Fine."
    assert model.requests[-1] == model.requests[1]


def roles_repeat(request):
    roles = [each["role"].replace("tool", "user") for each in request["messages"]]
    return any(roles[index] == roles[index + 1] for index in range(len(roles) - 1))


def any_reply(is_bad):
    return lambda request: any(is_bad(each) for each in request["messages"] if each["role"] == "assistant")


@pytest.mark.parametrize(
    ("is_bad", "complaint", "warnings"),
    [
        (any_reply(lambda each: each.get("content") is None), "type must be string, but is null", 0),
        (any_reply(lambda each: not each.get("content")), "the message with role 'assistant' must not be empty", 1),
        (any_reply(lambda each: not each.get("reasoning_content")), "reasoning_content is missing in a message", 1),
        (roles_repeat, "Conversation roles must alternate user/assistant/user/assistant/...", 1),
        (has("no such/tool"), "function.name: string does not match pattern", 0),
    ],
)
def test_servers_demand_is_met(agent, model, is_bad, complaint, warnings):
    is_bad_call = lambda request: is_bad({"messages": [m for m in request["messages"] if m["role"] != "tool"]})  # noqa: E731
    check = is_bad if is_bad is roles_repeat else is_bad_call
    refusing(model, check, error(400, complaint), call("no such/tool"), reply(""), "Fine.")
    events = list(agent.stream("Go"))
    assert (events[-1].answer, len(notices(events))) == ("Fine.", warnings)


def test_openrouters_reasoning_goes_back_joined(model):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "sealed", "index": 0}
    details = [text | {"text": "Let me "}, text | {"text": "see."}, text | {"signature": "signed"}, sealed]
    deltas = [{"reasoning_details": [each]} for each in details]
    model.script(chat(*deltas, piece("execute_bash", json.dumps(TOUCH), id="a", index=0)), "Fine.")
    with Agent(model="openrouter/anthropic/claude-sonnet-5", max_steps=1) as agent:
        agent.run("Go")
    with Agent(resume="last", model="openrouter/anthropic/claude-sonnet-5") as agent:
        agent.run()
    whole = text | {"text": "Let me see.", "signature": "signed"}
    assert model.requests[1]["messages"][2]["reasoning_details"] == [whole, sealed]


def test_other_gateways_signatures_go_back(agent, model):
    signature = {"google": {"thought_signature": "signed"}}
    calling = piece("execute_bash", json.dumps(TOUCH), id="a", index=0, extra_content=signature)
    model.script(chat({"reasoning_opaque": "sealed"}, calling), "Fine.")
    agent.run("Go")
    sent = model.requests[1]["messages"][2]
    assert (sent["reasoning_opaque"], sent["tool_calls"][0]["extra_content"]) == ("sealed", signature)


def test_condensing_drops_the_thinking_that_claude_has_bound_to_the_old_prefix(model):
    steps = [claude(THOUGHT, tool_use(f"seq {n} 600", f"toolu_{n}"), stop="tool_use") for n in range(45)]
    model.script(*steps, claude("Fine."))
    with Agent(model="anthropic/claude-fable-5-1", settings={"llm.context_budget": 4000}) as agent:
        assert agent.run("Go").answer == "Fine."
    first_folded = next(index for index, request in enumerate(model.requests) if has("Step 1:")(request))
    counts = [json.dumps(request).count('"stale"') for request in model.requests[first_folded - 1 :][:3]]
    assert counts == [first_folded - 1, 0, 1]


@pytest.mark.parametrize("call_format", ["native", "text"])
def test_large_image_is_scaled_and_the_model_is_told(model, workspace, call_format):
    viewing = view(workspace, "tall.png", (900, 9000))
    model.script(viewing if call_format == "native" else json.dumps(viewing), "Fine.")
    with Agent(settings={"llm.supports_vision": True, "llm.tool_calling": call_format}) as agent:
        agent.run("Go")
    assert [image.size for image in images_in(model.requests[1])] == [(200, 2000)]
    assert has("scaled from 900x9000")(model.requests[1])


def test_twenty_one_images_are_within_anthropics_limit(model, workspace):
    model.script(reply(*(view(workspace, f"{n}.png", (2100, 50)) for n in range(21))), "Fine.")
    with Agent(settings={"llm.supports_vision": True}) as agent:
        agent.run("Go")
    assert [image.width for image in images_in(model.requests[1])] == [2000] * 21


@pytest.mark.parametrize(
    ("refusal", "left"),
    [
        (error(400, "messages.4.content.0.image.source.base64: Could not process image"), [10]),
        (error(400, "At most 1 image(s) may be provided in one prompt."), [20]),
        (error(400, "qwen is not a multimodal model"), [10]),
        (error(413, "Request exceeds the maximum size"), [20]),
    ],
)
def test_refused_image_is_dropped_with_a_note(model, workspace, refusal, left):
    views = [view(workspace, "a.png"), view(workspace, "b.png", (20, 20))]
    refusing(model, lambda request: len(images_in(request)) > 1, refusal, *views, bash("true"), "Fine.")
    with Agent(settings={"llm.supports_vision": True}) as agent:
        events = list(agent.stream("Go"))
    assert (events[-1].answer, len(model.requests)) == ("Fine.", 5)
    assert [image.width for image in images_in(model.requests[-1])] == left
    assert has("The provider refused the image")(model.requests[-1])
    assert "images were dropped" in notices(events)[0]
    assert_valid({"messages": [each for each in model.requests[-1]["messages"] if isinstance(each["content"], str)]})
