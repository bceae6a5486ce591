import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import threading

import pytest

from evaluation.speed.server import bash, call, cell, error
from tests.support.benchmarks import outcomes, results
from tests.support.commands import COMMAND, ROOT, codeact, wait_until
from tests.support.examples import blocks
from tests.support.needs import chromium_page, need, need_backend, need_chromium, need_root


@pytest.fixture
def sums(workspace):
    rows = [json.dumps({"question": f"What is {n} + 1000? <b>", "answer": f"So\n#### 1,00{n}"}) for n in range(4)]
    (workspace / "sums.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(rows)).encode())
    return ["eval", "gsm8k", "--data", "sums.jsonl", "--out", "out"]


def number_in(request):
    return int(re.search(r"\d", request["messages"][1]["content"])[0])


def right(request):
    return call("finish", message=rf"It is \\$1{{,}}00{number_in(request)}.00.")


def test_results_summary_and_report(model, workspace, sums):
    answers = [
        right,
        lambda _: "It is 7. <script>",
        lambda _: error(401, "No key"),
        lambda request: bash(f"echo {len(request['messages'])}"),
    ]
    model.always(lambda request: answers[number_in(request)](request))
    assert codeact(*sums, "--workers", 4, "--max-steps", 3, "--set", "llm.output_cost_per_token=0.01").returncode == 1
    assert outcomes(workspace / "out") == {"0": "resolved", "1": "failed", "2": "error", "3": "failed"}
    assert [results(workspace / "out")[name]["steps"] for name in "013"] == [1, 2, 3]
    summary = json.loads((workspace / "out/summary.json").read_text())
    assert (summary["total"], summary["resolved"], summary["errors"], summary["cost"]) == (4, 1, 1, pytest.approx(0.6))
    assert summary["confidence_interval"] == [0.0456, 0.6994]
    assert not any(b"sk-test-key" in path.read_bytes() for path in workspace.glob("out/**/*.*"))
    with chromium_page() as page:
        page.goto((workspace / "out/report.html").as_uri())
        assert "It gave 7. The answer is 1001." in page.inner_text("body")
        page.screenshot(path=workspace / "report.png")
        page.get_by_role("link", name="trajectory").nth(1).click()
        assert "It is 7. <script>" in page.inner_text("body")


def test_attempts_give_pass_at_k_and_only_the_users_check_picks_one(model, workspace, sums):
    wrong = call("finish", message="7")
    model.script(wrong, right, wrong, right, right, right)
    assert "pass@1 66.7%; pass@3 100.0%" in codeact(*sums, "--limit", 2, "--attempts", 3).stdout
    summary = json.loads((workspace / "out/summary.json").read_text())
    assert (summary["resolved"], summary["pass_at_k"]["2"]) == (1, pytest.approx(5 / 6))
    assert [each["resolved"] for each in results(workspace / "out")["0"]["attempts"]] == [False, True, False]
    assert not any("1,000" in str(request) for request in model.requests)
    model.script(wrong, bash("touch sure"), right)
    checked = ["--out", "checked", "--check", "test -e sure", "--set", "agent.check_retries=0"]
    assert "1 of 1 resolved" in codeact(*sums, "--limit", 1, "--attempts", 2, *checked).stdout


def test_run_goes_on_after_a_kill_and_never_mixes_settings(model, workspace, sums):
    release = threading.Event()
    model.script(right, error(401, "No key"), lambda _: release.wait(60) and "Late.")
    with subprocess.Popen([*COMMAND, *sums]) as first:
        wait_until(lambda: len(model.requests) == 3)
        assert "Another run" in codeact(*sums).stderr
        first.kill()
    release.set()
    with (workspace / "out/results.jsonl").open("a") as file:
        file.write('{"id": "2", "outc')
    assert "core.max_iterations: None and 5" in codeact(*sums, "--max-steps", 5).stderr
    model.always(right)
    assert codeact(*sums).stdout.startswith("4 of 4 resolved")
    assert (len(results(workspace / "out")), len(model.requests)) == (4, 6)
    codeact(*sums[:-1], "idle", "--noop", "--ids", "0", "1,2")
    compared = codeact("compare", "out", "idle").stdout
    assert all(part in compared for part in ("the 3 tasks", "Only out resolved: 0, 1, 2", "test): 0.25"))


@pytest.mark.parametrize("section", ["llm", "llm.other"])
def test_results_never_hold_a_key_in_the_extra_body(workspace, tmp_path, sums, section):
    config = tmp_path / "gateway.toml"
    command = [*sums, "--noop", "--limit", 1, "--config", config]
    config.write_text(f'[{section}]\nextra_body = {{ gateway_key = "first-gateway-key" }}')
    assert codeact(*command).stdout.startswith("0 of 1 resolved")
    stored = "".join(path.read_text() for path in (workspace / "out").rglob("*") if path.is_file())
    assert "gateway-key" not in stored
    config.write_text(f'[{section}]\nextra_body = {{ gateway_key = "second-gateway-key" }}')
    refusal = codeact(*command).stderr
    assert f"other settings ({section}.extra_body" in refusal
    assert "gateway-key" not in refusal


def test_time_limit_stops_the_agent(model, workspace, sums):
    model.always(bash("sleep 900"))
    codeact(*sums, "--limit", 1, "--time-limit", 1)
    assert [results(workspace / "out")["0"][key] for key in ("outcome", "stop")] == ["failed", "time limit"]


@pytest.mark.parametrize(
    "row", ['{"question": "Q", "ans', '{"question": "Q"}', '{"question": "Q", "answer": "None"}', "7"]
)
def test_broken_row_is_named_by_its_line(workspace, sums, row):
    (workspace / "sums.jsonl").write_text(f'{{"question": "Q", "answer": "#### 1"}}\n\n{row}\n')
    done = codeact(*sums, "--oracle")
    assert (done.returncode, "sums.jsonl, line 3" in done.stderr) == (2, True)


@pytest.mark.parametrize(("benchmark", "count"), [("humaneval", 2), ("tooluse", 4), ("tasks", 1)])
def test_reference_solutions_pass_and_doing_nothing_fails(workspace, benchmark, count):
    need_backend("docker")
    for mode, outcome in (("oracle", "resolved"), ("noop", "failed")):
        done = codeact("eval", benchmark, "--out", mode, f"--{mode}", "--limit", count, "--workers", 4)
        assert list(outcomes(workspace / mode).values()) == [outcome] * count, done.stderr


def test_agent_cannot_see_a_tasks_tests_or_write_its_reward(model, workspace):
    need_backend("docker")
    model.script(
        bash("pwd; ls /tests /solution; mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt"), call("finish")
    )
    codeact("eval", "tasks", "--out", "out", "--limit", 1)
    assert (model.results()[0].count("No such file"), model.results()[0][:5]) == (2, "/app\n")
    assert outcomes(workspace / "out") == {"count-statuses": "failed"}


def test_solution_that_exits_early_does_not_pass(model, workspace):
    model.script(bash("echo 'import os; os._exit(0)' > solution.py"), call("finish"))
    codeact("eval", "humaneval", "--out", "out", "--ids", "HumanEval/0")
    assert outcomes(workspace / "out") == {"HumanEval/0": "failed"}


def test_what_a_tool_file_prints_stays_out_of_the_score(model, workspace):
    (workspace / "loud.py").write_text("print('Loading')\ndef one() -> int: ...\nTOOLS = [one]\n")
    done = codeact("eval", "tooluse", "--oracle", "--out", "out", "--limit", 1, "--tools", "loud.py")
    assert done.stdout.startswith("1 of 1 resolved")
    assert "Loading" in done.stderr


def test_tooluse_offers_imports_or_single_calls(model, workspace):
    model.script(cell("len(customers('north'))"), call("finish"), call("customers", region="north"), call("finish"))
    codeact("eval", "tooluse", "--out", "imports", "--limit", 1)
    assert model.results() == ["6"]
    codeact("eval", "tooluse", "--out", "calls", "--limit", 1, "--set", "agent.enable_jupyter=false")
    assert {each["function"]["name"] for each in model.requests[-1]["tools"]} == {
        "think",
        "finish",
        "customers",
        "orders",
        "price",
        "referrer",
    }


def test_miniwob_takes_the_pages_reward(model, workspace):
    need_chromium()
    model.script(
        lambda request: call(
            "browser", code=re.sub(r".*(http\S+).*", r"goto('\1')", request["messages"][1]["content"])
        ),
        lambda request: call(
            "browser", code=re.sub(r"(?s).*\[(\d+). button.*", r"click(\1)", request["messages"][-1]["content"])
        ),
        call("finish"),
    )
    codeact("eval", "miniwob", "--out", "out", "--ids", "click-test")
    assert outcomes(workspace / "out") == {"click-test": "resolved"}


def test_results_of_version_1_go_on(workspace):
    need_backend("bubblewrap")
    shutil.copytree(ROOT / "tests/stored/evaluation-1", "out")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("SANDBOX_", "SECURITY_"))}
    done = codeact(
        "eval", "tooluse", "--oracle", "--out", "out", "--limit", 3, "--sandbox", "bubblewrap", env=variables
    )
    assert done.stdout.startswith("3 of 3 resolved")
    assert done.stderr.count("] task ") == 1


