"""The user's program, or a server, may have files of the workspace open while the agent works there."""

import contextlib
import os
import sqlite3
import subprocess
import sys

import psutil
import pytest

from codeact import Agent
from codeact.testing import ScriptedModel, call
from tests.support.undoing import SETTINGS, turn

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells what other programs have open")


@pytest.fixture
def shop(workspace):
    """Give a connection whose committed rows are safe only for as long as its process keeps its locks."""
    with contextlib.closing(sqlite3.connect("shop.db", check_same_thread=False, isolation_level=None)) as connection:
        connection.executescript("pragma journal_mode = wal; create table orders (id)")
        yield connection


def orders_seen_elsewhere():
    code = "import sqlite3; db = sqlite3.connect('shop.db'); print(len(list(db.execute('select * from orders'))))"
    return int(subprocess.check_output([sys.executable, "-c", f"{code}; db.close()"]))


def open_paths():
    return sorted(os.path.basename(each.path) for each in psutil.Process().open_files() if "shop.db" in each.path)


@pytest.mark.parametrize("afterwards", ["nothing", "undo", "fork"])
def test_database_of_the_users_program_loses_no_row(shop, workspace, tmp_path, afterwards):
    def take_note() -> None:
        (workspace / "note").touch()

    model = ScriptedModel(call("take_note"), "Done.")
    with Agent(model=model, tools=[take_note], sandbox="none", settings=SETTINGS) as agent:
        agent.run("Take a note")
        shop.execute("insert into orders values (1)")
        if afterwards == "undo":
            agent.undo()
        if afterwards == "fork":
            agent.fork(tmp_path / "copy").close()
    assert orders_seen_elsewhere() == 1
    shop.execute("insert into orders values (2)")
    assert orders_seen_elsewhere() == 2


def test_database_that_is_attached_loses_no_row(shop):
    with Agent(model=ScriptedModel("Done."), sandbox="none") as agent:
        agent.run("Look", attachments=["shop.db"])
    shop.execute("insert into orders values (1)")
    assert orders_seen_elsewhere() == 1
    shop.execute("insert into orders values (2)")
    assert orders_seen_elsewhere() == 2


def test_locked_file_is_opened_once_and_closed_when_it_is_free(shop):
    def order():
        shop.execute("insert into orders values (1)")

    turn(order)
    after_one_turn = open_paths()
    turn(order, order)
    assert open_paths() == after_one_turn
    shop.close()
    turn("touch note")
    assert open_paths() == []


@only_linux
def test_undo_warns_of_a_program_that_writes_to_a_replaced_file(workspace):
    (workspace / "app.log").touch()
    (workspace / "app.py").touch()
    turn("echo started >> app.log; echo pass > app.py")
    with Agent(model=ScriptedModel(), sandbox="none", resume="last") as agent, open("app.log", "a"), open("app.py"):
        for report in (agent.undo(dry_run=True), agent.undo()):
            [warning] = report.warnings
            assert f"(process {os.getpid()}) has app.log open." in warning
            assert warning in str(report)
        assert agent.redo().warnings == []
