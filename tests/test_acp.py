"""`codeact acp`, through the official client. One server has all the sessions, as it does for an editor."""

import base64
import io
import json
import re
import threading

import PIL.Image
import pytest
from acp import RequestError, schema

from evaluation.speed.server import ModelServer, bash, call, cell, error, reply, trickle
from tests.support.commands import COMMAND, ROOT, wait_until
from tests.support.needs import containers_of, need_backend
from tests.support.servers import running_editor


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    need_backend("docker")
    home = tmp_path_factory.mktemp("home")
    flags = ["--model", "openai/scripted", "--sandbox", "docker", "--no-persist", "--max-steps", "6"]
    with ModelServer() as model:
        env = {"LLM_BASE_URL": model.url, "LLM_API_KEY": "sk-test-key-1234", "CODEACT_HOME": str(home)}
        flags += ["--set", "llm.supports_vision=true", "--set", "sandbox.secrets=DEPLOY_TOKEN"]
        with running_editor(*flags, env=env | {"DEPLOY_TOKEN": "tok-1234567890"}) as editor:
            yield editor, model, home


@pytest.fixture
def editor(served):
    served[0].permissions.clear()
    return served[0]


@pytest.fixture
def model(served):
    served[1].requests.clear()
    return served[1]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my project").mkdir()
    return tmp_path / "my project"


@pytest.fixture
def session(editor, folder):
    session = editor.new_session(folder)
    yield session
    editor.ask("close_session", session_id=session)
    assert not containers_of(folder)


def edit(command, path, **arguments):
    return call("str_replace_editor", command=command, path=path, **arguments)


def diffs_in(shown):
    return [(each.path, each.old_text, each.new_text) for each in shown.content if each.type == "diff"]


def text_in(shown):
    blocks = [each.content for each in shown.content if each.type == "content"]
    return "\n".join(block.text for block in blocks if block.type == "text")


def png():
    file = io.BytesIO()
    PIL.Image.new("RGB", (8, 8), "red").save(file, "PNG")
    return file.getvalue()


def test_text_and_thinking_stream_and_nothing_is_said_twice(editor, model, session):
    def pieces():
        yield "The first half of a sentence that is long enough to be sent, "
        wait_until(lambda: "The first half" in editor.text())
        yield "and the second."

    model.script(
        reply("Looking.", call("think", thought="Hm."), reasoning_content="Let me see."),
        trickle(pieces()),
        reply("Nearly.", call("finish", message="All done.")),
    )
    assert editor.prompt(session, "Hello") == "end_turn"
    assert editor.text("agent_thought_chunk") == "Let me see."
    assert editor.text() == "Looking.The first half of a sentence that is long enough to be sent, and the second."
    editor.prompt(session, "Go on")
    assert editor.text() == "Nearly.\n\nAll done."
    assert not editor.calls()


def test_calls_have_host_paths_real_diffs_and_output_that_stays_text(editor, model, session, folder):
    (folder / "src").mkdir()
    (folder / "src/app.py").write_text("a = 1\nb = 2\n")
    (folder / "red.png").write_bytes(png())
    patch = "*** Begin Patch\n*** Add File: new.txt\n+fresh\n*** End Patch"
    model.script(
        reply(
            bash("cd src; echo made > by_shell.txt; echo '```'; echo '<b>'; false"),
            edit("str_replace", "app.py", old_str="b = 2", new_str="b = 3"),
            edit("str_replace", "/workspace/src/app.py", old_str="missing", new_str="x"),
            edit("create", "/tmp/scratch.txt", file_text="only in the sandbox"),
            edit("view", "../red.png"),
            call("apply_patch", input=patch),
        ),
        "Done.",
    )
    editor.prompt(session, "Edit")
    command, replaced, refused, outside, viewed, patched, summary = editor.calls()
    app = str(folder / "src/app.py")
    assert (command.kind, command.status) == ("execute", "failed")
    assert "````\n```\n<b>\n" in text_in(command)
    assert (replaced.title, replaced.kind, replaced.status) == ("Edit src/app.py", "edit", "completed")
    assert [location.path for location in replaced.locations] == [app]
    assert diffs_in(replaced) == [(app, "a = 1\nb = 2\n", "a = 1\nb = 3\n")]
    assert (refused.status, diffs_in(refused)) == ("failed", [])
    assert (outside.locations, diffs_in(outside)) == ([], [])
    assert "+only in the sandbox" in text_in(outside)
    assert base64.b64decode(viewed.content[-1].content.data) == png()
    assert diffs_in(patched) == [(str(folder / "src/new.txt"), None, "fresh\n")]
    assert summary.title == "Changed 3 files"
    assert "+made" in text_in(summary)
    assert str(folder / "src/by_shell.txt") in [location.path for location in summary.locations]


