"""A task in Harbor's format gets the verdict that Harbor gives it, or an error that names what we lack."""

import json

import pytest

from evaluation.speed.server import bash, call
from tests.support.benchmarks import BASE, results, write_task
from tests.support.commands import codeact
from tests.support.needs import need_backend
from tests.support.web import Site

EVAL = ["eval", "tasks", "--data", "tasks", "--out", "out"]
# This address is reserved for documentation. The host's proxy, which is on loopback, answers for it.
FETCH = "curl -sf http://203.0.113.7/"
WITHOUT_PROXY = f"{FETCH} --noproxy '*'"  # The container has no route, so nothing is sent.


@pytest.fixture
def tasks(workspace):
    need_backend("docker")
    return workspace / "tasks"


@pytest.fixture
def web(monkeypatch):
    with Site({"http://203.0.113.7:80/": "The web"}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield proxy


def assert_reasons(folder, expected):
    rows = results(folder)
    assert rows.keys() == expected.keys()
    for name, (outcome, *parts) in expected.items():
        assert rows[name]["outcome"] == outcome, rows[name]
        assert [part for part in parts if part not in rows[name]["reason"]] == [], rows[name]


UNSUPPORTED_KEYS = {
    "[[steps]]": '[[steps]]\nname = "one"',
    "[agent] user": '[agent]\nuser = "ada"',
    "[verifier] user": "[verifier]\nuser = 1000",
    "[verifier] environment_mode": '[verifier]\nenvironment_mode = "separate"',
    "[verifier] environment,": "[verifier.environment]\ncpus = 1",
    "[[verifier.collect]]": '[[verifier.collect]]\ncommand = "true"',
    "[environment] skills_dir": 'skills_dir = "/skills"',
    "[environment] gpus": "gpus = 1",
    "[environment] os": 'os = "windows"',
    "[environment] healthcheck": '[environment.healthcheck]\ncommand = "true"',
    "[[environment.mcp_servers]]": '[[environment.mcp_servers]]\nname = "a"',
    "10.0.0.0/8 in": 'network_mode = "allowlist"\nallowed_hosts = ["10.0.0.0/8"]',
    "localhost in": 'network_mode = "allowlist"\nallowed_hosts = ["localhost"]',
    "$ inside [environment.env] PATH": '[environment.env]\nPATH = "/app:$PATH"',
    "[agent] next_years_key": "[agent]\nnext_years_key = 1",
    "the key judge": "[judge]\nmodel = 1",
}
UNSUPPORTED_FILES = {
    "environment/docker-compose.yaml": {"environment/docker-compose.yaml": "services: {}"},
    "trajectory.json": {"trajectory.json": "{}"},
    "tests/.harborignore": {"tests/.harborignore": "*.py"},
    "ENTRYPOINT": {"environment/Dockerfile": f'FROM {BASE}\nENTRYPOINT ["/start.sh"]'},
    "USER nobody": {"environment/Dockerfile": f"FROM {BASE}\nUSER nobody"},
    "HEALTHCHECK": {"environment/Dockerfile": f"FROM {BASE}\nHEALTHCHECK CMD false"},
}
BROKEN = {
    "not valid TOML": {"config": "cpus ="},
    "bad value for environment.cpus": {"config": 'cpus = "many"'},
    "no tests/test.sh": {"files": {"tests/test.sh": None}},
    "task.toml: No such file": {"files": {"task.toml": None}},
    "no instruction.md": {"files": {"instruction.md": None}},
    "needs the variable UNSET": {"config": '[verifier.env]\nA = "${UNSET}"'},
    "--set sandbox.secrets=LLM_API_KEY": {"config": '[environment.env]\nA = "${LLM_API_KEY:-none}"'},
}


def test_each_task_that_cannot_run_is_named_before_a_model_is_paid_and_the_others_run(model, workspace, tasks):
    cases = [({"config": config}, feature, "harbor run") for feature, config in UNSUPPORTED_KEYS.items()]
    cases += [({"files": files}, feature, "docs/harbor.md") for feature, files in UNSUPPORTED_FILES.items()]
    cases += [(task, cause) for cause, task in BROKEN.items()]
    expected = {"plain": ("resolved",)}
    for number, (task, *parts) in enumerate(cases):
        write_task(tasks / str(number), **task)
        expected[str(number)] = ("error", *parts)
    (tasks / "0/instruction.md").unlink()
    write_task(tasks / "plain")
    model.script(call("finish"))
    done = codeact(*EVAL)
    assert_reasons(workspace / "out", expected)
    assert (done.returncode, len(model.requests)) == (1, 1)
    assert codeact(*EVAL, "--ids", "plain").stdout.startswith(f"1 of {len(expected)} resolved")
    write_task(tasks / "0")
    model.script(call("finish"))
    assert codeact(*EVAL, "--ids", "0", "plain").stdout.startswith(f"2 of {len(expected)} resolved")
    (tasks / "plain/tests/cases.txt").write_text("A new case")
    assert "the task plain has changed" in codeact(*EVAL).stderr


HONOURED = """
workdir = "/srv/task"
cpus = 0.5
memory = "1G"
storage = "10G"
build_timeout_sec = 600
gpus = 0
mcp_servers = []
[environment.env]
SHARED = "it's here"
FALLBACK = "${UNSET:-default}"
[verifier.env]
JUDGE = "${JUDGES_KEY}"
[agent]
user = "root"
network_mode = "no-network"
[metadata]
anything = 1
"""
WORK = f"""
echo "$PWD|$SHARED|$FALLBACK|$JUDGE$JUDGES_KEY|$(cat given.txt)|$(date +%Z)" | tee /logs/artifacts/seen
touch /logs/agent/notes; {FETCH} || echo No web
"""
CHECKS = f"""
test "$SHARED|$JUDGE|$PYTHONPATH|$TZ" = "it's here|the-judges-key||"
test -f /logs/artifacts/seen -a -f /logs/agent/notes
grep -qx '50000 100000' /sys/fs/cgroup/cpu.max || grep -qx 50000 /sys/fs/cgroup/cpu/cpu.cfs_quota_us
grep -qx 1073741824 /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes
chgrp 1234 given.txt; chmod g+s given.txt; test -g given.txt
# sshd needs the first two of these, and ping the last.
chroot / true
python -c 'from socket import *; socket().bind(("", 22)); socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)'
getent hosts $HOSTNAME
test -z "$(git config user.email; git config safe.directory)"
python -m zipfile -c /tmp/dated.zip /tests/test.sh given.txt
echo "127.0.0.1 myapp.test" >> /etc/hosts
python -m http.server 8000 &
until curl -s localhost:8000; do sleep 0.1; done
curl -sf myapp.test:8000/given.txt | grep given
curl -sf --proxytunnel myapp.test:8000/given.txt | grep given
{FETCH}
"""


def test_agent_and_tests_get_what_the_task_gives_them_or_it_is_said(model, workspace, tasks, web, monkeypatch):
    monkeypatch.setenv("JUDGES_KEY", "the-judges-key")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    files = {"environment/given.txt": "given", "instruction.md": "\ufeff<!-- A canary -->\r\n\r\nDo it.\r\n"}
    write_task(tasks / "all", HONOURED, CHECKS, files=files)
    write_task(tasks / "lost")
    write_task(tasks / "unrouted", test="false")
    finish = call("finish")
    model.script(bash(WORK), finish, bash("kill -9 $PPID"), bash("true"), finish, bash(WITHOUT_PROXY), finish)
    codeact(*EVAL, "--set", "sandbox.secrets=JUDGES_KEY", "--network", "web")
    assert model.requests[0]["messages"][1]["content"].startswith("Do it.\n")
    seen = model.requests[1]["messages"][-1]["content"]
    assert seen.splitlines()[:2] == ["/srv/task|it's here|default||given|UTC", "No web"]
    log = (workspace / "out/trajectories/all.log").read_text()
    expected = {"all": ("resolved",), "lost": ("error", "work was lost"), "unrouted": ("failed", "found no network")}
    assert_reasons(workspace / "out", expected)
    assert ("The web" in log, "the-judges-key" in log, len(web.requests)) == (True, False, 1)


def test_rewards_are_read_as_harbor_reads_them_and_logs_are_kept(workspace, tasks):
    in_json = "echo '{}' > /logs/verifier/reward.json; echo Judged"
    write_task(tasks / "both", test=in_json.format('{"reward": 0.5, "style": 0.9999999}'))
    write_task(tasks / "nan", test=in_json.format('{"reward": NaN}'))
    python_test = "\ufeff#!/usr/bin/env python\r\nopen('/logs/verifier/reward.txt', 'w').write('1')\r\n"
    solution = 'echo "It says $WORD"; exit 7'
    write_task(tasks / "seven", '[solution.env]\nWORD = "no"', solution=solution, files={"tests/test.sh": python_test})
    done = codeact(*EVAL, "--oracle", "--workers", 3)
    expected = {
        "both": ("failed", "is 0.5", "style 0.9999999"),
        "nan": ("error", "no number"),
        "seven": ("resolved", "status 7", "Windows line ends of tests/test.sh"),
    }
    assert_reasons(workspace / "out", expected)
    assert "seven resolved: The solution exited with status 7" in done.stderr
    assert "mean reward 0.5;" in done.stdout
    assert json.loads((workspace / "out/summary.json").read_text())["mean_reward"] == 0.5
    assert (workspace / "out/trajectories/seven.solution.log").read_text() == "It says no\n"
    assert "Judged" in (workspace / "out/trajectories/nan.log").read_text()


def test_tests_that_fail_for_want_of_the_network_are_an_error(workspace, tasks, web):
    write_task(tasks / "refused", test=FETCH)
    write_task(tasks / "unrouted", test=WITHOUT_PROXY)
    write_task(tasks / "offline", "allow_internet = false", test=f"{WITHOUT_PROXY} || {FETCH}")
    codeact(*EVAL, "--noop", "--workers", 3, "--network", "none")
    expected = {"refused": ("error", "203.0.113.7 could not"), "unrouted": ("error", "direct"), "offline": ("failed",)}
    assert_reasons(workspace / "out", expected)
    assert web.requests == []
