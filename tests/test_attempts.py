"""Attempts work in copies, and only the whole of the first that passes reaches the user's folder."""

import json
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeact import Agent, ConfigError
from codeact.store.copies.attempts import AttemptCopies
from codeact.testing import ScriptedModel
from evaluation.speed.server import bash
from tests.support.commands import COMMAND, codeact, wait_until
from tests.support.scripts import GIT, of_type, one_step_each, py, sh, shell, told

pytestmark = pytest.mark.usefixtures("unisolated")

ONCE = {"agent.check_retries": 0}
IN_TURN = ONCE | {"agent.max_concurrent_attempts": 1}


def state_of(folder):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    paths = [Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files)]
    return {str(path.relative_to(folder)): (path.lstat().st_mode, content(path)) for path in paths}


def ends_of(agent):
    return [each.state for each in of_type(agent, "attempt") if each.state != "started"]


def test_winner_is_one_turn_with_its_steps_and_variables_and_undo_takes_it_back(workspace, home):
    shell(
        f"git init -q . && echo old | tee a b && echo dist > .gitignore && git add . && {GIT} commit -qm first",
        workspace,
    )
    loser = [sh("echo wrong > a; touch litter"), py("rows.append('lost')")]
    winner = [sh(f"echo right > a; rm b; {GIT} commit -qam won; mkdir dist; touch dist/out"), py("rows.append('won')")]
    model = one_step_each(loser, winner, later=[py("print(rows)"), "Next one."])
    with Agent(model=model, settings=IN_TURN) as agent:
        agent.sandbox.python("rows = ['before']")
        result = agent.run("Try it", check="grep right a", attempts=3)
        assert (result.status, result.answer, result.files) == ("finished", "Done.", ["a", "b", "dist/out"])
        assert (ends_of(agent), result.steps) == (["failed", "passed"], 4)
        assert shell("ls; git log --format=%s; git status -s; git fsck", workspace).split() == [
            "a",
            "dist",
            "won",
            "first",
        ]
        assert not list(home.glob("attempts/*"))
        agent.run("Next")
        assert model.requests[-1]["messages"][-1]["content"] == "['before', 'won']"
        assert "echo right" in str(model.requests[-1]["messages"])
        assert "litter" not in str(model.requests[-1]["messages"])
        agent.undo(to=1, git=True)
        assert shell("cat a b; git log --format=%s", workspace).split() == ["old", "old", "first"]
        assert agent.sandbox.python("rows").output == "['before']\n"


def test_winners_files_keep_their_order_in_time_and_are_newer_than_the_users(workspace):
    def check(agent, answer):
        (workspace / "users").touch()
        return True

    with Agent(model=one_step_each(sh("touch z; sleep 0.05; touch a; sleep 0.05; touch m")), settings=IN_TURN) as agent:
        agent.run("Try it", check=check, attempts=2)
    assert shell("ls -tr", workspace).split() == ["users", "z", "a", "m"]


def test_first_to_pass_stops_the_rest(workspace):
    both_began = threading.Barrier(2, timeout=60)
    steps = [lambda _, step=step: (both_began.wait(), sh(step))[1] for step in ("sleep 200", "touch ok")]
    with Agent(model=one_step_each(*steps)) as agent:
        assert agent.run("Try it", check="test -e ok", attempts=2).files == ["ok"]
        assert ends_of(agent) == ["passed", "stopped"]


def test_when_none_passes_the_folder_is_untouched_and_the_attempts_can_be_read(model, workspace, home):
    model.script(bash("echo one > a"), "Done.", bash("echo two > a"), "Done.")
    settings = [f"--set={key}={value}" for key, value in IN_TURN.items()]
    done = codeact("run", "Try it", "--check", "false", "--attempts", 2, *settings)
    assert (done.returncode, list(workspace.iterdir())) == (4, [])
    assert "No attempt of 2 passed the check" in done.stderr
    assert "+two" in codeact("diff", "last.2").stdout
    assert "echo one > a" in codeact("export", "last.1", "--format", "md").stdout
    assert sorted(path.read_text() for path in home.glob("attempts/*/*/*/a")) == ["one\n", "two\n"]
    with Agent(model=one_step_each(), resume="last", max_cost=0) as agent:
        assert "No attempt passed within --max-cost" in agent.run().error, "A resume must keep the attempts."
    Agent(fork="last.2").close()
    assert "Left, since it is in use" in codeact("clean", "--attempts").stdout
    shutil.rmtree(home / "conversations")
    assert "Removed: attempts" in codeact("clean", "--attempts").stdout
    assert list(home.glob("attempts/*")) == list(home.glob("checkpoints/*")) == []


