"""Code in the sandbox can write to the worker's end of the channel."""

import asyncio
import queue
import select
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Sandbox
from codeact_worker.protocol.channel import Channel
from codeact_worker.protocol.framing import Decoder, FrameError, Packet, encode
from codeact_worker.protocol.tunnels import Tunnels
from tests.support.commands import wait_until

REQUEST_ID = 999
SEND_FRAMES = """
for n in /proc/$PPID/fd/?; do [[ $(readlink $n) = pipe* && $(stat -c %A $n) = l-w* ]] && break; done
cat frames > $n"""

values = st.recursive(
    st.none() | st.integers() | st.text(max_size=5), lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=4
)
messages = st.dictionaries(st.sampled_from(["id", "method", "params", "cancel", "result", "error"]), values)
packets = st.builds(Packet, st.integers(0, 255), st.integers(0, 2**32 - 1), st.binary())


def framed(each):
    return each.encoded() if isinstance(each, Packet) else encode(each)


@given(st.lists(messages | packets, max_size=5), st.integers(1, 50))
def test_frames_survive_any_split(sent, size):
    data, decoder = b"".join(map(framed, sent)), Decoder()
    assert [each for at in range(0, len(data), size) for each in decoder.feed(data[at : at + size])] == sent


@given(
    st.lists(
        (messages | packets).map(framed)
        | st.binary().map(lambda data: len(data).to_bytes(4, "big") + data)
        | st.binary()
    )
)
def test_no_bytes_raise_anything_in_a_channel(frames):
    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        Tunnels(channel := Channel({}), is_host=True)
        for frame in frames:
            channel.data_received(frame)
            await asyncio.sleep(0)

    errors = []
    asyncio.run(main())
    assert errors == []


def test_oversized_frame_is_refused_by_its_header():
    with pytest.raises(FrameError, match="over the limit"):
        list(Decoder().feed(b"\xff\xff\xff\xff"))


def answers(result):
    return b"".join(encode({"id": number, "result": result}) for number in range(9))


@pytest.mark.parametrize(
    ("frames", "outcome"),
    [
        (b"\xff" * 8, "sandbox was lost"),
        (b"\0\0\0\2[]", "sandbox was lost"),
        (answers([1]), "could not be read"),
        (answers({"images": [{"media_type": "image/png", "path": "/etc/hostname"}]}), "could not be read"),
        (answers({"output": "\ud800" * 100_000}), "dropped to save room"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_host_outlives_what_a_worker_sends(workspace, frames, outcome):
    (workspace / "frames").write_bytes(frames)
    with Sandbox(backend="none") as box:
        assert outcome in box.bash(f"{SEND_FRAMES}; touch sent; sleep 0.3").text
        if "lost" not in outcome:  # The rest of the frames would answer the next calls too.
            wait_until((workspace / "sent").exists)
        box.bash("", reset=True)
        assert box.bash("echo alive").output == "alive\n"


@pytest.fixture
def ask_host(workspace, monkeypatch):
    """Give a function that makes a request in the name of a sandbox's worker, and returns the host's answer.

    The worker drops an answer to a request that it did not make, so the answer is copied as the host sends it.
    """
    host_answers = queue.SimpleQueue()
    send = Channel.send

    def copy_and_send(channel, frame):
        for message in Decoder().feed(frame):
            if isinstance(message, dict) and message["id"] == REQUEST_ID:
                host_answers.put(message)
        send(channel, frame)

    def ask(box, method, **params):
        (workspace / "frames").write_bytes(encode({"id": REQUEST_ID, "method": method, "params": params}))
        assert box.bash(f"kept=alive; {SEND_FRAMES}").exit_code == 0
        answer = host_answers.get(timeout=60)
        assert box.bash("echo $kept").output == "alive\n", "The sandbox was replaced."
        return answer

    monkeypatch.setattr(Channel, "send", copy_and_send)
    return ask


@pytest.fixture
def listener():
    """Give a socket on loopback, in whose queue any connection stays until the test accepts it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def was_contacted(listener, within=0):
    readable, _, _ = select.select([listener], [], [], within)
    return bool(readable)


def test_host_refuses_a_method_that_it_does_not_offer(ask_host, workspace):
    made = workspace / "made"
    with Sandbox(backend="none") as box:
        answer = ask_host(box, "eval", code=f"open({str(made)!r}, 'w').close()")
    assert answer == {"id": REQUEST_ID, "error": "KeyError: 'eval'"}
    assert not made.exists()


def test_host_refuses_the_tool_of_another_sandbox(ask_host):
    calls = []

    def unlisted() -> None:
        calls.append("unlisted")

    params = {"session_id": "main", "caller": "bash", "name": "unlisted", "arguments": "{}"}
    with Sandbox(backend="none", tools=[unlisted]) as owner, Sandbox(backend="none") as stranger:
        assert "The tool 'unlisted' is not available" in ask_host(stranger, "tool", **params)["error"]
        assert calls == []
        assert "error" not in ask_host(owner, "tool", **params)
        assert calls == ["unlisted"]


@pytest.mark.parametrize(
    ("fault", "refusal"),
    [
        ({"number": "x"}, "That is not a valid host and port"),
        ({"name": ["127.0.0.1"]}, "TypeError"),
        ({"port": {}}, "That is not a valid host and port"),
        ({"request": 1}, "TypeError"),
        ({"request": ["GET", "/\r\n", "HTTP/1.1"]}, "the request is not valid"),
    ],
    ids=["number", "name", "port", "type of request", "line break in request"],
)
def test_host_refuses_a_malformed_connection_to_an_allowed_port(ask_host, listener, fault, refusal):
    port = listener.getsockname()[1]
    params = {"number": 0, "name": "127.0.0.1", "port": port, "request": None}
    with Sandbox(backend="none", settings={"sandbox.allow_hosts": [f"127.0.0.1:{port}"]}) as box:
        assert refusal in ask_host(box, "connect", **params | fault)["error"]
        assert not was_contacted(listener)
        assert ask_host(box, "connect", **params)["result"] is None
        assert was_contacted(listener, within=60)


def test_host_refuses_a_connection_to_a_port_that_is_not_allowed(ask_host, listener):
    port = listener.getsockname()[1]
    with Sandbox(backend="none") as box:
        answer = ask_host(box, "connect", number=0, name="127.0.0.1", port=port, request=None)
    assert f"The network filter refused 127.0.0.1:{port}" in answer["result"]
    assert not was_contacted(listener)
