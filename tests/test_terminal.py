"""What a person sees and presses in the terminal. `test_chat.py` has its input, its commands and its first run."""

import json
import os
import re
import threading
import time

import PIL.Image

from evaluation.speed.server import Raw, bash, call, error, reply, trickle
from tests.support.commands import codeact, processes_with, wait_until
from tests.support.needs import need_backend
from tests.support.terminal import CTRL_D, CTRL_O, DOWN, ESC, READY, Terminal, pasted


def held(gate, answer):
    def wait(request):
        gate.wait(60)
        return answer

    return wait


def edit(path, old, new):
    return call("str_replace_editor", command="str_replace", path=path, old_str=old, new_str=new)


def sent(model):
    return json.dumps(model.requests[-1]["messages"][1:], ensure_ascii=False)


def test_what_is_going_on_is_named_with_its_time(model, workspace):
    (workspace / "old.txt").touch()
    asked, thought = threading.Event(), threading.Event()

    def thinking():
        delta = {"role": "assistant", "reasoning_content": "Let me see."}
        yield f"data: {json.dumps({'id': 'a', 'choices': [{'index': 0, 'delta': delta}]})}\n\n"
        thought.wait(60)
        yield from reply(call("delegate", task="Tidy up")).body

    model.script(
        held(asked, error(429, "Slow down.", {"Retry-After": "2"})),
        Raw(thinking()),
        bash("until [ -e go ]; do sleep 0.05; done; rm old.txt"),
        "Tidied.",
        "Done.",
    )
    with Terminal("Go", "--check", "until [ -e ok ]; do sleep 0.05; done", "--set", "core.bell_after=0.5") as terminal:
        terminal.see_match(r"Waiting for the model \([1-9]\d* s · Esc stops\)")
        asked.set()
        terminal.see_match(r"The request failed; trying again in [12] s")
        terminal.see("Thinking (")
        thought.set()
        terminal.see_match(r"Sub-agent: Tidy up \(\d+ s\)\n +\$ until \[ -e go")
        (workspace / "go").touch()
        terminal.see_match(r"Running the check: until .* \(\d+ s · Esc stops\)")
        assert b"\a" not in terminal.raw
        (workspace / "ok").touch()
        terminal.see_match(r"Changed: go, ok · Deleted: old.txt · \d+ s · cost unknown")
        wait_until(lambda: b"\a" in terminal.raw)
        terminal.see(READY)
        assert "Esc stops" not in terminal.text


def test_build_shows_its_step_and_time_before_any_message(model, workspace):
    need_backend("docker")
    base = os.environ.get("SANDBOX_BASE_CONTAINER_IMAGE", "python:3.12-slim")
    (workspace / "Dockerfile").write_text(f"FROM {base}\nRUN echo step $((3 + 4)); sleep 60; false\n")
    with Terminal("--sandbox", "docker", "--image", "Dockerfile", columns=200) as terminal:
        terminal.see_match(r"Building the project's image from .* \(\d+ s\)\n  step 7\n>")
        terminal.send("Go", until="Esc stops")
        terminal.type(ESC)
        terminal.see("Interrupted.")
    assert model.requests == []


def test_each_attempt_shows_its_step(model, workspace):
    model.always(bash("sleep 900"))
    with Terminal("Go", "--check", "true", "--attempts", "2") as terminal:
        terminal.see_match(r"Attempt 1: \$ sleep 900 \(\d+ s\)")
        terminal.see("Waiting for the attempts (")
        terminal.type(ESC)
        terminal.see("Interrupted.")
        terminal.see(READY)
        assert "sleep 900 (" not in terminal.text


