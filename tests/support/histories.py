"""What providers demand of a request's messages."""

import json


def assert_valid(request):
    messages = request["messages"]
    assert [message["role"] for message in messages[:2]] == ["system", "user"]
    assert messages[-1]["role"] != "assistant"
    awaited = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == awaited.pop(0)
        else:
            assert not awaited
        calls = message.get("tool_calls") or []
        assert calls or message["content"].strip()
        for call in calls:
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            awaited.append(call["id"])
    assert not awaited


def assert_extends(request, previous):
    count = len(previous["messages"])
    assert json.dumps(request["messages"][:count]) == json.dumps(previous["messages"])
    assert json.dumps(request.get("tools")) == json.dumps(previous.get("tools"))


def is_for_a_summary(request):
    return request["messages"][-1]["content"].startswith("<record>")
