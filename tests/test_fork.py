"""A fork begins with another conversation's history and variables, and then goes its own way."""

import pytest

from codeact import Agent, ConfigError, StorageError
from codeact.testing import ScriptedModel
from evaluation.speed.server import bash, cell
from tests.support.commands import codeact, events_of
from tests.support.scripts import GIT, py, sh, shell, told

pytestmark = pytest.mark.usefixtures("unisolated")


def test_fork_has_the_history_variables_and_tools_and_leaves_its_source_alone():
    def double(n: int) -> int:
        return 2 * n

    model = ScriptedModel(py("rows = [1]"), "One.", py("rows.append(double(4)); print(rows)"), "Fork.", "Source.")
    with Agent(model=model, tools=[double]) as agent:
        agent.run("First")
        with agent.fork() as fork:
            assert (fork.conversation != agent.conversation, fork.workspace) == (True, agent.workspace)
            assert fork.run("In the fork").answer == "Fork."
            assert "First" in told(model)
            assert model.requests[-1]["messages"][-1]["content"] == "[1, 8]"
        agent.run("In the source")
        assert "In the fork" not in told(model)
        assert agent.sandbox.python("rows").output == "[1]\n"


def test_fork_from_an_earlier_turn_takes_its_copy_back_too(workspace, tmp_path):
    shell(
        f"git init -q . && echo data/ > .gitignore && mkdir data && ln -s /etc link && git add . && {GIT} commit -qm 0",
        workspace,
    )
    steps = [
        [py(f"n = {n}"), sh(f"echo {n} | tee a new{n} data/log; git add .; {GIT} commit -qm {n}")] for n in (1, 2, 3)
    ]
    model = ScriptedModel(steps[0], "1", steps[1], "2", steps[2], "3", "Shared.", sh("touch own"), "Copied.")
    copy = tmp_path / "deep" / "copy"
    with Agent(model=model) as agent:
        agent.run("First")
        agent.run("Undone")
        agent.undo(git=True)
        agent.run("Third")
        with agent.fork(turn=1) as fork:
            fork.run("Go on")
            assert "The files have not gone back" in told(model)
            assert ("Third" in told(model), fork.sandbox.python("n").output) == (False, "1\n")
        with agent.fork(copy, turn=1) as fork:
            assert shell("cat a; ls; git log --format=%s; git status -s", copy).split() == [
                "1",
                "a",
                "data",
                "link",
                "new1",
                "1",
                "0",
            ]
            notices = [each.text for each in fork.stream("Go on") if each.type == "notice"]
            assert any("could not be taken back: data/log" in each for each in notices)
            assert fork.undo().deleted == ["own"]
            with pytest.raises(StorageError, match="in another folder before a fork"):
                fork.undo()
    assert (copy / "link").is_symlink()
    assert shell("cat a; git log --format=%s", workspace).split() == ["3", "3", "1", "0"]


def test_fork_of_a_worktree_is_a_repository_of_its_own(workspace, tmp_path):
    shell(
        f"git init -q -b main . && touch a && git add . && {GIT} commit -qm first && git worktree add -qb side ../side",
        workspace,
    )
    shell("touch staged && git add staged", tmp_path / "side")
    with Agent(model=ScriptedModel(), workspace=tmp_path / "side") as agent:
        agent.fork(tmp_path / "copy").close()
    assert shell("git status -sb", tmp_path / "copy") == "## side\nA  staged\n"
    shell(f"{GIT} commit -qm second && git fsck", tmp_path / "copy")
    assert shell("git log --format=%s side", workspace) == "first\n"


def test_git_in_a_fork_never_reaches_the_original(workspace, tmp_path):
    commit = f"{GIT} commit -q --allow-empty -m"
    add_submodule = "git -c protocol.file.allow=always submodule -q add ../library sub"
    shell(f"git init -q library && cd library && {commit} first", tmp_path)
    shell(f"git init -q . && {commit} first && git worktree add -q ../side", workspace)
    shell(f"{add_submodule} && {commit} second && git worktree add -q inner", tmp_path / "side")
    with (
        Agent(model=ScriptedModel("Done."), workspace=tmp_path / "side") as agent,
        agent.fork(tmp_path / "copy") as fork,
    ):
        assert any("git is off in inner" in each.text for each in fork.stream("Go") if each.type == "notice")
    shell(f"cd sub && {commit} forked && cd ../inner && {commit} forked", tmp_path / "copy")
    assert shell("git -C sub log --format=%s", tmp_path / "copy") == "forked\nfirst\n"
    assert "forked" not in shell("git log --all; git -C sub log --all", tmp_path / "side")


def test_bad_turn_or_folder_is_refused_and_leaves_nothing(workspace, tmp_path, home):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "mine").touch()
    with Agent(model=ScriptedModel("Done.")) as agent:
        agent.run("Go")
        for arguments, reason in [
            ({"turn": 2, "workspace": tmp_path / "new"}, "they go from 1 to 1"),
            ({"turn": "1"}, "no turn '1'"),
            ({"workspace": tmp_path / "taken"}, "not an empty folder"),
            ({"workspace": workspace / "inside"}, "is in the workspace"),
        ]:
            with pytest.raises(ConfigError, match=reason):
                agent.fork(**arguments)
    with pytest.raises(ConfigError, match="not both"):
        Agent(resume="last", fork="last")
    assert (len(list(home.glob("conversations/*"))), (tmp_path / "new").exists()) == (1, False)


def test_flag_forks_a_conversation_that_is_in_use_and_starts_its_own_bill(agent, model):
    model.script(cell("n = 41"), "One.", cell("print(n + 1)"), "Two.")
    agent.run("First")
    result = events_of(codeact("run", "Second", "--fork", "last", "--json").stdout)[-1]
    assert (model.results()[-1], result["usage"]["input_tokens"]) == ("42", 200)
    assert result["conversation"] != agent.conversation


def test_slash_fork_goes_on_in_the_copy(model, workspace, tmp_path):
    model.script(bash("touch one"), "One.", bash("touch two"), "Two.", bash("touch three"), "Three.")
    done = codeact(stdin=b"First\nSecond\n/fork 1 ../other one\nThird\n")
    assert done.returncode == 0, done.stdout
    assert sorted(path.name for path in (tmp_path / "other one").iterdir()) == ["one", "three"]
    assert sorted(path.name for path in workspace.iterdir()) == ["one", "two"]