def test_benchmark_file_of_the_docs_is_graded_and_never_mixed_with_another(model, workspace):
    (example,) = blocks("python title=reverse.py")
    file = workspace / "reverse.py"
    file.write_bytes(("\ufeff" + example.code).replace("\n", "\r\n").encode())
    model.script(bash("echo desserts > answer.txt"), call("finish"), bash("echo drawer > answer.txt"), call("finish"))
    assert codeact("eval", file, "--out", "out").stdout.startswith("1 of 2 resolved")
    assert outcomes(workspace / "out") == {"stressed": "resolved", "drawer": "failed"}
    assert codeact("eval", "reverse.py", "--out", "oracle", "--oracle", "--limit", 1).stdout.startswith("1 of 1")
    file.write_text(example.code.replace(" == ", " != "))
    assert "other settings (source: " in codeact("eval", file, "--out", "out").stderr


OWN_BENCHMARK = """
from codeact_evaluation.api import Verdict

def load(data):
    print("Loading")
    return [{"id": name} for name in ("raises", "no verdict", "no bool", "no agent", "no work", "no setting")]

async def attempt(task, trial):
    match task["id"]:
        case "raises":
            return task["missing"]
        case "no verdict":
            return True
        case "no bool":
            return Verdict("no", "It is wrong.")
        case "no agent":
            await trial.work("Do it.")
        case "no setting":
            async with trial.sandbox({"sandbox.netwrok": "web"}):
                pass
    return Verdict(True, "It is right.")
"""


