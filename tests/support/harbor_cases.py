"""Cases for real Harbor that are too slow for the suite. Run them with `pytest tests/support/harbor_cases.py`."""

import os
import subprocess
import sys
import threading

import pytest

from evaluation.speed.server import ModelServer, bash, cell, error
from tests.support.harbor_jobs import (
    PYTHON_IMAGE,
    Step,
    assert_solved,
    exception_of,
    need_harbor,
    outputs_of,
    run_trial,
    trajectory_of,
    write_task,
)
from tests.support.mcp_web_server import WebServer
from tests.support.needs import need

pytestmark = pytest.mark.timeout(900)

PYTHON = f"FROM {PYTHON_IMAGE}\nWORKDIR /app\n"
WRITE_ON = "trap '' INT; while :; do date +%N >>ticks; sleep 0.1; done"
HAS_STOPPED = 'before=$(cksum <ticks); sleep 3; [ "$(cksum <ticks)" = "$before" ]; rm ticks'
SECONDS = 25


@pytest.fixture
def model():
    need_harbor()
    with ModelServer() as server:
        yield server


@pytest.fixture
def bare_image():
    need(name := os.environ.get("CODEACT_TEST_BARE_IMAGE"), "CODEACT_TEST_BARE_IMAGE names no image without Python")
    return name


def test_timeout_stops_the_work_but_not_a_server_and_reports_the_spending(model, tmp_path):
    model.script(
        bash("sleep 1000 & echo $! >job"),
        bash(WRITE_ON),
        cell("import time\nwhile True:\n  try: print(1, file=open('ticks', 'a')); time.sleep(0.1)\n  except: pass"),
        bash(WRITE_ON, timeout=1),
        lambda _: threading.Event().wait(2 * SECONDS),
    )
    steps = {
        "command": Step("Work.", f"{HAS_STOPPED}; grep '^State:.S' /proc/$(cat job)/status", SECONDS),
        "cell": Step("Work.", HAS_STOPPED, SECONDS),
        "request": Step("Work.", HAS_STOPPED, SECONDS),
    }
    _, steps = run_trial(write_task(tmp_path, PYTHON, steps), model)
    assert len(model.requests) == 5
    for step, requests in zip(steps.values(), (2, 1, 1), strict=True):
        assert_solved(step, "AgentTimeoutError")
        assert step["agent_result"]["n_input_tokens"] == 100 * requests
        assert step["agent_result"]["cost_usd"] == pytest.approx(0.002 * requests)
        assert trajectory_of(step)["final_metrics"]["total_prompt_tokens"] == 100 * requests
        trajectory = step["folder"] / "agent" / "trajectory.json"
        subprocess.run([sys.executable, "-m", "harbor.utils.trajectory_validator", trajectory], check=True)


def test_agent_outlives_the_models_clean_up_and_names_its_own_failures(model, tmp_path):
    model.script(
        bash("pkill -f 'serve.py'; pkill python; pkill -9 python; pkill -9 -f python"),
        bash("rm -rf /tmp/* /tmp/.[a-z]*"),
        bash("touch survived"),
        "Done.",
        *(bash(f"echo {number}") for number in range(4)),
        bash("touch early; pkill -9 -x agent; sleep 5; touch late"),
        *[error(503, "overloaded")] * 2,
    )
    steps = {
        "clean-up": Step("/app/serve.py must not run any more.", "[ -f survived ]"),
        "cost": Step("Spend.", "true"),
        "killed": Step("Work.", "sleep 6; [ -f early ]; [ ! -f late ]"),
        "outage": Step("Work.", "true"),
    }
    limits = ("--ak", "max_cost=0.0075", "--ak", "llm.num_retries=1")
    _, steps = run_trial(write_task(tmp_path, PYTHON, steps), model, *limits)
    assert_solved(steps["clean-up"])
    assert_solved(steps["cost"])
    assert steps["cost"]["agent_result"]["metadata"] == {"status": "limit", "steps": 4}
    assert_solved(steps["killed"], "NonZeroAgentExitCodeError")
    assert steps["killed"]["agent_result"]["n_input_tokens"] == 100
    assert exception_of(steps["outage"]) == "ApiError"


def test_image_without_python_stays_without_it_and_a_limit_is_graded(model, tmp_path, bare_image):
    model.script(bash("id -un; pwd; type python python3"), cell("open('/tmp/made', 'w').write(str(6 * 7))"))
    step = Step("Work.", '[ "$(cat /tmp/made)" = 42 ]; [ -z "$(type -p python python3 curl uv)" ]')
    task = write_task(tmp_path, f"FROM {bare_image}", {"work": step}, 'agent.user = "nobody"')
    _, steps = run_trial(task, model, "--ak", "max_steps=2")
    assert_solved(steps["work"])
    assert steps["work"]["agent_result"]["metadata"] == {"status": "limit", "steps": 2}
    looked = outputs_of(steps["work"])[0]
    assert looked.startswith("nobody\n/\n")
    assert looked.count("not found") == 2


def test_remote_mcp_server_gets_its_header_and_no_log_does(model, tmp_path):
    token = "dummy-token-of-the-server"
    model.script(cell("import codeact_tools; print(codeact_tools.add(40, 2), file=open('sum', 'w'))"), "Done.")
    with WebServer(is_protected=True).running() as server:
        server.access_tokens.add(token)
        config = f"""
            [[environment.mcp_servers]]
            name = "web"
            transport = "streamable-http"
            url = "{server.url}/mcp"
            headers.Authorization = "Bearer ${{WEB_TOKEN}}"
        """
        task = write_task(tmp_path, PYTHON, {"work": Step("Add.", '[ "$(cat sum)" = 42 ]')}, config)
        _, steps = run_trial(task, model, WEB_TOKEN=token)
    assert_solved(steps["work"])
    assert not any(token.encode() in path.read_bytes() for path in (tmp_path / "jobs").rglob("*") if path.is_file())


def test_mcp_server_that_does_not_start_is_named(model, tmp_path):
    config = 'environment.mcp_servers = [{name = "broken", transport = "stdio", command = "no-such-program"}]'
    _, steps = run_trial(write_task(tmp_path, PYTHON, {"work": Step("Work.", "true")}, config), model)
    assert exception_of(steps["work"]) == "HealthcheckError"
    assert not steps["work"]["exception_info"]["policy"]["has_valid_reward"]
    assert "broken" in steps["work"]["exception_info"]["exception_message"]
    assert model.requests == []


def test_failed_install_is_an_exception_and_no_reward(model, tmp_path):
    task = write_task(tmp_path, PYTHON, {"work": Step("Work.", "true")})
    trial, _ = run_trial(task, model, UV_OFFLINE="1", UV_NO_CACHE="1")
    assert trial["verifier_result"] is None
    assert "could not be fetched" in trial["exception_info"]["exception_message"]
    assert model.requests == []
