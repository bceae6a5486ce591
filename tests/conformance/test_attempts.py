"""Attempts and forks have what was installed, and never see each other's writes."""

import re
import subprocess
import sys
import threading

import pytest

from codeact import Agent
from codeact.testing import ScriptedModel
from tests.support.scripts import GIT, of_type, one_step_each, py, sh, shell

SITE = "$(python -c 'import sysconfig; print(sysconfig.get_path(\"purelib\"))')"


@pytest.mark.parametrize("persist", [False, True])
def test_packages_reach_attempts_and_forks_and_only_the_winners_come_back(backend, workspace, tmp_path, persist):
    last = "true" if persist else "git init -q"  # A new repository calls for a new sandbox, which guards it.
    loser = sh(f"touch {SITE}/losers.py")
    winner = [
        sh(f"python -c 'import first' && touch ok {SITE}/winners.py; rm {SITE}/dropped.py; {last}"),
        py("print(thing)"),
    ]
    settings = {"agent.check_retries": 0, "agent.max_concurrent_attempts": 1, "sandbox.persist": persist}
    with Agent(model=one_step_each(loser, winner), sandbox=backend, settings=settings) as agent:
        agent.sandbox.bash(f"echo 'class Thing: pass' | tee {SITE}/first.py {SITE}/dropped.py")
        assert not agent.sandbox.python("import first; thing = first.Thing()").is_error
        result = agent.run("Try it", check=f"test -e ok && ! test -e {SITE}/losers.py", attempts=2)
        assert (result.status, result.files) == ("finished", ["ok"]), result.error
        with agent.fork(tmp_path / "copy") as fork:
            for each in (agent, fork):
                listing = each.sandbox.bash(f"ls {SITE} | grep -E '^(first|dropped|losers|winners)' | xargs")
                assert listing.output == "first.py winners.py\n"
                assert each.sandbox.python("type(thing)").output == "first.Thing\n"


def test_attempts_in_a_worktree_never_see_each_others_writes(isolating, workspace, tmp_path):
    shell(
        f"git init -q . && touch a && git add . && {GIT} commit -qm first && git worktree add -qb side ../side",
        workspace,
    )
    side = tmp_path / "side"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", side / ".venv"], check=True)
    (tmp_path / "added").mkdir()
    places = f". {side} .venv ~ /tmp {tmp_path}/added"
    have_written = threading.Barrier(2, timeout=120)
    seen = []

    def check(agent, answer):
        have_written.wait()
        listing = agent.sandbox.exec(f"for place in {places}; do ls $place; done | grep mark- | sort -u; git tag")
        seen.append(listing.output.split())
        untouched = shell("git status -s; git tag; git log -1 --format=%s", side) == "first\n"
        have_written.wait()
        return untouched and "mark-2" in listing.output

    write = "for place in {0}; do touch $place/mark-{1}; done; git add mark-{1}; git commit -qm {1}; git tag tag-{1}"
    model = one_step_each(*(sh(write.format(places, number)) for number in (1, 2)))
    (side / ".venv" / ".gitignore").write_text("*")
    settings = {"agent.check_retries": 0, "sandbox.add_dirs": [str(tmp_path / "added")]}
    with Agent(model=model, sandbox=isolating, workspace=side, settings=settings) as agent:
        result = agent.run("Try it", check=check, attempts=2)
        assert (result.status, result.files) == ("finished", ["mark-2"]), of_type(agent, "attempt")
        assert agent.sandbox.bash("echo .venv/mark-*").output == ".venv/mark-2\n"
    assert sorted(seen) == [["mark-1", "tag-1"], ["mark-2", "tag-2"]]
    assert shell("git status -s; git tag; git log --format=%s; git fsck", side).split() == ["tag-2", "2", "first"]
    assert list((tmp_path / "added").iterdir()) == list(side.glob(".venv/mark-*")) == []


def test_attempt_has_an_earlier_turns_attachment(isolating, workspace):
    def read_it(request):
        return sh("cp " + re.search(r"Attached as (\S+):", request["messages"][1]["content"])[1] + " copy")

    model = ScriptedModel("Read.", read_it, "Done.")
    with Agent(model=model, sandbox=isolating, settings={"agent.max_concurrent_attempts": 1}) as agent:
        agent.run("Look", attachments=[b"notes"])
        assert agent.run("Try it", check="grep notes copy", attempts=2).files == ["copy"]


def test_volume_that_has_become_a_link_is_not_mounted_for_an_attempt(isolating, workspace, tmp_path):
    for folder in (workspace / "data", tmp_path / "private"):
        folder.mkdir()
    settings = {"sandbox.volumes": [f"{workspace}/data:/data"], "agent.max_concurrent_attempts": 1}
    with Agent(model=one_step_each(), sandbox=isolating, settings=settings) as agent:
        assert agent.sandbox.bash(f"mv data old && ln -s {tmp_path}/private data").exit_code == 0
        assert "has become a link" in agent.run("Try it", check="true", attempts=2).error
