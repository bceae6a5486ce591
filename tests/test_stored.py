"""What users stored with a release. These files never change, and must always open."""

import hashlib
import shutil
import sys
from pathlib import Path

import pytest

from codeact import Agent, Plan
from codeact.testing import ScriptedModel
from tests.support.commands import ROOT, codeact
from tests.support.needs import need_root
from tests.support.undoing import shell

STORED = ROOT / "tests" / "stored"


def test_turn_can_still_be_undone(workspace, home):
    store = home / "checkpoints" / f"{hashlib.sha256(bytes(workspace)).hexdigest()[:16]}.v1"
    shutil.copytree(STORED / "undo-1" / "objects", store)
    (log := home / "conversations" / "old" / "events.jsonl").parent.mkdir(parents=True)
    log.write_text((STORED / "undo-1" / "log.jsonl").read_text().replace("/project", str(workspace)))
    (workspace / "a.txt").write_text("after\n")
    assert "-before\n+after" in codeact("diff").stdout
    assert "holds nothing of git" in codeact("undo", "--force").stdout
    assert (workspace / "a.txt").read_text() == "before\n"


@pytest.fixture
def workspace_of_version_2(home, monkeypatch):
    """A version 2 snapshot holds its workspace's path, and its files' owner, who was root."""
    need_root()
    path = Path("/tmp/codeact-stored-undo-2")
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    monkeypatch.chdir(path)
    shutil.copytree(STORED / "undo-2", home, dirs_exist_ok=True)
    yield path
    shutil.rmtree(path)


def test_turn_in_a_version_2_store_can_still_be_undone(workspace_of_version_2):
    shell("echo after > a.txt")
    assert "-before\n+after" in codeact("diff").stdout
    assert codeact("undo").returncode == 0
    assert shell("cat link; wc -l < long; git log --format=%s; git fsck").split() == ["before", "50000", "first"]


def test_plan():
    assert Plan.load(STORED / "plan-1.json").steps[1].tool_call.page == {"step_index_zero_indexed": 0}


def test_evaluation():
    assert "2 of 2 resolved" in codeact("compare", STORED / "evaluation-1", STORED / "evaluation-1").stdout


def test_variables(unisolated, workspace, home):
    folder = shutil.copytree(STORED / "variables-1", home / "conversations" / "old")
    (folder / "events.jsonl").write_text((folder / "events.jsonl").read_text().replace("/project", str(workspace)))
    with Agent(model=ScriptedModel(), resume="old") as agent:
        assert agent.sandbox.python("json.dumps(rows), rows is same, len(large)").output == "('[1]', True, 17000)\n"
        # Code is kept only for the version of Python that made it.
        assert ("6" if sys.version_info[:2] == (3, 11) else "NameError") in agent.sandbox.python("double(3)").output
