"""Whatever happened before, each request is valid and extends the last one byte for byte."""

import asyncio
import contextlib
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeact import Agent
from evaluation.speed.server import Raw, bash, call, error, reply
from tests.support.histories import assert_extends, assert_valid

SLOW = "sleep 900"
calls = st.sampled_from(
    [
        lambda: bash("echo hi"),
        lambda: bash(SLOW),
        lambda: call("finish"),
        lambda: call("absent"),
        lambda: call("execute_bash", '{"command": "ech'),
        lambda: bash("true") | {"id": "reused"},
    ]
)
answers = st.one_of(
    st.lists(calls, min_size=1, max_size=3).map(lambda makers: reply(*(make() for make in makers))),
    st.sampled_from(
        [
            reply("An answer."),
            reply(""),
            reply(
                "<function=think><parameter=thought>a</parameter></function><function=finish>", reasoning_content="Hm."
            ),
            reply(f"<function=bash><parameter=command>{SLOW}</parameter></function><function=think>", finish="length"),
            Raw(reply("Cut", bash("true")).body[:400]),
            error(529, "Overloaded"),
            error(401, "Bad key"),
        ]
    ),
)
# Between turns: nothing, a resume, or a resume after the log lost its end at this share of its length.
turns = st.tuples(
    st.lists(answers, min_size=1, max_size=4), st.none() | st.just(1.0) | st.floats(0.3, 1), st.booleans()
)


async def run_but_interrupt_slow_calls(agent, task):
    async with contextlib.aclosing(aiter(agent.stream(task))) as events:
        async for event in events:
            if event.type == "tool_call" and event.arguments == {"command": SLOW}:
                return


@pytest.mark.parametrize("call_format", ["native", "text"])
@settings(max_examples=15)
@given(st.lists(turns, min_size=2, max_size=4))
def test_requests_stay_valid_and_extend_each_other(model, home, call_format, script):
    options = {
        "max_steps": 3,
        "settings": {"llm.tool_calling": call_format, "llm.num_retries": 1, "agent.enable_jupyter": False},
    }
    agent, seen = Agent(**options), 0
    model.requests.clear()
    for number, (replies, kept, has_task) in enumerate(script):
        model.script(*replies)
        asyncio.run(run_but_interrupt_slow_calls(agent, f"Task {number}" if has_task or not number else None))
        for request in model.requests:
            assert_valid(request)
        for previous, request in itertools.pairwise(model.requests[seen:]):
            assert_extends(request, previous)
        if kept is not None:
            agent.close()
            log = home / "conversations" / agent.conversation / "events.jsonl"
            log.write_bytes(log.read_bytes()[: round(kept * log.stat().st_size)])
            seen = seen if kept == 1 else len(model.requests)
            agent = Agent(resume=agent.conversation, **options)
    agent.close()
    assert model.requests
