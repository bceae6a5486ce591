"""What users stored with a release. These files never change, and must always open."""

import hashlib
import shutil

from codeact import Plan
from tests.support.commands import ROOT, codeact

STORED = ROOT / "tests" / "stored"


def test_turn_can_still_be_undone(workspace, home):
    store = home / "checkpoints" / f"{hashlib.sha256(bytes(workspace)).hexdigest()[:16]}.v1"
    shutil.copytree(STORED / "undo-1" / "objects", store)
    (log := home / "conversations" / "old" / "events.jsonl").parent.mkdir(parents=True)
    log.write_text((STORED / "undo-1" / "log.jsonl").read_text().replace("/project", str(workspace)))
    (workspace / "a.txt").write_text("after\n")
    assert "-before\n+after" in codeact("diff").stdout
    codeact("undo", "--force")
    assert (workspace / "a.txt").read_text() == "before\n"


def test_plan():
    assert Plan.load(STORED / "plan-1.json").steps[1].tool_call.page == {"step_index_zero_indexed": 0}


def test_evaluation():
    assert "2 of 2 resolved" in codeact("compare", STORED / "evaluation-1", STORED / "evaluation-1").stdout
