"""Real Harbor runs codeact in a real container. The slower cases are in `support/harbor_cases.py`."""

import os
import subprocess
import sys

import pytest

from evaluation.speed.harbor import KEY, run_harbor
from evaluation.speed.server import ModelServer, Raw, bash, call, cell, error, reply
from tests.support.commands import ROOT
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
from tests.support.needs import need

DOCKERFILE = f"""\
FROM {PYTHON_IMAGE}
COPY SKILL.md /skills/knots/
COPY server.py /app/
RUN useradd -m worker && chown worker /app \\
 && python -c 'import site, os; p = site.getsitepackages()[0]; os.makedirs(p, exist_ok=True); \\
open(p + "/of_the_image.py", "w").write("x = 42")'
ENV GREETING="it's set" LLM_MODEL=for/the-task MAX_ITERATIONS=1
USER worker
WORKDIR /app
"""
CONFIG = """\
[environment]
skills_dir = "/skills"
mcp_servers = [{name = "plain", transport = "stdio", command = "python", args = ["server.py", "main", "${AS_IS}"]}]
"""
FILES = {
    "SKILL.md": "---\nname: knots\ndescription: How to tie knots\n---\nLeft over right.\n",
    "server.py": (ROOT / "tests" / "support" / "mcp_plain_server.py").read_text(),
}
# It is longer than Linux allows one argument to be.
INSTRUCTION = "--help 'a' \"b\" $(touch /app/ran) `c` é\n" + "Then go on. " * 12_000 + "The end."
# This server has no `setsid` and no `nohup`, and writes to the terminal at each request.
SERVE = """
python -c 'import http.server as h
s = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
print(s.server_port, file=open("port", "w"), flush=True)
s.serve_forever()' &
until [ -s port ]; do sleep 0.1; done
"""
LOOK = 'echo "$(id -un), $GREETING, $LLM_MODEL, [$OPENAI_API_KEY$LLM_API_KEY]"; type -p python >python-path'
CHECK = """
python -c 'import urllib.request as u; u.urlopen("http://127.0.0.1:%d/port" % int(open("port").read()))'
[ "$(cat python-path)" = "$(type -p python)" ]
[ "$(ls -A | xargs)" = "port python-path server.py" ]
python -c 'import importlib.util as i; assert not any(map(i.find_spec, ["codeact", "litellm", "ipykernel"]))'
"""


def with_cache_hits(answer):
    return Raw(
        answer.body.replace('"prompt_tokens"', '"prompt_tokens_details": {"cached_tokens": 60}, "prompt_tokens"')
    )


def test_harbor_grades_the_work_and_reports_a_refused_key(tmp_path):
    need_harbor()
    steps = {"work": Step(INSTRUCTION, CHECK), "key": Step("Anything.", "true")}
    with ModelServer() as model:
        model.script(
            with_cache_hits(reply(bash(LOOK), bash(SERVE), call("read_skill", name="knots"))),
            cell("import of_the_image, codeact_tools; print(of_the_image.x, codeact_tools.describe())"),
            call("finish", message="It is served."),
            error(401, f"Incorrect API key provided: {KEY}"),
        )
        task = write_task(tmp_path, DOCKERFILE, steps, CONFIG, FILES)
        trial, steps = run_trial(task, model, "--ak", "llm.temperature=0.25")
    assert trial["exception_info"] is None
    assert trial["agent_info"]["name"] == "codeact"
    assert set(model.keys) == {KEY}
    assert model.requests[0]["temperature"] == 0.25
    assert model.requests[0]["messages"][1]["content"].startswith(INSTRUCTION)

    work = steps["work"]
    assert_solved(work)
    looked, _, skill, printed, _ = outputs_of(work)
    assert looked.startswith("worker, it's set, for/the-task, []\n")
    assert "Left over right." in skill
    assert printed.startswith("42 ")
    assert "${AS_IS}" in printed
    spent = work["agent_result"]
    assert (spent["n_input_tokens"], spent["n_cache_tokens"], spent["n_output_tokens"]) == (300, 60, 30)
    assert spent["cost_usd"] == pytest.approx(300 * 0.00001 + 30 * 0.0001)
    assert trajectory_of(work)["final_metrics"]["total_cost_usd"] == spent["cost_usd"]

    assert exception_of(steps["key"]) == "ApiError"
    assert "the API key was refused" in steps["key"]["exception_info"]["exception_message"]
    assert not steps["key"]["exception_info"]["policy"]["has_valid_reward"]

    written = b"".join(path.read_bytes() for path in (tmp_path / "jobs").rglob("*") if path.is_file())
    assert KEY.encode() not in written
    assert model.url.encode() not in written


def test_harbor_refuses_a_misspelt_setting_before_it_starts_a_container(tmp_path):
    need(os.environ.get("CODEACT_TEST_HARBOR"), "CODEACT_TEST_HARBOR does not name Harbor's command")
    with ModelServer() as model:
        done = run_harbor(ROOT / "evaluation" / "tasks", model, tmp_path, "--ak", "llm.temperatur=0")
    assert done.returncode != 0
    assert "Did you mean llm.temperature?" in " ".join((done.stdout + done.stderr).split())
    assert not list(tmp_path.glob("jobs/*/*/result.json"))


def test_containers_side_needs_no_harbor():
    code = "import sys; sys.modules['harbor'] = None; import codeact.harbor.driver; from codeact.harbor import CodeAct"
    last_line = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last_line.startswith("codeact.errors.ConfigError")
    assert "`harbor` extra" in last_line
