import json
import re
import subprocess
import threading
import tomllib

from evaluation.speed.server import bash, call, cell, trickle
from tests.support.commands import COMMAND, codeact, wait_until
from tests.support.needs import need_backend
from tests.support.terminal import CTRL_C, CTRL_D, READY, Terminal


def last_message(model):
    return model.requests[-1]["messages"][-1]["content"].partition("\n\n<environment>")[0]


def test_turn_shows_as_it_happens(model, workspace):
    (workspace / "a.py").write_text("old = 1\n")
    (workspace / "mine.py").write_text("import codeact\n@codeact.tool\ndef twice(n: int) -> int: return 2 * n")
    seen = threading.Event()

    def pieces():
        yield "Some **bold** <b> [red] \x1b[2J"
        seen.wait(40)
        yield "\n\nThe end."

    model.script(
        bash("echo ear''ly; until [ -e go ]; do sleep 0.05; done; seq 100"),
        call("str_replace_editor", command="str_replace", path="a.py", old_str="old", new_str="new"),
        cell("for n in range(20): twice(n)"),
        trickle(pieces()),
    )
    with Terminal("Go", "--tools", "mine.py", columns=60) as terminal:
        terminal.see("early")
        terminal.send("Mind the tests", until="> Mind the tests\n\n")
        (workspace / "go").touch()
        terminal.see("Some bold <b> [red] \\x1b[2J")
        seen.set()
        terminal.see("The end.")
        terminal.see(READY)
        assert model.requests[1]["messages"][-1] == {"role": "user", "content": "Mind the tests"}
        assert all(part in terminal.text for part in ("... 89 more lines", "├ twice(n=0)", "twice x 20"))
        assert [terminal.style_of(text).fg for text in ("-old", "+new")] == ["red", "green"]
        assert terminal.style_of("bold").bold
        assert re.fullmatch(r"scri.* · no sandbox · context \d% · cost unknown · /help", terminal.text.split("\n")[-1])
        terminal.type(CTRL_D)
        assert terminal.process.wait(30) == 0


def test_input_and_interrupting_without_colour(model, workspace, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    (workspace / "notes.txt").touch()
    model.script("Pasted.", "Completed.", "Recalled.", bash("kept=yes; echo go''ing; sleep 900"), "Still here.")
    with Terminal() as terminal:
        terminal.see("context")
        terminal.send("\x1b[200~one\r/exit\x1b[201~\\\rthree\x1b\rfour", until="Pasted.")
        terminal.see(READY)
        assert last_message(model) == "one\n/exit\nthree\nfour"
        terminal.type("See @no")
        terminal.see("notes.txt")
        terminal.type("\t")
        terminal.see("@notes.txt")
        terminal.send("", until="Completed.")
        terminal.see(READY)
        terminal.type("\x1b[A")
        wait_until(lambda: terminal.text.count("See @notes.txt") == 2)
        terminal.send("", until="Recalled.")
        terminal.send("Wait", until="going")
        terminal.type(CTRL_C)
        terminal.see("Interrupted.")
        terminal.send("!echo $kept$kept", until="yesyes")
        terminal.send("And?", until="Still here.")
        assert "Interrupted before it finished" in model.results()[0]
        assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|9\d)[;m]", terminal.raw)


def test_approval(model, workspace, home, monkeypatch):
    monkeypatch.delenv("SECURITY_CONFIRMATION_MODE")
    (workspace / "a").write_text("before\n")
    create = call("str_replace_editor", command="create", path="a", file_text="after\n", old_str="x", new_str="y")
    model.script(create, bash("touch b"), bash("touch b"), bash("touch b; touch c"), "Done.")
    with Terminal("Go") as terminal:
        terminal.see("1 -before\n  1 +after\nAllow?")
        terminal.send("rkeep it", until="$ touch b\nAllow?")
        terminal.send("always", until="$ touch b; touch c\nAllow?")
        assert not (workspace / "c").exists()
        terminal.send("y", until="Done.")
    assert model.results()[0].endswith("They say: keep it")
    assert [(workspace / name).read_text() for name in "abc"] == ["before\n", "", ""]
    assert tomllib.loads((home / "config.toml").read_text()) == {"security": {"allow": ["execute_bash: touch b"]}}


def test_first_run_saves_a_model_and_never_shows_the_key(model, home, monkeypatch):
    for name in ("LLM_MODEL", "LLM_BASE_URL", "LLM_API_KEY"):
        monkeypatch.delenv(name)
    model.script("Hello.")
    with Terminal("Hi") as terminal:
        terminal.see("A number")
        terminal.send("9", until="Its URL")
        terminal.send(model.url, until="name of its model")
        terminal.send("mine", until="API key")
        terminal.send("hunter2", until="Hello.")
    assert (model.keys, b"hunter2" in terminal.raw) == (["hunter2"], False)
    assert (home / "config.toml").stat().st_mode & 0o777 == 0o600


def test_commands_in_a_pipe(model, workspace):
    model.script(bash("seq 400 | tee made"), "Made.", "Notes.", "Other.", "Fresh.", "Back.")
    lines = "/compact|/export md ~x|Make|/diff|/undo|/redo|/compact|"
    lines += "/model openai/other|Next|/cost|/tools|/export md out.md|/help|/nope"
    done = codeact(stdin=f"{lines}|/clear|New|/resume|/exit|Unsent".replace("|", "\r\n").encode())
    expected = [
        "+400",
        "Restored: made",
        "summarised",
        "400 tokens in",
        "execute_bash(",
        "/compact",
        "no command /nope",
    ]
    assert [part for part in expected if part not in done.stdout] == []
    assert "\x1b" not in done.stdout
    assert [each["model"] for each in model.requests] == ["scripted"] * 3 + ["other", "scripted"]
    assert "Notes." in json.dumps(model.requests[3])
    assert len(model.requests[4]["messages"]) == 2
    assert "Made." in (workspace / "out.md").read_text()
    first = re.search(r"--resume (\S+)", done.stdout)[1]
    assert "Back." in codeact(stdin=f"/resume {first}\nAgain".encode()).stdout
    assert "Other." in json.dumps(model.requests[-1])


def test_ask_is_read_only_and_keeps_the_usual_shell(model, workspace):
    assert "Only a sandbox can" in codeact(stdin=b"/ask").stdout
    need_backend("bubblewrap")
    model.script(bash("touch a"), "Looked.", bash("touch $name"), "Made.")
    codeact("--sandbox", "bubblewrap", stdin=b"!name=b\n/ask Look\nMake")
    assert "can change the workspace again" in model.requests[2]["messages"][-1]["content"]
    assert "Read-only file system" in model.results()[0]
    assert [path.name for path in workspace.iterdir()] == ["b"]


def test_misspelt_command_is_no_task(model):
    assert "Did you mean history?" in codeact("histroy").stderr


def test_shell_completion_installs(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    command = f"{subprocess.list2cmdline(COMMAND)} --install-completion; true"
    subprocess.run(["bash", "-c", command], check=True)
    assert (tmp_path / ".bash_completions" / "codeact.sh").exists()
    for name, value in {"_CODEACT_COMPLETE": "complete_bash", "COMP_WORDS": "codeact un", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    assert codeact().stdout.split() == ["undo"]
