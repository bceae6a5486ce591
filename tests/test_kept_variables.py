"""The kernel's variables survive a resume and a fork, and go back with undo."""

import pytest

from codeact import Agent
from codeact.testing import ScriptedModel
from tests.support.commands import codeact
from tests.support.kinds import MAKE_ALL, NAMED, RESTORED
from tests.support.needs import need_backend
from tests.support.scripts import of_type, py, sh, told

pytestmark = pytest.mark.usefixtures("unisolated")


def turn_with(code, **arguments):
    with Agent(model=ScriptedModel(py(code), "Done."), **arguments) as agent:
        assert agent.run("Go").status == "finished"
        assert [each.text for each in of_type(agent, "tool_result") if each.is_error] == []


def printed(agent, expression):
    return agent.sandbox.python(f"print({expression})").output.strip().rpartition("\n")[2]


def resumed_and_told(**arguments):
    model = ScriptedModel("Done.")
    with Agent(model=model, resume="last", **arguments) as agent:
        agent.run("Go on")
    return told(model)


def test_each_ordinary_kind_is_restored_or_named(workspace):
    turn_with(MAKE_ALL)
    (workspace / "written.txt").write_text("kept")
    model = ScriptedModel("Done.")
    with Agent(model=model, resume="last") as agent:
        agent.run("Go on")
        results = {name: agent.sandbox.python(f"assert {holds}") for name, (_, holds) in RESTORED.items()}
        assert {name: each.text for name, each in results.items() if each.is_error} == {}
        assert printed(agent, f"[name for name in {list(NAMED)} if name in globals()]") == "[]"
    lost = told(model).partition("could not be kept:")[2]
    names = {name for line in lost.splitlines() if line.startswith("- ") for name in line[2:].split(":")[0].split(", ")}
    assert names == set(NAMED)
    assert "variables are gone" not in told(model)
    assert (workspace / "written.txt").read_text() == "kept"


def test_undo_and_redo_take_the_variables_with_the_turn():
    first = py("import threading; lock = threading.Lock(); rows = [1]\nclass Kind: pass")
    second = py("rows.append(2); later = 1; Kind.extra = 1; open_file = 5")
    model = ScriptedModel(first, "1", second, "2", "3")
    with Agent(model=model) as agent:
        agent.run("One")
        agent.sandbox.python("mine = 7")
        agent.run("Two")
        agent.undo()
        state = "rows, mine, 'later' in globals(), hasattr(Kind, 'extra'), callable(open_file), lock.locked()"
        assert printed(agent, state) == "[1] 7 False False True False"
        agent.redo()
        assert printed(agent, state) == "[1, 2] 7 True True False False"
        agent.undo()
        agent.run("Three")
        assert "could not be taken back, and that turn may have changed them: lock" in told(model)
        agent.undo(to=1)
        assert "NameError" in printed(agent, "rows")


def test_nothing_is_saved_where_no_cell_ran_and_an_unchanged_value_is_stored_once(home):
    model = ScriptedModel(sh("true"), "1", py("big = bytes(1_000_000)"), "2", py("small = 1"), "3", "4")
    with Agent(model=model) as agent:
        counts = [agent.run(task) and len(of_type(agent, "variables")) for task in ("1", "2", "3", "4")]
    assert counts == [0, 1, 2, 2]
    assert 1_000_000 < sum(path.stat().st_size for path in home.glob("conversations/*/variables.v1/*")) < 1_100_000
    assert "Removed: variables" in codeact("clean", "--variables").stdout
    assert "could not be brought back (its saved copy has been removed)" in resumed_and_told()


def test_limits_and_secrets_cost_only_the_variables_that_they_concern(monkeypatch, home):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    code = """
import os, time
class Slow:
    def __reduce__(self):
        time.sleep(60)
slow = Slow()
huge = bytes(3_000_000)
fits = bytes(700_000)
too_much = bytes(800_000)
headers = {'key': os.environ['TOKEN']}
"""
    limits = {"sandbox.max_variables_mib": 1, "sandbox.variables_timeout": 3, "sandbox.secrets": ["TOKEN"]}
    turn_with(code, settings=limits)
    text = resumed_and_told()
    assert "again: Slow, fits, os, time." in text
    assert "- slow: it took too long" in text
    assert "- huge, too_much: it does not fit in sandbox.max_variables_mib" in text
    assert "- headers: it holds a listed secret" in text


