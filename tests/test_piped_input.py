"""`-` after a task, `-c` and `--version`."""

import importlib.metadata
import json
import subprocess

from tests.support.commands import COMMAND, codeact, events_of

DIFF = b"--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n!touch ran\n"


def test_dash_attaches_stdin_and_continue_goes_on(model, workspace, tmp_path):
    model.always("Fine.")
    done = codeact("run", "Review this", "-", stdin=DIFF)
    assert (done.stdout, "not read" in done.stderr) == ("Fine.\n", False)
    assert DIFF.decode() in model.requests[0]["messages"][1]["content"]

    assert codeact("-c", "And this", "-", stdin=DIFF.replace(b"new", b"newer")).returncode == 0
    assert [each in json.dumps(model.requests[1]) for each in ("Review this", "+newer")] == [True, True]
    assert (len(model.requests), list(workspace.iterdir())) == (2, [])

    done = codeact("run", "--continue", "More", cwd=tmp_path)
    assert f"The last one was in {workspace}" in done.stderr


def test_unread_input_gets_a_warning_and_stays_unread(model):
    model.always("Fine.")
    script = 'printf "left over" | { "$@" run --json Go; cat; }'
    done = subprocess.run(["bash", "-c", script, "bash", *COMMAND], capture_output=True, text=True, check=True)
    events = events_of(done.stdout.removesuffix("left over"))
    assert done.stdout.endswith("left over")
    assert [each["type"] for each in events if "not read" in each.get("text", "")] == ["notice"]
    assert events[-1]["status"] == "finished"


def test_bad_use_of_the_dash_is_named(model):
    cases = {
        ("Review", "-"): "Nothing came on stdin",
        ("-", "-"): "not both",
        ("Review", "this"): "Put the whole task in quotes",
        ("-c", "--resume", "abc"): "both --continue and --resume",
    }
    for arguments, advice in cases.items():
        done = codeact("run", *arguments)
        assert (done.returncode, advice in done.stderr) == (2, True), done.stderr
    assert model.requests == []


def test_version():
    assert codeact("--version").stdout == f"codeact {importlib.metadata.version('codeact')}\n"
