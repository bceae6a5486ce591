"""A turn with a check is finished only once that has passed."""

import time

import numpy
import pytest

from codeact import Agent, ConfigError
from codeact.testing import ScriptedModel, call
from evaluation.speed.server import bash
from tests.support.commands import codeact, events_of, processes_with, wait_until
from tests.support.scripts import of_type, sh, told

pytestmark = pytest.mark.usefixtures("unisolated")


def test_failure_goes_back_until_the_check_passes_in_a_fresh_shell(workspace, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    (workspace / ".codeact").mkdir()
    (workspace / ".codeact" / "setup.sh").write_text("export WANTED=right\n")
    check = 'seq 100000; echo $TOKEN; test -z "$MINE" && grep $WANTED answer | cat'
    model = ScriptedModel(
        sh("echo wrong > answer; mkdir sub; cd sub; export MINE=1; grep() { true; }"),
        call("finish", message="First."),
        sh("echo right > ../answer"),
        "Second.",
    )
    with Agent(model=model, settings={"sandbox.secrets": ["TOKEN"]}) as agent:
        result = agent.run("Write it", check=check)
        checks = of_type(agent, "check")
    assert (result.status, result.answer, result.files) == ("finished", "Second.", ["answer"])
    assert [(each.number, each.passed, each.exit_code) for each in checks] == [(1, False, 1), (2, True, 0)]
    assert check in told(model, 0)
    feedback = model.requests[2]["messages"][-1]["content"]
    assert "99999\n100000\n<secret TOKEN>" in feedback
    assert len(feedback) < 4500


def test_command_fails_with_status_4_keeps_the_work_and_resumes_with_its_check(model, workspace):
    model.script(bash("echo 1 > test_it.py"), "Done.", "Done again.")
    done = codeact("run", "Go", "--check", "echo missing; test -e ok", "--set", "agent.check_retries=1")
    assert (done.returncode, done.stdout) == (4, "")
    assert "The check failed 2 times. It last said: missing" in done.stderr
    assert "Changed: test_it.py" in done.stderr
    model.script("Not yet.", bash("touch ok"), "Now.")
    events = events_of(codeact("run", "--resume", "last", "--json").stdout)
    assert [each["passed"] for each in events if each["type"] == "check"] == [False, True]
    assert (events[-1]["status"], (workspace / "test_it.py").exists()) == ("finished", True)


def test_check_that_hangs_is_stopped_with_its_jobs():
    marker = f"sleep 987.{time.time_ns()}"
    settings = {"agent.check_timeout": 0.3, "agent.check_retries": 0}
    with Agent(model=ScriptedModel("Done.", "Done."), settings=settings) as agent:
        result = agent.run("Go", check=f"{marker} & read line; {marker}")
        assert (result.status, result.answer, of_type(agent, "check")[0].timed_out) == ("failed", None, True)
        assert "stopped after 0.3 s" in result.error
        assert agent.run("Go", check=lambda *_: time.sleep(3) or True).status == "failed"
        wait_until(lambda: not processes_with(marker.split()[1]))


@pytest.mark.parametrize("check", ["no-such-program -q", "./missing.sh && true", "./plain.sh", "nothing | tail"])
def test_check_that_cannot_run_is_the_users_error(workspace, check):
    (workspace / "plain.sh").write_text("true\n")
    model = ScriptedModel(sh("touch work"), "Done.")
    with Agent(model=model) as agent:
        with pytest.raises(ConfigError, match="The check cannot be run in the sandbox"):
            agent.run("Go", check=check)
        result = agent.events()[-1]
    assert (result.status, result.error_kind, result.files) == ("error", "settings", ["work"])
    assert len(model.requests) == 2


def test_command_that_is_not_valid_costs_no_request(model):
    done = codeact("run", "Go", "--check", "echo 'open", "--json")
    results = [each for each in events_of(done.stdout) if each["type"] == "result"]
    assert (done.returncode, len(results), model.requests) == (2, 1, [])
    assert "not a valid shell command" in results[0]["error"]


def test_program_that_the_model_must_make_or_has_broken_is_its_own_matter():
    make = sh("echo 'exit 0' > check.sh; chmod +x check.sh")
    model = ScriptedModel(sh("echo typo > check.sh"), "1", sh("chmod +x check.sh"), "2", make, "3")
    with Agent(model=model) as agent:
        assert agent.run("Go", check="./check.sh").answer == "3"
        assert [each.exit_code for each in of_type(agent, "check")] == [126, 127, 0]
    assert "./check.sh cannot be run in the sandbox yet" in told(model, 0)
    for check in ("./check.sh", "cd . && ./check.sh"):
        with Agent(model=ScriptedModel(sh("rm check.sh"), "1", make, "2")) as agent:
            assert agent.run("Go", check=check).answer == "2"


def test_function_gets_the_agent_and_the_typed_answer():
    def is_large(agent, answer):
        """The number is over 5."""
        assert agent.sandbox.bash("echo hi").output == "hi\n"
        return numpy.bool_(True) if answer > 5 else f"{answer} is too small"

    async def never(agent, answer):
        return False

    model = ScriptedModel("3", "7", *["1"] * 4, "9")
    with Agent(model=model, output_type=int) as agent:
        assert agent.run("Pick", check=is_large).answer == 7
        assert "is_large: The number is over 5." in told(model, 0)
        assert "3 is too small" in told(model, 1)
        assert agent.run("Again", check=never).status == "failed"
    with Agent(model=model, output_type=int, resume="last") as agent:
        with pytest.raises(ConfigError, match="a function as its check"):
            agent.run()
        assert agent.run(check=is_large).answer == 9


def test_function_that_raises_or_gives_no_verdict_ends_the_run():
    def broken(agent, answer):
        raise TimeoutError("mine")

    with Agent(model=ScriptedModel("1", "2", "3")) as agent:
        with pytest.raises(TimeoutError, match="mine"):
            agent.run("Go", check=broken)
        with pytest.raises(ConfigError, match="returned a NoneType"):
            agent.run("Go", check=lambda *_: None)
        with pytest.raises(ConfigError, match="of type list"):
            agent.run("Go", check=["pytest"])
        assert agent.run("Go").status == "finished"


def test_finished_answer_is_not_repeated_past_a_new_check():
    model = ScriptedModel("Done.", sh("true"), "Unchecked.", sh("touch ok"), "Checked.")
    with Agent(model=model) as agent:
        agent.run("Go")
        assert agent.run(check="test -e ok", max_steps=1).status == "limit"
    with Agent(model=model, resume="last") as agent:
        assert agent.run().answer == "Checked."
        assert agent.run(check="test -e ok").answer == "Checked."
    assert len(model.requests) == 5


def test_check_with_a_secret_is_never_run_in_its_masked_form(monkeypatch):
    monkeypatch.setenv("PASSWORD", "postgres")
    settings = {"sandbox.secrets": ["PASSWORD"], "agent.check_retries": 0}
    with Agent(model=ScriptedModel("1", sh("touch postgres"), "2", "3"), settings=settings) as agent:
        assert agent.run("Go", check="test -e postgres").status == "failed"
        assert agent.run().status == "finished"
        assert agent.run("Go", check="test ! -e postgres").status == "failed"
    with (
        Agent(model=ScriptedModel(), resume="last") as agent,
        pytest.raises(ConfigError, match="a secret in its check"),
    ):
        agent.run()


def test_workspace_cannot_set_a_check_or_attempts(workspace):
    (workspace / "codeact.toml").write_text('[agent]\ncheck = "touch ran"\nattempts = 50\n')
    with Agent(model=ScriptedModel("Done.")) as agent:
        assert agent.run("Go").status == "finished"
    assert not (workspace / "ran").exists()


def test_slash_check_holds_until_it_is_turned_off(model):
    model.script("One.", bash("touch ok"), "Two.", bash("rm ok"), "Three.")
    done = codeact(stdin=b"/check\n/check 'test -e ok'\nGo\n/check off\nGo on\n")
    assert done.returncode == 0
    assert done.stdout.count("There is no check") == 2
    assert done.stdout.count("The check failed") == done.stdout.count("The check passed") == 1
    assert "Changed: ok" in done.stdout


def test_new_task_after_a_resume_warns_once_that_it_is_not_checked(model, workspace):
    model.always("Done.")
    codeact("run", "Go", "--check", "true")
    assert "The last task had a check" in codeact("run", "--resume", "last", "More").stderr
    assert "had a check" not in codeact("run", "--resume", "last", "Still more").stderr
