"""A program that embeds an agent is neither stalled, nor left with processes, nor misled."""

import asyncio
import contextvars
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel

from codeact import (
    Agent,
    ConfigError,
    Delta,
    Reply,
    Sandbox,
    SandboxError,
    StorageError,
    ToolManager,
    ToolResult,
    chain,
    watch,
    with_planning,
)
from codeact.config.schema import Settings
from codeact.masking import DeltaBuffer, Masker
from codeact.testing import ScriptedModel, call, using
from evaluation.speed import server
from tests.support.commands import COMMAND, ROOT, processes_with, wait_until
from tests.support.needs import need_backend
from tests.support.plans import plan, step

pytestmark = pytest.mark.usefixtures("unisolated")


def bash(command):
    return call("execute_bash", command=command)


def last_result(request):
    return request["messages"][-1]["content"]


def is_running(pid):
    return os.path.exists(f"/proc/{pid}")


def in_shell(script):
    """Run a line of bash in which `codeact` is our command."""
    line = f'codeact() {{ {sys.executable} -m codeact "$@"; }}; set -o pipefail; {script}'
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.parametrize(
    ("ending", "status", "complaint"),
    [
        ("2>&1 | head -1", 0, ""),
        ("--json 2>&1 | head -1", 0, ""),
        (">&- 2>&- <&-", 0, ""),
        ("> /dev/full", 1, "The output could not be written: No space left on device"),
    ],
)
def test_run_does_its_work_whatever_becomes_of_its_output(model, workspace, ending, status, complaint):
    model.script(server.bash("seq 20"), server.bash("touch made"), "Done.")
    done = in_shell(f"codeact run Go {ending}")
    assert (done.returncode, (workspace / "made").exists()) == (status, True)
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_other_commands_survive_a_full_output_too():
    done = in_shell("codeact config > /dev/full")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)


