import json
from collections import Counter

import pytest

from evaluation.benchmarks import everyday
from evaluation.speed.server import bash, cell
from tests.support.commands import codeact
from tests.support.needs import need_backend


def outcomes(folder):
    rows = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return {row["id"]: row["outcome"] for row in rows}


def test_each_set_has_two_tasks_of_each_kind():
    counts = Counter(tuple(task["id"].split("-")[:2]) for task in everyday.load(None))
    assert counts == {(name, kind): 2 for name in everyday.SETS for kind in ("files", "csv", "bug", "git", "tools")}


@pytest.mark.parametrize(("mode", "outcome"), [("oracle", "resolved"), ("noop", "failed")])
def test_reference_solutions_pass_and_doing_nothing_fails(workspace, mode, outcome):
    need_backend("docker")
    done = codeact("eval", "everyday", "--out", "out", f"--{mode}", "--workers", 4)
    assert list(outcomes(workspace / "out").values()) == [outcome] * 20, done.stderr


def test_answer_ends_the_task_and_changing_the_test_does_not_pass(model, workspace):
    total = "sum(each.amount for each in list_invoices() if not each.is_paid)"
    model.script(bash("echo > test_stats.py"), "Fixed.", cell(total), lambda _: f"It is {model.results()[0]}")
    codeact("eval", "everyday", "--out", "out", "--ids", "*-mean", "tuning-tools-i*")
    assert outcomes(workspace / "out") == {"tuning-bug-mean": "failed", "tuning-tools-invoices": "resolved"}
    assert len(model.requests) == 4