def test_permission_is_asked_with_the_change_and_each_answer_holds(editor, model, session, folder):
    (folder / "old.txt").write_text("precious\n")
    editor.ask("set_session_mode", session_id=session, mode_id="ask")
    model.script(
        reply(edit("create", "old.txt", file_text="gone\n"), bash("touch once"), cell("1"), cell("2")),
        reply(bash("touch stopped"), bash("touch never")),
    )
    editor.choices[:] = ["reject_once", "allow_once", "allow_always", None]
    assert editor.prompt(session, "Work") == "cancelled"
    asked = [shown for shown, _ in editor.permissions]
    assert diffs_in(asked[0]) == [(str(folder / "old.txt"), "precious\n", "gone\n")]
    assert [shown.title for shown in asked[1:]] == ["touch once", "1", "touch stopped"]
    assert {shown.tool_call_id for shown in asked} <= {shown.tool_call_id for shown in editor.calls()}
    assert {shown.status for shown in editor.calls()} == {"completed", "failed"}
    assert sorted(path.name for path in folder.iterdir()) == ["old.txt", "once"]
    assert (folder / "old.txt").read_text() == "precious\n"


def test_request_shows_where_an_insertion_goes_and_no_secret_of_the_file(editor, model, session, folder):
    (folder / "keys").write_text("TOKEN=tok-1234567890\nB=2\n")
    editor.ask("set_session_mode", session_id=session, mode_id="ask")
    model.script(edit("insert", "keys", insert_line=1, new_str="A=1"), "Done.")
    editor.choices[:] = ["allow_once"]
    editor.prompt(session, "Add one")
    assert diffs_in(editor.permissions[0][0]) == diffs_in(editor.calls()[0])
    assert diffs_in(editor.calls()[0])[0][2] == "TOKEN=<secret DEPLOY_TOKEN>\nA=1\nB=2\n"
    assert "tok-1234567890" not in repr(editor.updates)


def test_each_attempts_request_is_named_and_ends_with_its_answer(editor, model, served, folder):
    users_settings = served[2] / "config.toml"
    users_settings.write_text("[agent]\nattempts = 2\n")
    session = editor.new_session(folder)
    users_settings.unlink()
    editor.ask("set_session_mode", session_id=session, mode_id="ask")
    editor.prompt(session, "/check test -f ok")
    model.always(lambda request: "Done." if request["messages"][-1]["role"] == "tool" else bash("touch ok"))
    editor.choices[:] = ["allow_once"] * 4
    assert editor.prompt(session, "Make it") == "end_turn"
    editor.ask("close_session", session_id=session)
    assert {shown.title for shown, _ in editor.permissions} & {"Attempt 1: touch ok", "Attempt 2: touch ok"}
    assert {shown.status for shown in editor.calls()} <= {"completed", "failed"}
    assert [shown.status for shown in editor.calls() if shown.title == "touch ok"] == ["completed"]


def test_cancelling_stops_a_command_or_a_reply_and_the_session_goes_on(editor, model, session, folder):
    model.script(bash("KEPT=yes; touch started; sleep 600"))
    running = editor.begin_prompt(session, "Wait")
    wait_until((folder / "started").exists)
    with pytest.raises(RequestError, match="during a turn"):
        editor.ask("set_session_mode", session_id=session, mode_id="read-only")
    editor.ask("cancel", session_id=session)
    assert running.result().stop_reason == "cancelled"
    assert editor.calls()[0].status == "failed"

    released = threading.Event()
    model.script(lambda _: released.wait() and "Too late.", bash("echo $KEPT"), "Done.")
    running = editor.begin_prompt(session, "Think")
    wait_until(lambda: len(model.requests) == 2)
    editor.ask("cancel", session_id=session)
    assert running.result().stop_reason == "cancelled"
    released.set()
    assert editor.prompt(session, "Go on") == "end_turn"
    assert model.results()[-1].startswith("yes")