@pytest.mark.parametrize(("users_file", "status"), [("a", "failed"), ("dir/new", "failed"), ("other", "finished")])
def test_users_edit_meanwhile_is_never_lost(workspace, users_file, status):
    shell("mkdir dir; echo old | tee a dir/b other", workspace)

    def step(_):
        (workspace / users_file).write_text("the user's")
        return sh("echo new > a; rm -r dir; touch made")

    model = one_step_each(step, later=["Fine."])
    with Agent(model=model, settings=IN_TURN) as agent:
        result = agent.run("Try it", check="true", attempts=2)
        assert (result.status, (workspace / "made").exists()) == (status, status == "finished")
        if status == "failed":
            assert f"but {users_file.split('/')[0]} changed in the workspace meanwhile" in result.error
            agent.run("Next")
            assert "none of that work is here" in told(model)
        agent.undo(to=1)
    assert (workspace / users_file).read_text() == "the user's"
    assert (workspace / "dir" / "b").exists()


def test_later_model_waits_for_the_earlier_and_one_budget_covers_all(model):
    model.always("Done.")
    prices = {"llm.input_cost_per_token": 0.01, "llm.output_cost_per_token": 0}
    with Agent(settings=ONCE | prices, max_cost=2.5) as agent:
        result = agent.run(
            "Try it", check="false", attempts=["openai/cheap", "openai/cheap", "openai/dear", "openai/last"]
        )
    assert [each["model"] for each in model.requests] == ["cheap", "cheap", "dear"]
    assert (result.status, result.cost) == ("limit", 3)
    with Agent() as agent, pytest.raises(ConfigError, match="strnog"):
        agent.run("Try it", check="false", attempts="openai/cheap,strnog")
    assert len(model.requests) == 3


def test_function_sees_the_attempts_agent_and_the_answer_names_the_users_folder(workspace):
    calls = []

    def note(text: str) -> None:
        calls.append(text)

    def check(agent, answer):
        return agent.workspace != workspace and answer.read_text() == agent.sandbox.bash("cat out").output == "2"

    code = "import pathlib as p; note('{0}'); out = p.Path.cwd() / 'out'; out.write_text(str(start + {0})); finish(out)"
    steps = [py(code.format(number)) for number in (0, 1)]
    with Agent(model=one_step_each(*steps), tools=[note], settings=IN_TURN, output_type=Path) as agent:
        result = agent.run("Try it", check=check, attempts=2, variables={"start": 1})
        assert any("their effects are not isolated" in each.text for each in of_type(agent, "notice"))
    assert (result.answer, calls) == (workspace / "out", ["0", "1"])


def test_check_is_unusable_only_if_no_attempt_makes_its_program(workspace):
    make = sh('echo true > solve; chmod +x solve; ln -s "$PWD/solve" link')
    with Agent(model=one_step_each("No.", "No.", "No.", make), settings=IN_TURN) as agent:
        with pytest.raises(ConfigError, match="The check cannot be run"):
            agent.run("Try it", check="./solve", attempts=2)
        assert agent.run("Try it", check="./solve", attempts=2).files == ["link", "solve"]
    assert (workspace / "link").read_text() == "true\n"


def test_interrupt_just_after_an_attempt_has_passed_gives_a_true_result(workspace):
    def interrupt(event):
        if event.type == "attempt" and event.state == "passed":
            agent.interrupt()

    with Agent(model=one_step_each(sh("touch ok")), settings=IN_TURN, on_event=interrupt) as agent:
        result = agent.run("Try it", check="true", attempts=2)
    assert (result.status, (workspace / "ok").exists()) in [("interrupted", False), ("finished", True)]


def test_landing_that_was_cut_short_spares_what_the_user_has_changed_since(workspace):
    shell("mkdir old; touch old/a b", workspace)
    copies = AttemptCopies("cut", workspace, None)
    copies.begin([], 1, threading.Event())
    shell("rm -r old b", copies.make(1, threading.Event())[0][1])
    (copies.folder / "landing.json").write_text(json.dumps(copies.compare(1)[0].changes))
    shell("mkdir stage-0; touch staged", copies.folder)
    Agent(model=ScriptedModel()).close()
    assert (workspace / "b").exists(), "A landing whose owner is alive must be left to it."
    copies.close(keeps_copies=True)
    (workspace / "old" / "a").write_text("the user's")
    with Agent(model=ScriptedModel("Done.")) as agent:
        agent.run("Go")
        assert any("apart from old, which changed since" in each.text for each in of_type(agent, "notice"))
    assert shell("ls; cat old/a", workspace) == "old\nthe user's"