def test_lines_in_mid_turn_run_now_or_show_as_queued_and_esc_drops_the_queue(model, workspace, tmp_path):
    (tmp_path / "outside").touch()
    wait = "until [ -e go ]; do sleep 0.05; done"
    model.script(bash(f"echo new > a; {wait}; rm go"), "First.", "Second.", "Third.", bash(f"echo b > b; {wait}"))
    with Terminal("Go") as terminal:
        wait_until((workspace / "a").exists)
        terminal.send("/diff", until="1 +new")
        terminal.send("/cost", until="100 tokens in")
        terminal.send("!echo side$((1 + 1))", until="side2")
        terminal.send("/modle gpt-5", until="Did you mean /model?")
        terminal.send("/check true", until="Queued: /check true")
        terminal.send(f"See @{tmp_path}/outside", until="Queued: See")
        terminal.send("Then this", until="Queued: Then this")
        (workspace / "go").touch()
        terminal.see("A turn is finished only once this passes")
        terminal.see_match(r"(?s)Second\..*Third\.")
        terminal.see(READY)

        terminal.send("Again", until="$ echo b > b")
        wait_until((workspace / "b").exists)
        terminal.send("/clear", until="Queued: /clear")
        terminal.send("Mind the docs", until="> Mind the docs\n\n")
        terminal.type("one\x1b\rtwo")  # Alt-Enter begins with the byte of Esc.
        terminal.see("> one\n  two")
        assert "Interrupted" not in terminal.text
        terminal.type(ESC)
        terminal.see("Not run: /clear")
        terminal.see("> Mind the docs\n  one\n  two")
        assert "To go on" not in terminal.text
        assert b"\a" not in terminal.raw
    assert len(model.requests) == 5


def test_calls_are_in_a_persons_words_with_numbered_diffs_and_folds_that_open(model, workspace):
    (workspace / "AGENTS.md").write_text("Be brief.")
    (workspace / "a.txt").write_text("".join(f"line {number}\n" for number in range(1, 31)))
    model.script(
        bash("read -p 'Sure? ' x; until [ -e go ]; do sleep 0.05; done; false"),
        bash("yes", is_input=True, timeout=0.3),
        bash("ls"),
        lambda _: (workspace / "go").touch() or bash("", timeout=200),
        bash("seq 1000 1100"),
        call("str_replace_editor", command="view", path="a.txt", view_range=[20, 25]),
        edit("a.txt", "line 15", "fifteen"),
        "Done.",
    )
    with Terminal("Go", columns=60, rows=300) as terminal:
        terminal.see("Changed: a.txt")
        shown = terminal.text
        words = ["Read AGENTS.md", "It is waiting for input.", "Typed: yes\n", "It is still running.", "\nWaiting\n"]
        words += ["Exit code 1", "Read a.txt lines 20 to 25", "... 89 more lines (Ctrl-O)"]
        words += [
            "Edit a.txt\n  12  line 12\n  13  line 13\n  14  line 14\n  15 -line 15\n  15 +fifteen\n  16  line 16"
        ]
        assert [each for each in words if each not in shown] == []
        assert not re.search(r"timeout|is_input|Send an empty|Microagent|str_replace|exit code -1|line 22|1050", shown)
        assert [terminal.style_of(text).fg for text in ("-line 15", "+fifteen")] == ["red", "green"]
        assert not re.search(rb"\x1b\[(\d+;)*(4[0-8]|10\d|37|9\d|38)[;m]", terminal.raw), "It must suit any theme."
        terminal.type(CTRL_O)
        terminal.see("line 22")
        terminal.type(CTRL_O)
        terminal.see("In full: $ seq 1000 1100")
        terminal.see("1050")