def test_images_files_and_unsaved_text_reach_the_model(editor, model, session, folder, tmp_path):
    (folder / "my notes.txt").write_text("saved notes")
    (folder / "draft.py").write_text("old = 1")
    (tmp_path / "outside.txt").write_text("from outside")
    unsaved = schema.TextResourceContents(uri=f"{(folder / 'draft.py').as_uri()}#L1:1", text="unsaved = 2")
    blob = schema.BlobResourceContents(uri="mail://1/report.bin", blob=base64.b64encode(b"\0\1" * 9).decode())
    model.script(lambda request: bash(f"wc -c {re.findall('/[^ ]*/report.bin', json.dumps(request))[-1]}"), "Seen.")
    editor.prompt(
        session,
        "Compare",
        schema.ResourceContentBlock(name="my notes.txt", uri=(folder / "my notes.txt").as_uri()),
        schema.ResourceContentBlock(name="outside.txt", uri=(tmp_path / "outside.txt").as_uri()),
        schema.EmbeddedResourceContentBlock(resource=unsaved),
        schema.EmbeddedResourceContentBlock(resource=blob),
        schema.ImageContentBlock(data=base64.b64encode(png()).decode(), mime_type="image/png"),
    )
    sent = json.dumps(model.requests[0]["messages"])
    for expected in ("/workspace/my notes.txt", "saved notes", "from outside", "unsaved = 2", "data:image/png;base64"):
        assert expected in sent
    assert model.results()[0].startswith("18 ")


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (" ", "The task is empty"),
        ("/nonsense", "There is no command /nonsense"),
        ("/undo --sideways", "does not take --sideways"),
        (schema.ImageContentBlock(data="not base64!", mime_type="image/png"), "not valid base64"),
        (schema.AudioContentBlock(data="AAAA", mime_type="audio/wav"), "no audio"),
        (schema.ResourceContentBlock(name="gone", uri="file:///no/such/file"), "Cannot attach /no/such/file"),
    ],
)
def test_bad_prompt_is_refused_with_its_cause(editor, model, session, part, message):
    with pytest.raises(RequestError, match=message):
        editor.prompt(session, part)
    assert not model.requests


def test_failure_a_limit_and_a_failed_check_never_look_like_success(editor, model, session):
    model.always(error(401, "Incorrect API key"))
    with pytest.raises(RequestError, match="Incorrect API key"):
        editor.prompt(session, "Hello")
    model.script(*(call("think", thought=str(number)) for number in range(6)))
    assert editor.prompt(session, "Think") == "max_turn_requests"
    assert "limit of 6 steps" in editor.text()
    editor.prompt(session, "/check echo broken; false")
    model.always("Done.")
    editor.prompt(session, "Mend it")
    check = next(shown for shown in editor.calls() if shown.kind == "execute")
    assert (check.status, text_in(check)) == ("failed", "```\nbroken\n```")
    assert "check" in editor.text().rpartition("Done.")[2]
    editor.prompt(session, "/check true")
    model.always(call("finish", message="It passes now."))
    editor.prompt(session, "Try again")
    assert editor.text() == "It passes now."


def test_slash_commands_and_read_only_mode(editor, model, folder, tmp_path):
    (folder / ".claude/commands").mkdir(parents=True)
    (folder / ".claude/commands/review.md").write_text("Review $ARGUMENTS with care.")
    editor.updates.clear()
    session = editor.new_session(folder)
    wait_until(lambda: editor.of_kind("available_commands_update"))
    assert {"undo", "compact", "review"} <= {each.name for each in editor.updates[-1].available_commands}

    model.script(bash("echo new > made.txt"), "Done.", bash("touch denied"), "No.", bash("touch allowed"), "Yes.")
    editor.prompt(session, "The editor's rules.", "/review the parser")
    assert re.search("Review the parser.*rules. with care", json.dumps(model.requests[0]))
    editor.prompt(session, "/diff")
    assert "```diff\n" in editor.text()
    assert "+new" in editor.text()
    editor.prompt(session, "/export md log.md")
    assert "made.txt" in (folder / "log.md").read_text()
    editor.prompt(session, "The editor's rules.", "/undo")
    assert not (folder / "made.txt").exists()

    editor.ask("set_session_mode", session_id=session, mode_id="read-only")
    editor.prompt(session, "Write")
    assert "Read-only file system" in model.results()[-1]
    editor.prompt(session, "/ask")
    assert [update.current_mode_id for update in editor.of_kind("current_mode_update")] == ["auto"]
    editor.prompt(session, "Write")
    assert [(folder / name).exists() for name in ("denied", "allowed")] == [False, True]

    (tmp_path / "shared").mkdir()
    editor.prompt(session, f"/add {tmp_path}/shared")
    model.script(bash(f"touch {tmp_path}/shared/made"), "Made.")
    editor.prompt(session, "Write there")
    assert (tmp_path / "shared/made").exists()
    editor.prompt(session, "/publish 8000")
    assert "port 8000 is open at" in editor.text()
    editor.ask("close_session", session_id=session)