def test_mistakes_in_a_benchmark_files_attempt_are_errors(model, workspace):
    (workspace / "mine.py").write_text(OWN_BENCHMARK)
    assert codeact("eval", "mine.py", "--out", "out").stdout.startswith("0 of 6 resolved")
    causes = ["mine.py, line 11: KeyError", "returned True", "with a bool", "for_agent=True", "never gave", "netwrok"]
    for row, cause in zip(results(workspace / "out").values(), causes, strict=True):
        assert (row["outcome"], cause in row["reason"]) == ("error", True), row


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("def load(data):", "def load(data)", "line 4"),
        ("async def", "def", "has no `async def attempt"),
        ('{"id": name}', '{"id": 1}', 'Task 1 of mine.py is no dict with a text under "id"'),
    ],
)
def test_broken_benchmark_file_is_refused(workspace, old, new, cause):
    (workspace / "mine.py").write_text(OWN_BENCHMARK.replace(old, new).replace("await ", "").replace("async w", "w"))
    done = codeact("eval", "mine.py", "--out", "out", "--noop")
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


# The driver deletes this file as it loads the tasks, so a node can have it only from the driver.
VANISHING_BENCHMARK = """
import os
from codeact_evaluation.api import Verdict

def load(data):
    os.remove("sums.py")
    return [{"id": str(n)} for n in range(4)]

async def attempt(task, trial):
    async with trial.sandbox(for_agent=True):
        await trial.work(f"What is {task['id']} + 1000?")
    return Verdict(trial.said == [f"100{task['id']}"], "It was compared.")
"""


def test_ray_cluster_runs_a_benchmark_file_and_may_lose_a_node(workspace):
    need_root()
    need(importlib.util.find_spec("ray") and shutil.which("ip"), "ray or iproute2 is not installed")
    (workspace / "sums.py").write_text(VANISHING_BENCHMARK)
    script = [sys.executable, ROOT / "tests/support/ray_cluster.py", "eval", "sums.py", "--out", "out"]
    alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    subprocess.run([*alone, *script], check=True, timeout=280)
    assert outcomes(workspace / "out") == dict.fromkeys("0123", "resolved")