def test_message_reaches_every_attempt_and_interrupt_leaves_the_folder(workspace):
    def second(_):
        agent.interrupt()
        return sh("touch ok; sleep 200")

    model = one_step_each(lambda _: agent.steer("Use tabs") or sh("touch wrong"), second)
    with Agent(model=model, settings=IN_TURN) as agent:
        assert agent.run("Try it", check="test -e ok", attempts=3).status == "interrupted"
        assert ends_of(agent) == ["failed", "stopped"]
    assert ["Use tabs" in told(model, number) for number in range(3)] == [False, True, True]
    assert list(workspace.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"attempts": 2}, "need a check"),
        ({"check": lambda answer: True}, "must take two arguments"),
        *(
            ({"attempts": each, "check": "true"}, "a number from 1 to 100")
            for each in (0, 101, 2.5, "2.5", True, [], [3])
        ),
    ],
)
def test_bad_request_is_refused(arguments, reason):
    with Agent(model=ScriptedModel()) as agent, pytest.raises(ConfigError, match=reason):
        agent.run("Try it", **arguments)


@pytest.mark.parametrize("kills_helper", [False, True])
def test_kill_while_the_winner_lands_leaves_the_whole_of_it(model, workspace, home, kills_helper):
    names = [str(number) for number in range(3000)]
    for name in names:
        (workspace / name).write_text("old")
    model.script(bash("for name in *; do printf new > $name; done"), "Done.")
    flags = ["--check=true", "--attempts=2", "--set=agent.max_concurrent_attempts=1", "--set=core.checkpoints=false"]
    process = psutil.Popen([*COMMAND, "run", "Try it", *flags], stderr=subprocess.DEVNULL, start_new_session=True)
    wait_until(lambda: list(home.glob("attempts/*/staged")) or process.poll() is not None)
    if process.poll() is None:
        helpers = process.children() if kills_helper else []
        os.killpg(process.pid, signal.SIGKILL)
        for helper in helpers:
            subprocess.run(["kill", "-9", str(helper.pid)], check=False, capture_output=True)
    process.wait()
    if not kills_helper:
        wait_until(lambda: not list(home.glob("attempts/*/landing.json")))
    with Agent(resume="last") as agent:
        assert (agent.run().answer, len(of_type(agent, "reply")), len(model.requests)) == ("Done.", 2, 2)
    assert {path.name: path.read_text() for path in workspace.iterdir()} == dict.fromkeys(names, "new")


EDITS = st.lists(
    st.tuples(
        st.sampled_from(["file", "other", "folder", "link", "delete", "mode"]),
        st.sampled_from(["a", "b", "a/a", "a/b", "a/a/a"]),
    ),
    max_size=5,
)


def edit(folder, edits):
    for kind, name in edits:
        path = folder / name
        if path.parent.resolve() != path.parent or not path.parent.is_dir():
            continue
        if kind == "mode":
            if path.exists() and not path.is_symlink():
                path.chmod(0o750)
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if kind in ("file", "other"):
            path.write_text(kind[:4])
            os.utime(path, (1, 1))
        elif kind == "folder":
            path.mkdir()
        elif kind == "link":
            path.symlink_to("b")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("landing")


@settings(max_examples=60)
@given(start=EDITS, winners=EDITS, users=st.just([]) | EDITS)
def test_landing_has_each_change_of_both_sides_or_reports_a_conflict(folders, start, winners, users):
    folder = folders()
    edit(folder, [("folder", "a"), ("file", "a/b"), *start])
    before = state_of(folder)
    copies = AttemptCopies(folder.name, folder, None)
    copies.begin([], 1, threading.Event())
    [(_, copy)] = copies.make(1, threading.Event())
    edit(copy, winners)
    edit(folder, users)
    won, own = state_of(copy), state_of(folder)
    [comparison] = copies.compare(1)
    if comparison.conflicts:
        assert before not in (won, own)
    else:
        copies.bring_back([comparison])
        after = state_of(folder)
        for side in (won, own):
            for name in side.keys() | before.keys():
                assert side.get(name) in (before.get(name), after.get(name))
        assert all(after[name] in (won.get(name), own.get(name)) for name in after)
    copies.close(keeps_copies=False)