def test_pastes_are_folded_and_dragged_files_are_attached(model, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("LLM_SUPPORTS_VISION", "true")
    image = tmp_path / "Snímek it's 9.41\u202fPM.png"
    PIL.Image.new("RGB", (8, 8)).save(image)
    (tmp_path / "private.txt").write_text("Not for the model.")
    (workspace / "deep/er").mkdir(parents=True)
    (workspace / "deep/er/my notes.txt").write_text("Buy milk.")
    log = "\r".join([f"cannot open {tmp_path}/private.txt now", *(f"log line {number}" for number in range(199))])
    model.script("One.", "Two.", "Three.")
    with Terminal() as terminal:
        terminal.see(READY)
        terminal.type(f"{pasted(log)}\x7fWhy? {pasted(log)}")
        terminal.see("> Why? [Paste 2: 200 lines]")
        terminal.send("", until="One.")
        assert "log line 100" not in terminal.text
        assert model.requests[0]["messages"][1]["content"].startswith("Why? " + log.replace("\r", "\n"))
        assert "Not for the model" not in sent(model)

        terminal.type("See " + pasted(re.sub("([ '])", r"\\\1", str(image)) + " "))
        terminal.see("Attaches Snímek")
        terminal.send("", until="Two.")
        assert "data:image/png;base64" in sent(model)

        terminal.type(pasted(f"Read @{tmp_path}/private.txt please"))
        terminal.see("Attaches private.txt")
        terminal.type("\x15And @notes")
        terminal.see("deep/er/my notes.txt")
        terminal.type("\t")
        terminal.see("Attaches my notes.txt")
        terminal.send("", until="Three.")
        assert "Buy milk." in sent(model)


def test_which_paths_in_a_message_are_attached(model, workspace, tmp_path):
    names = ["a b.txt", "it's.txt", "plain.csv", "end.py", "url ü.txt", ".hidden/key", ".hidden/named", "target"]
    names.append("logged")
    (tmp_path / ".hidden").mkdir()
    for name in names:
        (tmp_path / name).write_text(f"<{name}>")
    (workspace / "link.txt").symlink_to(tmp_path / "target")
    (workspace / "up").symlink_to(tmp_path)
    lines = [
        f"'{tmp_path}/a b.txt' is first",
        f"Then '{tmp_path}/it'\\''s.txt' and {tmp_path}/plain.csv, too",
        "What of (@../end.py:12)? Isn't it me@example.org's?",
        (tmp_path / "url ü.txt").as_uri(),
        f"Leave {tmp_path}/.hidden/key alone, and read @{tmp_path}/.hidden/named",
        "Read @link.txt and @up/target and @missing.png and @..",
        pasted(f"Cannot open {tmp_path}/logged @~a\0b now!") + "\x7f" + pasted(f"{tmp_path}/.hidden/key"),
    ]
    model.always("Seen.")
    with Terminal(columns=300) as terminal:
        for number, line in enumerate(lines, 1):
            terminal.see(READY)
            terminal.type(f"{line}\r")
            terminal.see_match(rf"(?s)(No file changed.*){{{number}}}")
        assert [name for name in names if f"<{name}>" not in sent(model)] == [".hidden/key", "target", "logged"]
        assert terminal.text.count("is a link out of the workspace") == 2
        remarks = ["key is not attached. Write @", "There is no file missing.png", "/add gives the agent a folder"]
        assert [each for each in remarks if each not in terminal.text] == []

    done = codeact(stdin="\n".join(lines[:5]).encode())
    assert [name for name in names if f"<{name}>" in sent(model)] == ["end.py"]
    assert "named is not attached. Give it with --attach" in done.stdout


def test_approval_takes_one_key_and_shows_each_call_once(model, workspace):
    need_backend("bubblewrap")
    (workspace / "a.txt").write_text("one\ntwo\nthree\n")
    typing = threading.Event()
    model.script(
        bash("ls | head"),
        edit("a.txt", "two", "deux"),
        bash("touch $PWD/b\u202e"),
        bash("touch c"),
        held(typing, bash("touch d")),
        bash("touch e"),
    )
    with Terminal("Go", "--sandbox", "bubblewrap", "--set", "security.confirmation_mode=true") as terminal:
        terminal.see("Allow?")
        assert "a.txt" in model.results()[0]
        assert "  1  one\n  2 -two\n  2 +deux\n  3  three\nAllow?" in terminal.text
        terminal.type("y")
        terminal.see("$ touch $PWD/b\\u202e\nAllow?  [y] yes  [n] no")
        terminal.type("a\r")
        terminal.see("No rule can cover this command.")
        terminal.type("n")
        terminal.see("$ touch c\nAllow?")
        terminal.type("actually")
        terminal.see("> actually")
        terminal.type("\x15r")
        terminal.see("why not")
        terminal.send("a bad idea", until="Waiting for the model")

        terminal.type("Please ")
        terminal.see("> Please")
        typing.set()
        terminal.see("First send your message, or press Tab.")
        terminal.type("always say yes")
        terminal.see("> Please always say yes")
        assert not (workspace / "d").exists()
        terminal.type("\ty")
        terminal.see("$ touch e\nAllow?")
        terminal.see("> Please always say yes")
        terminal.type(ESC)
        terminal.see("Interrupted.")
        assert [terminal.text.count(each) for each in ("+deux", "$ touch c", "Denied.")] == [1, 1, 2]
    assert sorted(path.name for path in workspace.iterdir()) == ["a.txt", "d"]
    assert model.results()[2:4] == ["Not run: the user denied it.", "Not run: the user denied it. They say: a bad idea"]


def test_question_names_a_call_that_runs_beside_others_and_waits_for_an_open_question(model, workspace, monkeypatch):
    monkeypatch.delenv("SECURITY_CONFIRMATION_MODE")
    picking = threading.Event()
    model.script(call("delegate", task="Make it"), held(picking, bash("touch made")), "Made.", "Done.")
    with Terminal("Go") as terminal:
        terminal.see("Sub-agent: Make it")
        terminal.send("/model sonnet", until="Models that match")
        picking.set()
        terminal.see("├ $ touch made")
        terminal.type("y")
        terminal.see("Search: y")
        terminal.type(ESC)
        terminal.see("Allow this? $ touch made")
        assert not (workspace / "made").exists()
        terminal.send("yes", until="Done.")
    assert (workspace / "made").exists()


def test_coming_back_to_this_folders_conversations_and_turns(model, workspace, tmp_path):
    (tmp_path / "other").mkdir()
    model.script("Far.", bash("echo 1 > a"), "One.", bash("echo 2 > a"), "Two.", "Later.", "Forked.")
    codeact("run", "Elsewhere", cwd=tmp_path / "other")
    codeact(stdin=b"Write one\nWrite two\n!true\n/clear\nLatest\n!true\n")
    history = codeact("history").stdout
    assert re.findall(r"(\w+) +\d+ steps? no price  (.*)", history) == [
        ("finished", "work space: Latest"),
        ("finished", "work space: Write one"),
        ("finished", "other: Elsewhere"),
    ]
    with Terminal("-c") as terminal:
        terminal.see("> Latest\n\nLater.")
        terminal.send("/resume", until="Conversations in work space")
        assert "Elsewhere" not in terminal.text
        terminal.type("nothing")
        terminal.see("Nothing matches")
        terminal.type("\x15write")
        terminal.see("1 of 1")
        terminal.send("", until="> Write two\n\nTwo.")

        terminal.see(READY)
        terminal.type(ESC + ESC)
        terminal.see("→ 2. Write two")
        terminal.send("", until="Back to before turn 2")
        terminal.type("f")
        terminal.see("This is now the fork")
        terminal.see_match(r"> Write two\n+\S+ · no sandbox")
        terminal.send(" again", until="Forked.")
        assert "Two." not in sent(model)
        assert (workspace / "a").read_text() == "2\n"

        terminal.send("/rewind", until="→ 2. Write two again")
        terminal.send(DOWN, until="Back to before turn 1")
        terminal.type("u")
        terminal.see("It would refuse")  # The other conversation has changed the file since.
        assert (workspace / "a").exists()


def test_rewind_undoes_the_turns_and_gives_the_message_back(model, workspace):
    summarising = threading.Event()
    model.script(bash("echo 1 | tee a; seq 900"), "One.", bash("echo 2 > a"), "Two.", held(summarising, "Summary."))
    with Terminal("Write one") as terminal:
        terminal.see("One.")
        terminal.see(READY)
        terminal.send("Write two", until="Two.")
        terminal.send("/rewind", until="→ 2. Write two")
        terminal.send("", until="Back to before turn 2")
        terminal.type("u")
        terminal.see("Undo?")
        terminal.send("Later", until="Queued: Later")
        terminal.type(ESC)
        terminal.see_match(r"Nothing was changed.\n> Later\n")
        terminal.send("\x15/rewind", until="→ 2. Write two")
        terminal.send("", until="Back to before turn 2")
        terminal.type("u")
        terminal.see("Undo?")
        terminal.type("y")
        terminal.see_match(r"> Write two\n+\S+ · no sandbox")
        assert (workspace / "a").read_text() == "1\n"

        terminal.send("\x15/compact", until="Summarising older steps (")
        terminal.type(ESC)
        terminal.see("Stopped.")
        summarising.set()
        terminal.send("/model sonnet", until="Models that match sonnet")
        terminal.type("anthropic/claude-sonnet-4-5")
        terminal.see("→ anthropic/claude-sonnet-4-5")
        terminal.send("", until="The model is anthropic/claude-sonnet-4-5")


def test_leaving_asks_before_it_stops_a_job(model, workspace):
    marker = f"sleep 9{time.time_ns()}"
    model.script(bash(f"{marker} &"), bash("read x"), "Started.")
    with Terminal("Go") as terminal:
        terminal.see("Started.")
        terminal.send("!echo be$((1))side", until="be1side")  # The model has left a command running in the shell.
        terminal.type(CTRL_D)
        terminal.see(f"Still running in the sandbox:\n  {marker}\nLeave, and stop it?")
        terminal.type("n")
        terminal.see(READY)
        assert processes_with(marker.split()[1])
        terminal.send("/exit", until="Leave, and stop it?")
        terminal.type("y")
        assert terminal.process.wait(30) == 0
    wait_until(lambda: not processes_with(marker.split()[1]))


def test_slips_in_a_command_are_named_and_other_slashes_are_messages(model):
    model.always("Seen.")
    lines = ["/modle gpt-5", "/quit", "/Help", "/model sonnet", " /models gives 404", "/api is down", "/tmp is full"]
    done = codeact(stdin="\n".join([*lines, "/publish web", "/publish 70000", "/add nowhere", "/rewind"]).encode())
    advice = ["Did you mean /model?", "Did you mean /exit?", "Did you mean /help?", "anthropic/claude-sonnet"]
    advice += ["Write /publish PORT", "70000 is not a port", "There is no sandbox", "use /undo --to N"]
    assert [each for each in advice if each not in done.stdout] == []
    said = [each["content"].split("\n")[0] for each in model.requests[-1]["messages"] if each["role"] == "user"]
    assert said == ["/models gives 404", "/api is down", "/tmp is full"]


def test_reply_fits_a_narrow_screen_and_loses_nothing(model):
    table = "| name | path |\n|---|---|\n| first | " + "abcdefghij" * 9 + "END |"
    link = "<http://localhost/%1B%5D0;title%07>\n\n"
    model.script(
        trickle(
            [
                link,
                f"{table}\n\n",
                "```python\nif ready:\n\n\n    go('" + "x" * 70 + "')\n```\n\n",
                "See __init__.py and a*b*c, *now*.",
            ]
        )
    )
    with Terminal("Go", columns=60) as terminal:
        terminal.see("No file changed")
        assert "See __init__.py and a*b*c, now." in terminal.text
        assert b"\x1b]0;" not in terminal.raw
        assert "abcdefghij" * 9 + "END" in re.sub(r"\s", "", terminal.text)
        assert "\nif ready:\n\n\n" in terminal.text
        assert "x" * 70 in re.sub(r"\s", "", terminal.text)
