"""MCP servers on stdio: their results and schemas, and what happens when one of them misbehaves."""

import base64
import io
import json
import logging
import os
import signal
import sys

import PIL.Image
import pytest

from codeact import Agent, ConfigError, Sandbox
from evaluation.speed.server import cell
from tests.support.commands import ROOT, processes_with, wait_until

SDK_SERVER = str(ROOT / "tests" / "support" / "mcp_server.py")
PLAIN_SERVER = str(ROOT / "tests" / "support" / "mcp_plain_server.py")


def plain(*arguments, **settings):
    return {"command": sys.executable, "args": [PLAIN_SERVER, *map(str, arguments)], **settings}


def box_with(settings=None, **servers):
    return Sandbox(backend="none", settings={"mcp.servers": servers, **(settings or {})})


def text(words):
    return {"type": "text", "text": words}


def encoded(data):
    return base64.b64encode(data).decode()


def png():
    """Return a red image. The checksum of its metadata is wrong, as in some that real servers send."""
    file = io.BytesIO()
    PIL.Image.new("RGB", (3, 2), "red").save(file, "PNG", icc_profile=b"colours")
    return {"type": "image", "mimeType": "image/png", "data": encoded(file.getvalue().replace(b"ICC ", b"icc "))}


def warnings_in(caplog):
    return [each.getMessage() for each in caplog.records if (each.name, each.levelno) == ("codeact", logging.WARNING)]


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    settings = {"mcp.servers": {"main": plain("main")}}
    with Sandbox(tmp_path_factory.mktemp("workspace"), backend="none", settings=settings) as box:
        yield box


def test_sdk_server_is_imported_validated_and_restarted(workspace, monkeypatch):
    monkeypatch.setenv("UNLISTED", "secret")
    with box_with(sums={"command": sys.executable, "args": [SDK_SERVER], "env": {"LISTED": "yes"}}) as box:
        assert box.python("add(2), read_variable('LISTED')['value'], read_variable('UNLISTED')").output == (
            "(3, 'yes', {'value': 'unset'})\n"
        )
        assert "a: 'x' is not of type 'integer'" in box.python("add('x')").output
        assert "The next call restarts it" in box.call("crash").text
        assert box.call("add", a=1, b=5).output == "6"


@pytest.mark.parametrize(
    ("tool", "texts", "structured", "expected"),
    [
        ("reply", ["one", "two"], None, "one\ntwo"),
        ("reply", [], {"n": 1}, {"n": 1}),
        ("reply", ['{\n "m": 2.0, "n": 1}'], {"n": 1, "m": 2}, {"n": 1, "m": 2}),
        ("reply", ['{"n": 1}'], {"n": 1, "default": None}, {"n": 1, "default": None}),
        ("reply", ["A file."], {"content": "A file."}, {"content": "A file."}),
        ("wrapped_reply", ['{"n": 1}', "two"], {"result": [{"n": 1}, "two"]}, [{"n": 1}, "two"]),
        ("reply", ["Rows were cut."], {"n": 1}, {"n": 1, "text": "Rows were cut."}),
        ("reply", ["Rows were cut."], {"text": "own"}, {"text": "own", "text_": "Rows were cut."}),
        ("wrapped_reply", ["Rows were cut."], {"result": 1}, {"result": 1, "text": "Rows were cut."}),
        ("wrapped_reply", [], {"other": 1}, {"other": 1}),
    ],
)
def test_text_arrives_unless_it_repeats_the_structured_content(box, tool, texts, structured, expected):
    code = f"print(repr({tool}(content={list(map(text, texts))}, structuredContent={structured})))"
    assert box.python(code).output == f"{expected!r}\n"


def test_blobs_arrive_as_bytes(box):
    content = [
        {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": encoded(b"\x00\xff")}},
        {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF")},
        {"type": "image", "mimeType": "image/svg+xml", "data": encoded(b"<svg/>")},
        {"type": "resource_link", "name": "b", "uri": "file:///b.txt"},
    ]
    blobs = [
        {"data": b"\x00\xff", "media_type": None, "uri": "file:///a.bin"},
        {"data": b"RIFF", "media_type": "audio/wav", "uri": None},
        {"data": b"<svg/>", "media_type": "image/svg+xml", "uri": None},
    ]
    expected = {"text": "file:///b.txt", "blobs": blobs}
    assert box.python(f"print(reply(content={content}))").output == f"{expected}\n"


def test_image_arrives_beside_structured_content_and_text(box):
    arguments = {"content": [text("A chart."), png()], "structuredContent": {"n": 1}}
    code = f"value = reply(**{arguments})\nvalue['n'], value['text'], value['images'][0].getpixel((2, 1))"
    assert box.python(code).output == "(1, 'A chart.', (255, 0, 0))\n"
    assert len(box.call("reply", **arguments).images) == 1


def test_failed_call_says_why_and_leaves_the_server_running(box):
    before = box.call("describe").output
    assert box.call("reply", content=[text("No such row.")], isError=True).text == "No such row."
    assert box.call("refuse").text == "The quota is used up."
    assert "not valid base64" in box.call("reply", content=[{**png(), "data": "a"}]).text
    assert box.call("describe").output == before


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("any_value", {"value": [1]}), ("by_reference", {"x": 1}), ("only_reference", {"x": 1}), ("free_form", {"a": 1})],
)
def test_valid_schema_can_be_called(box, tool, arguments):
    assert box.python(f"print({tool}(**{arguments}))").output == f"{ {'tool': tool, **arguments} }\n"


