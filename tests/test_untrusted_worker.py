"""Code in the sandbox can write to the worker's end of the channel."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Sandbox
from codeact_worker.protocol.channel import Channel
from codeact_worker.protocol.framing import Decoder, FrameError, Packet, encode
from codeact_worker.protocol.tunnels import Tunnels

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


def request(method, **params):
    return encode({"id": 999, "method": method, "params": params})


@pytest.mark.parametrize(
    ("frames", "outcome"),
    [
        (b"\xff" * 8, "sandbox was lost"),
        (b"\0\0\0\2[]", "sandbox was lost"),
        (answers([1]), "could not be read"),
        (answers({"images": [{"media_type": "image/png", "path": "/etc/hostname"}]}), "could not be read"),
        (answers({"output": "\ud800" * 100_000}), "dropped to save room"),
        (request("eval", code="1"), "exit code 0"),
        (request("tool", session_id="main", caller="bash", name="unlisted", arguments="{}"), "exit code 0"),
        (request("connect", number="x", name=["a"], port={}, request=1), "exit code 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_host_outlives_what_a_worker_sends(workspace, frames, outcome):
    (workspace / "frames").write_bytes(frames)
    with Sandbox(backend="none") as box:
        find = "for n in /proc/$PPID/fd/?; do [[ $(readlink $n) = pipe* && $(stat -c %A $n) = l-w* ]] && break; done"
        assert outcome in box.bash(f"{find}; cat frames > $n; sleep 0.3").text
        box.bash("", reset=True)
        assert box.bash("echo alive").output == "alive\n"
