"""The store of checkpoints never stops the work, heals, and stays bounded."""

import fcntl
import os
import random
import resource
import signal
import threading
from pathlib import Path

import psutil
import pytest

from codeact import Agent
from codeact.testing import ScriptedModel, call
from tests.support.undoing import (
    SETTINGS,
    Fault,
    inject,
    notices,
    run,
    shell,
    start_elsewhere,
    state,
    status_of,
    succeed,
    talking,
    turn,
)

MIB = 1024**2


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def check_that_a_turn_can_be_undone(workspace):
    before = state(workspace)
    assert notices(turn("rm -rf .git *")) == []
    succeed("undo")
    assert state(workspace) == before


def take_turn_with_fault(fault):
    with talking() as take_turn:
        inject(fault)
        take_turn("true")


def take_turns_without_notices(name):
    with talking() as take_turn:
        for number in range(5):
            assert notices(take_turn(f"echo {number} > {name}")) == []


def take_large_turns_with_few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    with talking() as take_turn:
        for number in range(35):
            command = f"for name in {{1..120}}; do echo {number} $name > $name; done; git add .; git commit -qm more"
            assert notices(take_turn(f"{command}; git repack -qd")) == []


@pytest.mark.parametrize("writes", [3, 8, 14, 20, 26])
def test_kill_during_a_checkpoint_leaves_a_store_that_works(workspace, writes):
    shell("git init -q .; for name in {1..9}; do echo $name > $name; done; git add .; git commit -qm first")
    assert status_of(start_elsewhere(take_turn_with_fault, Fault("kill", writes))) == -signal.SIGKILL
    check_that_a_turn_can_be_undone(workspace)


def test_runs_that_start_together_all_get_their_checkpoints(workspace):
    shell("for name in {1..300}; do echo $name > $name; done")
    processes = [start_elsewhere(take_turns_without_notices, name) for name in "abc"]
    assert [status_of(process) for process in processes] == [0, 0, 0]
    check_that_a_turn_can_be_undone(workspace)


@pytest.mark.parametrize(
    "damage",
    [
        "find . -type f -path '*/objects/*' -exec truncate -s 0 {} +",
        "truncate -s 0 */*/contents.sqlite",
        "dd if=/dev/zero of=$(echo */*/contents.sqlite) bs=4096 seek=1 count=3 conv=notrunc",
        "rm -r */*/git",
        "rm -r *",
    ],
)
def test_damaged_store_heals(workspace, home, damage):
    shell("git init -q .; echo 1 > a; git add a; git commit -qm first")
    turn("touch b")
    shell(f"cd {home}/checkpoints; {damage}")
    check_that_a_turn_can_be_undone(workspace)


def test_undo_from_a_damaged_checkpoint_changes_nothing_and_says_so(workspace, home):
    shell("echo 1 > a")
    turn("echo 2 > a")
    shell(f"truncate -s 0 {home}/checkpoints/*/*/contents.sqlite")
    done = run("undo")
    assert (done.status, "damaged" in done.output, Path("a").read_text()) == (1, True, "2\n")


def test_work_goes_on_when_no_checkpoint_can_be_saved(workspace, home):
    (home / "checkpoints").write_text("This is in the way.")
    assert "This turn cannot be undone" in notices(turn("touch a"))[0]
    (home / "checkpoints").unlink()
    assert ("has no checkpoint" in run("undo").output, Path("a").exists()) == (True, True)


def test_first_request_does_not_wait_for_the_checkpoint_but_the_first_action_does(workspace, home):
    turn("true")
    lock = os.open(next(home.glob("checkpoints/*")), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    is_released = threading.Event()

    def release():
        is_released.set()
        os.close(lock)

    def answer(request):
        threading.Timer(0.2, release).start()
        return call("act")

    def act() -> bool:
        """Tell whether the store was free by now."""
        return is_released.is_set()

    with Agent(model=ScriptedModel(answer, "Done."), tools=[act], sandbox="none", settings=SETTINGS) as agent:
        events = list(agent.stream("Go"))
    assert ([each.output.lower() for each in events if each.type == "tool_result"], notices(events)) == (["true"], [])


def recorder_processes(workspace):
    ending = ["codeact.store.checkpoints.process", str(workspace)]
    return [each.pid for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-2:] == ending]


def test_large_workspace_is_saved_by_a_process_that_may_die_and_ends_with_the_agent(workspace):
    shell("for name in {1..2100}; do echo $name > $name; done; echo 'raise SystemExit' > sqlite3.py")
    before = state(workspace)
    with talking() as take_turn:
        assert notices(take_turn("rm 1*")) == []
        [process] = recorder_processes(workspace)
        assert notices(take_turn(f"rm 3; kill -9 {process}")) == []
        assert notices(take_turn("for name in {1..2100}; do echo new > $name; done")) == []
        assert recorder_processes(workspace)
    assert recorder_processes(workspace) == []
    succeed("undo", "--to", "1")
    assert state(workspace) == before


def test_turn_that_made_over_a_gibibyte_can_be_undone(workspace):
    events = turn("truncate -s 15M {1..70}")
    assert "over 1 GiB of new files" in notices(events)[0]
    succeed("undo")
    assert list(workspace.iterdir()) == []


def test_descriptors_stay_bounded(workspace):
    shell("git init -q .; git commit -qm first --allow-empty")
    assert status_of(start_elsewhere(take_large_turns_with_few_descriptors)) == 0
    succeed("undo", "--to", 1, "--git")
    assert state(workspace, with_git=False) == {}


def test_appending_to_a_large_file_stores_little(workspace, home):
    Path("log").write_bytes(random.Random(0).randbytes(5 * MIB))
    before = state(workspace)
    turn(*["echo more >> log"] * 20)
    assert size_of(home / "checkpoints") < 6 * MIB
    succeed("undo", "--to", 1)
    assert state(workspace) == before


def test_history_is_stored_once(workspace, home):
    shell("git init -q .; head -c 4M /dev/urandom > a; git add a; git commit -qm first; git rm -q a; git gc -q")
    turn(*["git commit -qm more --allow-empty"] * 5)
    assert size_of(home / "checkpoints") < 5 * MIB


def test_limit_drops_the_oldest_checkpoints_and_nothing_else(workspace, home):
    turn("echo replaced > a")
    succeed("undo")
    released = next(home.glob("checkpoints/*")).with_suffix(".v1")
    released.mkdir()
    (released / "object").touch()
    said = []
    with talking({"core.max_checkpoint_gib": 2 / 1024}) as take_turn:
        for _ in range(16):
            before = state(workspace)
            said += notices(take_turn("head -c 512K /dev/urandom > a"))
    assert any("The oldest checkpoints of this workspace were dropped" in text for text in said)
    assert size_of(home / "checkpoints") < 4 * MIB
    assert (len(list(home.glob("replaced/*/*/a"))), (released / "object").exists()) == (1, True)
    refused = run("undo", "--to", 1)
    assert (refused.status, "it was removed" in refused.output) == (1, True)
    succeed("undo")
    assert state(workspace) == before