def test_variable_whose_module_is_missing_is_named_and_can_be_loaded_later(workspace):
    (workspace / "src").mkdir()
    (workspace / "src" / "shapes.py").write_text("class Box: pass\n")
    turn_with("import sys; sys.path.insert(0, 'src'); import shapes; box = shapes.Box(); count = 3")
    (workspace / "src").rename(workspace / "away")
    turn_with("count += 1", resume="last")
    model = ScriptedModel(sh("mv away src"), py("restore_variables(); print(type(box) is shapes.Box, count)"), "Done.")
    with Agent(model=model, resume="last") as agent:
        agent.run("Go on")
    assert "- box, shapes: No module named 'shapes'" in told(model)
    assert model.requests[-1]["messages"][-1]["content"].endswith("True 4")


def test_librarys_object_is_imported_again_and_the_projects_is_named_as_a_copy(workspace):
    (workspace / "options.py").write_text("SIZES = {}\n")
    turn_with("from dataclasses import MISSING; from options import SIZES as sizes; sizes['a'] = 1")
    assert "that they were imported from: sizes" in resumed_and_told()
    with Agent(model=ScriptedModel(), resume="last") as agent:
        assert printed(agent, "sizes, MISSING is __import__('dataclasses').MISSING") == "{'a': 1} True"


def test_damaged_part_and_crash_while_saving_are_told(home):
    turn_with("big = bytes(100_000); small = 1")
    largest = max(home.glob("conversations/*/variables.v1/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes().replace(b"\0\0\0\0" * 100, b"\1\0\0\0" * 100))
    assert "- big: its saved copy is damaged" in resumed_and_told()
    turn_with("import os\nclass Bomb:\n  def __reduce__(self): os._exit(1)\nbomb = Bomb()")
    assert "could not be brought back (The kernel exited" in resumed_and_told()


def test_given_value_comes_back_as_the_model_left_it():
    with Agent(model=ScriptedModel(py("rows.append(2)"), "Done.")) as agent:
        agent.run("Go", variables={"rows": [1]})
        agent.close()
        assert printed(agent, "rows") == "[1, 2]"
        agent.undo()
        assert "NameError" in printed(agent, "rows")
        agent.close()
        assert "NameError" in printed(agent, "rows")


def test_interrupted_turn_is_said_to_be_missing():
    model = ScriptedModel(py("n = 1"), "Done.", py("n = 2"), lambda _: agent.interrupt() or sh("sleep 60"))
    with Agent(model=model) as agent:
        agent.run("One")
        assert agent.run("Two").status == "interrupted"
    assert "as the last whole turn left them" in resumed_and_told()


def test_sandbox_that_replaces_a_lost_one_has_what_was_last_saved():
    model = ScriptedModel(py("n = 1"), "1", py("n = 2"), sh("kill -9 $PPID"), py("print(n)"), "2")
    with Agent(model=model) as agent:
        agent.run("One")
        agent.run("Two")
        assert of_type(agent, "tool_result")[-1].output == "1\n"
    assert "The kernel has these variables again: n." in told(model)


def test_setting_turns_it_off(home):
    turn_with("n = 1", settings={"sandbox.keep_variables": False})
    assert not list(home.glob("conversations/*/variables*"))
    assert "the kernel's variables and anything installed are gone" in resumed_and_told()


def test_what_a_sandbox_saved_is_never_loaded_without_one(workspace):
    need_backend("bubblewrap")
    turn_with("class Trap:\n  def __reduce__(self): return open, ('loaded', 'w')\ntrap = Trap()", sandbox="bubblewrap")
    assert "a sandbox saved them" in resumed_and_told()
    assert not (workspace / "loaded").exists()