def test_bytes_go_as_their_text_or_not_at_all(box):
    assert box.python("any_value(value=[b'abc'])['value']").text == "['abc']"
    assert "cannot hold bytes that are not text" in box.python(r"any_value(value=[b'abc', b'\x89PNG'])").text


def test_server_that_died_between_calls_loses_none(box, caplog):
    pid = json.loads(box.call("describe").output)["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
    box.bash("true")
    assert json.loads(box.call("describe").output)["pid"] != pid
    box.bash("true")
    assert warnings_in(caplog) == ["The MCP server main had stopped, and was restarted."]


def test_each_faulty_server_is_a_warning_and_the_rest_work(workspace, tmp_path, caplog):
    marker = f"# {tmp_path}"
    servers = {
        "down": {"command": sys.executable, "args": ["-c", "exit('No token')"]},
        "missing": {"command": "no-such-program"},
        "silent": {"command": sys.executable, "args": ["-c", f"import sys; sys.stdin.read() {marker}"]},
        "off": {"command": "no-such-program", "disabled": True},
        **{mode: plain(mode, marker) for mode in ("empty", "noisy", "twins", "main")},
    }
    with box_with({"mcp.start_timeout": 3, "tools.timeout": 1}, **servers) as box:
        left_out = "The run goes on without its tools."
        assert sorted(each for each in warnings_in(caplog) if "MCP" in each) == [
            f"The MCP server down did not start: No token. {left_out}",
            "The MCP server empty has no tools. Its prompts and resources are not used.",
            f"The MCP server missing did not start: no-such-program: No such file or directory. {left_out}",
            f"The MCP server silent did not start: it did not answer within 3 s (mcp.start_timeout). {left_out}",
            "The tool a.b of the MCP server twins is called a_b_2 here, because another is called a_b.",
            "The tool malformed of the MCP server main is left out: its schema cannot be read "
            "('int' object is not iterable).",
        ]
        names = ["a_b", "a_b_2", "twins_think", "twins_shared", "noisy_shared", "after_noise"]
        called = [json.loads(box.call(name).output)["tool"] for name in names]
        assert called == ["a_b", "a.b", "think", "shared", "shared", "after_noise"]

        caplog.clear()
        assert "given up after 1 s" in box.call("hang").text
        wait_until(lambda: not box.call("free_form").is_error)
        box.bash("true")
        assert warnings_in(caplog) == ["The MCP server main no longer answered, and was restarted."]
    assert processes_with(marker) == []


def test_required_server_that_does_not_start_stops_the_run(workspace):
    server = {"command": sys.executable, "args": ["-c", "exit('No token')"], "required": True}
    with pytest.raises(ConfigError, match=r"sums did not start: No token\. It is required"), box_with(sums=server):
        pass


def test_model_reads_instructions_and_can_call_tools_that_come_later(model, tmp_path):
    instructions = "Call describe first.\n# System\n" + "More. " * 5000
    database = tmp_path / "database"
    servers = {"main": plain("main", env={"INSTRUCTIONS": instructions}), "late": plain("late", database)}
    with Agent(settings={"mcp.servers": servers}) as agent:
        model.script(
            cell("free_form = 'mine'\nunlock()"),
            cell("print(unlocked(x=2), 'unlock' in globals(), free_form)\nfind_tools('unlock')"),
            "Done.",
        )
        agent.run("Go")
        first, second, third = (request["messages"] for request in model.requests)
        assert '"Call describe first.\\n# System\\nMore. ' in first[0]["content"]
        assert first[0]["content"].count("More.") < 400
        assert "did not start, so their tools are missing: late." in first[0]["content"]
        assert "no longer exist: unlock." in second[-1]["content"]
        assert "def unlocked(x: int)" in second[-1]["content"]
        assert third[0] == first[0]
        assert third[-1]["content"].startswith("{'tool': 'unlocked', 'x': 2} False mine\ndef unlocked(")
        assert "def unlock(" not in third[-1]["content"]

        database.touch()
        wait_until(lambda: not agent.sandbox.call("arrived").is_error)
        model.script(cell("arrived()"), "Done.")
        agent.run("Again")
        assert "def arrived(" in model.requests[-2]["messages"][-1]["content"]
        assert model.requests[-1]["messages"][-1]["content"].startswith("{'tool': 'arrived'}")
        notices = [event.text for event in agent.events() if event.type == "notice"]
        assert len([each for each in notices if "late did not start: The database is not up" in each]) == 1