def test_sigterm_ends_a_run_whose_reader_has_stalled(model, home):
    model.script(server.reply("x" * 500_000, server.bash("true")), "Done.")
    command = [*COMMAND, "run", "Go", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        wait_until(lambda: any(path.stat().st_size > 500_000 for path in home.glob("conversations/*/events.jsonl")))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130


def test_validators_may_use_a_sandbox():
    with Sandbox() as box:
        Shouted = Annotated[str, AfterValidator(lambda text: box.exec("tr a-z A-Z", stdin=text).output)]

        class Answer(BaseModel):
            text: Shouted

        def echo(text: Shouted) -> str:
            return text

        def lower(word: str) -> str:
            return word.lower()

        @with_planning(tools=[echo])
        def app(question: str) -> Answer:
            raise NotImplementedError

        model = ScriptedModel([call("echo", text="a"), call("chained", word="b")], '{"text": "c"}')
        with Agent(model=model, tools=[echo, chain(lower, echo, name="chained")], output_type=Answer) as agent:
            assert [agent.run("Go").answer.text, agent.run().answer.text] == ["C", "C"]
            assert [event.output for event in agent.events() if event.type == "tool_result"] == ["A", "B"]
        with using(ScriptedModel(plan(step("echo", text="d")), '{"text": "e"}')):
            assert watch(app("Why?")).text == "E"


def test_slow_iterator_holds_up_no_other_agent():
    has_begun = threading.Event()
    release = threading.Event()

    def slowly(number):
        has_begun.set()
        assert release.wait(60)
        return number

    def numbers() -> object:
        return map(slowly, [1, 2])

    slow = Agent(model=ScriptedModel(call("numbers"), last_result), tools=[numbers])
    with slow, Agent(model=ScriptedModel("Quick.")) as quick, ThreadPoolExecutor() as pool:
        running = pool.submit(slow.run, "Go")
        assert has_begun.wait(60)
        assert quick.run("Go").answer == "Quick."
        release.set()
        assert running.result().answer == "[1,2]"


@pytest.mark.parametrize(("passes_context", "outcome"), [(False, "copy_context"), (True, "Read-only file system")])
def test_tool_cannot_get_round_read_only_through_a_thread_pool(workspace, passes_context, outcome):
    need_backend("bubblewrap")

    def write() -> str:
        arguments = (ToolManager(["ShellTool"]).execute, "ShellTool", {"command": "touch made"})
        with ThreadPoolExecutor() as pool:
            return pool.submit(*([contextvars.copy_context().run] if passes_context else []), *arguments).result()

    model = ScriptedModel(call("write"), last_result)
    with Agent(model=model, tools=[write], sandbox="bubblewrap", settings={"sandbox.read_only": True}) as agent:
        assert outcome in agent.run("Go").answer
    assert not (workspace / "made").exists()


def test_close_ends_the_queued_run_too(workspace):
    model = ScriptedModel(bash("echo $PPID > worker; touch began; sleep 600"), bash("touch late"), "Done.")
    agent = Agent(model=model)

    async def main():
        first = asyncio.ensure_future(agent.arun("First"))
        second = asyncio.ensure_future(agent.arun("Second"))
        await asyncio.to_thread(wait_until, (workspace / "began").exists)
        await agent.aclose()
        return [(await each).status for each in (first, second)]

    assert asyncio.run(main()) == ["interrupted", "interrupted"]
    assert len(model.requests) == 1
    assert not is_running((workspace / "worker").read_text().strip())


def test_tool_that_outlives_close_cannot_start_the_sandbox_again(workspace):
    release = threading.Event()
    outcomes = []

    def late() -> None:
        agent.interrupt()
        release.wait(60)
        with pytest.raises(ValueError, match="has been closed") as refusal:
            ToolManager(["ShellTool"]).execute("ShellTool", {"command": "touch made"})
        outcomes.append(refusal)

    with Agent(model=ScriptedModel(call("late")), tools=[late]) as agent:
        agent.run("Go")
    release.set()
    wait_until(lambda: outcomes or (workspace / "made").exists())
    assert not (workspace / "made").exists()


def mcp_settings(marker):
    arguments = ["-X", marker, str(ROOT / "tests" / "support" / "mcp_server.py")]
    return {"mcp.servers": {"sums": {"command": sys.executable, "args": arguments}}}


def test_sandbox_that_cannot_start_leaves_no_server(tmp_path):
    box = Sandbox(settings={**mcp_settings(str(tmp_path)), "sandbox.read_only": True})
    with pytest.raises(SandboxError), box:
        pass
    assert processes_with(str(tmp_path)) == []


def test_dropped_agent_is_closed_but_not_while_its_sandbox_is_held(tmp_path):
    agent = Agent(model=ScriptedModel("Done."), settings=mcp_settings(str(tmp_path)))
    conversation = agent.run("Go").conversation
    box = agent.sandbox
    worker = box.exec("echo $PPID").output.strip()
    del agent
    gc.collect()
    assert (box.exec("echo $PPID").output.strip(), len(processes_with(str(tmp_path)))) == (worker, 1)
    del box
    wait_until(lambda: not is_running(worker) and not processes_with(str(tmp_path)))
    wait_until(lambda: can_resume(conversation))


def can_resume(conversation):
    try:
        Agent(model=ScriptedModel(), resume=conversation).close()
    except StorageError:
        return False
    return True


def test_agents_can_be_built_from_threads_with_one_tool_file(tmp_path):
    path = tmp_path / "threaded_tools.py"
    path.write_text("import time\nfrom codeact import tool\ntime.sleep(0.05)\n@tool\ndef one() -> int:\n    return 1\n")
    stdout = sys.stdout
    search_path = list(sys.path)
    with ThreadPoolExecutor(8) as pool:
        listings = list(pool.map(lambda _: Agent(model=ScriptedModel(), tools=[path]).describe_tools(), range(8)))
    assert all("def one()" in each for each in listings)
    assert (sys.stdout, sys.path) == (stdout, search_path)


def test_tool_files_are_guarded_for_each_agent_that_loads_them_and_for_no_other(workspace):
    need_backend("bubblewrap")
    (workspace / "guarded_helper.py").write_text("ONE = 1\n")
    (workspace / "guarded_tools.py").write_text("import guarded_helper\ndef one() -> int: ...\nTOOLS = [one]\n")
    writable = []
    for tools in ([workspace / "guarded_tools.py"], [], [workspace / "guarded_tools.py"]):
        with Sandbox(backend="bubblewrap", tools=tools) as box:
            writable.append(box.exec("for f in *.py; do [ -w $f ] && echo $f; done").output.split())
    assert writable == [[], ["guarded_helper.py", "guarded_tools.py"], []]


def test_stream_runs_once():
    model = ScriptedModel("One.", "Two.")
    with Agent(model=model) as agent:
        stream = agent.stream("Go")
        assert list(stream)[-1].answer == "One."
        with pytest.raises(ConfigError, match="can be read only once"):
            list(stream)
    assert len(model.requests) == 1


def test_users_result_with_exit_code_minus_one_is_an_ordinary_one():
    def job() -> ToolResult:
        return ToolResult(exit_code=-1)

    with Agent(model=ScriptedModel(*(call("job") for _ in range(9))), tools=[job]) as agent:
        assert agent.run("Go").status == "stuck"
        assert {event.state for event in agent.events() if event.type == "tool_result"} == {"done"}


def test_profiles_limit_on_results_holds_for_every_tool():
    def text() -> str:
        return "x" * 9000

    def result() -> ToolResult:
        return ToolResult(output="x" * 9000)

    settings = {"llm.small.model": "openai/small", "llm.small.max_message_chars": 600}
    calls = [call("text"), call("result"), bash("seq 2000")]
    for at_start in (True, False):
        chosen = {**settings, "agent.llm_config": "small"} if at_start else settings
        with Agent(model=ScriptedModel(calls, "Done."), tools=[text, result], settings=chosen) as agent:
            agent.start()
            agent.set_model("small")
            agent.run("Go")
            sizes = [len(event.output) for event in agent.events() if event.type == "tool_result"]
        assert len(sizes) == 3
        assert max(sizes) < 1700


@pytest.mark.parametrize(("approve", "outcome"), [("die()", "[Not run]"), ("True", "[Outcome unknown")])
def test_kill_while_a_call_awaits_approval_is_not_taken_for_one_in_the_call(approve, outcome):
    program = f"""
import os, codeact, codeact.testing as testing
def die() -> None: os.kill(os.getpid(), 9)
model = testing.ScriptedModel(testing.call("die"))
settings = {{"security.confirmation_mode": True}}
codeact.Agent(model=model, tools=[die], approve=lambda call: {approve}, settings=settings).run("Go")
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -9
    with Agent(model=ScriptedModel("Done."), resume="last") as agent:
        agent.run()
        (result,) = [event for event in agent.events() if event.type == "tool_result"]
    assert result.text.startswith(outcome)
    assert result.state == ("lost" if approve == "True" else "interrupted")


def test_traceback_of_a_users_tool_is_in_the_logger(caplog):
    def broken() -> int:
        return 1 // 0

    with Agent(model=ScriptedModel(call("broken"), last_result), tools=[broken]) as agent:
        assert agent.run("Go").answer.startswith("ZeroDivisionError")
    assert "return 1 // 0" in caplog.text


def test_secret_that_is_split_across_deltas_is_masked(model):
    model.script(server.trickle(["The key is sk-te", "st-k", "ey-1234, not sk-", "other or sk"]))
    with Agent() as agent:
        text = "".join(event.text for event in agent.stream("Go") if event.type == "delta")
    assert text.startswith("The key is <secret ")
    assert text.endswith(">, not sk-other or sk")


@given(st.lists(st.sampled_from(["abababab", "ab", "a", "b", " ", "ababababc"])), st.lists(st.integers(0, 40)))
def test_deltas_join_to_the_masked_text_wherever_they_are_cut(words, cuts):
    masker = Masker(Settings.model_validate({"llm": {"api_key": "abababab"}, "search": {"api_key": "ababababc"}}))
    text = "".join(words)
    edges = [0, *sorted(cuts), None]
    buffer = DeltaBuffer(masker)
    events = [*(Delta(text=text[start:end]) for start, end in itertools.pairwise(edges)), Reply()]
    released = [masker.masked(each) for event in events for each in buffer.release(event)]
    assert "".join(each.text for each in released) == masker.masked(text)