def test_pickers_switch_the_mode_and_the_model_and_follow_the_commands(editor, model, session):
    def pick(name, value):
        pickers = editor.ask("set_config_option", session_id=session, config_id=name, value=value).config_options
        return {picker.id: picker.current_value for picker in pickers}

    assert pick("mode", "ask") == {"mode": "ask", "model": "openai/scripted"}
    editor.prompt(session, "/model openai/other")
    [update] = editor.of_kind("config_option_update")
    assert [choice.value for choice in update.config_options[1].options] == ["openai/other", "openai/scripted"]
    model.always("Done.")
    editor.prompt(session, "Hello")
    assert pick("model", "openai/scripted")["model"] == "openai/scripted"
    editor.prompt(session, "Hello")
    assert [request["model"] for request in model.requests] == ["other", "scripted"]
    with pytest.raises(RequestError, match="There is no mode"):
        pick("mode", "wild")


def test_conversation_is_listed_and_loaded_with_its_calls_and_variables(editor, model, session, folder):
    (folder / "a.txt").write_text("another file")
    work = [cell("x = 41"), bash("mkdir sub; cd sub"), edit("create", "a.txt", file_text="a")]
    model.script(reply("Noting.", *work), "Noted.", "Never mind.")
    editor.prompt(session, "Remember this")
    editor.prompt(session, "Forget this")
    editor.prompt(session, "/undo")
    editor.ask("close_session", session_id=session)

    [listed] = editor.ask("list_sessions", cwd=str(folder)).sessions
    assert (listed.session_id, listed.title) == (session, "Remember this")
    with pytest.raises(RequestError, match="Open that folder"):
        editor.ask("load_session", session_id=session, cwd=str(folder.parent), mcp_servers=[])
    with pytest.raises(RequestError, match="There is no conversation"):
        editor.ask("load_session", session_id="../other", cwd=str(folder), mcp_servers=[])

    editor.updates.clear()
    editor.ask("load_session", session_id=session, cwd=str(folder), mcp_servers=[])
    assert (editor.text("user_message_chunk"), editor.text()) == ("Remember this", "Noting.Noted.")
    assert [shown.title for shown in editor.calls()] == [
        "x = 41",
        "mkdir sub; cd sub",
        "Write sub/a.txt",
        "Changed sub/a.txt",
    ]
    assert diffs_in(editor.calls()[2]) == [(str(folder / "sub/a.txt"), None, "a")]
    assert not containers_of(folder)
    model.script(cell("x + 1"), "Done.")
    editor.prompt(session, "Add one")
    assert model.results()[-1] == "42"


@pytest.mark.parametrize("mode", ["read-only", "ask"])
def test_strict_mode_outlasts_the_session(editor, model, served, session, folder, mode):
    editor.ask("set_session_mode", session_id=session, mode_id="ask")
    editor.ask("set_session_mode", session_id=session, mode_id=mode)
    saved = served[2] / "conversations" / session / "editor.json"
    model.script(lambda _: saved.read_text(), bash("touch made"), "I could not.")
    editor.prompt(session, "Hello")
    assert json.loads(editor.text()) == {"version": 1, "needs_approval": True, "is_read_only": mode == "read-only"}
    closing = editor.begin("close_session", session_id=session)
    with pytest.raises(RequestError, match="is not open"):
        editor.prompt(session, "Too late")
    closing.result()
    assert editor.ask("resume_session", session_id=session, cwd=str(folder)).modes.current_mode_id == mode
    editor.choices[:] = ["reject_once"]
    editor.prompt(session, "Write")
    assert len(editor.permissions) == 1
    assert not (folder / "made").exists()


def test_editors_servers_and_folders_join_the_session(editor, model, folder, tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/fact.txt").write_text("from the other folder")
    script = str(ROOT / "tests/support/mcp_plain_server.py")
    env = [schema.EnvVariable(name="PASSWORD", value="a${b}c")]
    servers = [
        schema.McpServerStdio(name="My Server", command=COMMAND[0], args=[script, "main"], env=env),
        schema.McpServerStdio(name="broken", command="/no/such/program", args=[], env=[]),
    ]
    session = editor.new_session(folder, servers, additional_directories=[str(tmp_path / "library")])
    model.script(
        cell("[free_form(n=n) for n in range(50)]; describe()['env']['PASSWORD']"),
        bash(f"cat {tmp_path}/library/fact.txt"),
        "Done.",
    )
    editor.prompt(session, "Use them")
    assert model.results()[0] == "'a${b}c'"
    assert "from the other folder" in model.results()[1]
    assert "broken" in editor.text()
    assert editor.calls()[1].title == "free_form(n=0)"
    assert len(editor.calls()) == 22
    assert "51 calls" in text_in(editor.calls()[0])
    editor.ask("close_session", session_id=session)


def test_bad_session_is_refused_with_its_cause(editor, tmp_path):
    with pytest.raises(RequestError, match="absolute path"):
        editor.new_session("relative")
    with pytest.raises(RequestError, match="does not exist"):
        editor.new_session(tmp_path / "missing")
    with pytest.raises(RequestError, match="is not open"):
        editor.prompt("unknown", "Hello")
