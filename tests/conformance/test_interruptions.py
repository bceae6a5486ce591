"""What Ctrl-C, and a freeze of the sandbox, do to a command or a cell."""

import asyncio
import signal
import subprocess

import pytest

from codeact import Agent
from evaluation.speed.server import bash, call, reply
from tests.support.commands import COMMAND, wait_until

NOTE = "[Interrupted before it finished]"


def test_ctrl_c_keeps_what_was_printed(isolating, model, workspace):
    async def interrupt(agent, began):
        running = asyncio.ensure_future(agent.arun("Go"))
        await asyncio.to_thread(wait_until, (workspace / began).exists)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    tests = "bash -c 'trap \"echo 1 failed; exit 2\" INT; echo test_a; touch command; while :; do sleep 0.1; done'"
    cell = "import time; print('epoch 1'); open('cell', 'w').close(); time.sleep(900)"
    model.script(reply(bash(tests)), reply(call("execute_ipython_cell", code=cell)), reply(bash("echo next")), "ok")
    with Agent(settings={"sandbox.backend": isolating}) as agent:
        asyncio.run(interrupt(agent, "command"))
        asyncio.run(interrupt(agent, "cell"))
        assert agent.run("Go on").answer == "ok"
    from_command, from_cell, following = model.results()
    assert from_command == f"test_a\n1 failed\n{NOTE}"
    assert from_cell.startswith("epoch 1\n")
    assert from_cell.endswith(f"KeyboardInterrupt\n{NOTE}")
    assert following.startswith("next\n")


def test_time_in_which_the_sandbox_is_frozen_does_not_count(box, isolating):
    """As when a laptop sleeps. The command stops the worker, which is its parent and keeps the time."""
    command = "until [ -e began ]; do sleep 0.02; done; kill -STOP $PPID; sleep 2.1; kill -CONT $PPID; sleep 0.2; >woke"
    cell = "open('began', 'w').close()\nwhile not os.path.exists('woke'): time.sleep(0.02)\n'done'"

    async def run_both():
        return await asyncio.gather(
            box.acall("execute_bash", command=command, timeout=2),
            box.acall("execute_ipython_cell", code=cell, timeout=2),
        )

    box.python("import os, time")
    from_command, from_cell = asyncio.run(run_both())
    assert from_command.exit_code == 0
    assert from_cell.text == "'done'"


def test_the_user_sees_what_an_interrupted_command_printed(model, workspace):
    model.script(reply(bash("echo $((6 * 7)) passed; sleep 900 > began")))
    with subprocess.Popen([*COMMAND, "run", "Go"], stderr=subprocess.PIPE) as run:
        wait_until((workspace / "began").exists)
        run.send_signal(signal.SIGINT)
        assert "42 passed\nInterrupted before it finished" in run.communicate()[1].decode()
    assert run.returncode == 130
