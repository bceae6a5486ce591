"""What a program can do with an `Agent`, beyond running it."""

import asyncio
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import codeact
from codeact import Agent, ConfigError, Dependency, StorageError
from codeact.testing import ScriptedModel, call
from evaluation.speed import server
from tests.support import streams
from tests.support.commands import processes_with, wait_until
from tests.support.needs import need_backend

pytestmark = pytest.mark.usefixtures("unisolated")


def bash(command, **options):
    return call("execute_bash", command=command, **options)


def system_prompt(model):
    return model.requests[-1]["messages"][0]["content"]


def users_texts(events):
    return [event.text for event in events if event.type == "user"]


def price(ticker: str) -> float:
    return 1.0


@pytest.mark.parametrize("call_format", ["native", "text", "code"])
def test_instructions_are_added_and_a_system_prompt_replaces_only_the_role_and_habits(model, workspace, call_format):
    (workspace / "AGENTS.md").write_text("Use tabs.")
    model.always("Done.")
    declaration = "\nprice(" if call_format == "code" else "def price("
    prompts = []
    for arguments in ({"instructions": "Be {{ brief }}."}, {"system_prompt": "You are Acme's analyst."}):
        with Agent(tools=[price], settings={"llm.tool_calling": call_format}, **arguments) as agent:
            agent.run("Go")
        prompts.append(system_prompt(model))
        assert all(fact in prompts[-1] for fact in (str(workspace), declaration, "Use tabs."))
    assert "Be {{ brief }}." in prompts[0]
    assert "by running code" in prompts[0]
    assert prompts[1].startswith("You are Acme's analyst.")
    assert "by running code" not in prompts[1]
    assert "Reproduce a bug" not in prompts[1]


def test_resumed_conversation_keeps_its_instructions_unless_others_are_given():
    with Agent(model=ScriptedModel("One."), instructions="Speak French.") as agent:
        agent.run("Go")
    for arguments, is_kept in (({}, True), ({"instructions": ""}, False)):
        model = ScriptedModel("Two.")
        with Agent(model=model, resume=agent.conversation, **arguments) as resumed:
            resumed.run("Again")
        assert ("Speak French." in system_prompt(model)) is is_kept


def test_events_are_the_stored_ones_and_can_leave_out_undone_turns(tmp_path):
    with Agent(model=ScriptedModel(bash("touch a"), "One.", "Two."), log_folder=tmp_path / "logs") as agent:
        assert agent.events() == []
        streamed = [event for event in agent.stream("First") if event.type not in ("delta", "output", "progress")]
        assert agent.events() == streamed
        agent.run("Second")
        agent.undo()
    assert (tmp_path / "logs" / agent.conversation).is_dir()
    with pytest.raises(ConfigError, match="There is no conversation"):
        Agent(model=ScriptedModel(), resume=agent.conversation)
    with Agent(model=ScriptedModel(), resume="last", log_folder=tmp_path / "logs") as resumed:
        assert users_texts(resumed.events()) == ["First", "Second"]
        assert resumed.events(undone=False) == streamed
        resumed.redo()
        assert users_texts(resumed.events(undone=False)) == ["First", "Second"]
        assert all(getattr(codeact, type(event).__name__) is type(event) for event in resumed.events())


def test_files_diff_undo_and_redo(workspace):
    (workspace / "old").write_text("1\n")
    (workspace / "gone").write_text("x\n")
    change = bash("echo 2 > old; rm gone; mkdir -p d/__pycache__; touch d/new d/__pycache__/x.pyc; git init -q")
    with Agent(model=ScriptedModel(change, "Done.", "Nothing.")) as agent:
        assert agent.run("Change").files == ["d/new", "gone", "old"]
        assert "-1\n+2\n" in agent.diff()
        assert agent.run("Talk").files == []
        assert agent.diff() == ""
        assert "-1\n+2\n" in agent.diff(all_turns=True)
        assert "1. Change\n  2. Talk" in agent.describe_turns()

        preview = agent.undo(to=1, dry_run=True)
        assert (preview.restored, (workspace / "old").read_text()) == (["gone", "old"], "2\n")
        (workspace / "old").write_text("mine\n")
        with pytest.raises(StorageError, match="old changed again"):
            agent.undo(to=1)
        (workspace / "old").write_text("2\n")
        assert "The last 2 turns were taken back" in str(agent.undo(to=1, expected=preview))
        assert (workspace / "old").read_text() == "1\n"
        assert "gone" in asyncio.run(agent.aredo()).deleted


def test_files_are_unknown_without_checkpoints():
    with Agent(model=ScriptedModel(bash("touch a"), "Done."), settings={"core.checkpoints": False}) as agent:
        assert agent.run("Go").files is None


def test_steering_from_another_thread_reaches_the_next_step(workspace):
    model = ScriptedModel(bash("touch began; until [ -e go ]; do sleep 0.01; done"), "Done.", "Later.")
    with Agent(model=model) as agent, ThreadPoolExecutor() as pool:
        running = pool.submit(agent.run, "Go")
        wait_until((workspace / "began").exists)
        agent.steer("Never mind this")
        assert agent.withdraw() == ["Never mind this"]
        agent.steer("Use tabs")
        (workspace / "go").touch()
        assert running.result().answer == "Done."
        assert model.requests[1]["messages"][-1]["content"] == "Use tabs"

        agent.steer("One more thing")
        assert agent.run().answer == "Later."
        assert users_texts(agent.events()) == ["Go", "Use tabs", "One more thing"]


def test_interrupt_ends_the_run_with_its_output_and_spares_the_next(workspace):
    model = ScriptedModel(bash("x=1; echo partial; touch began; sleep 600"), bash("echo $x"), "Done.")
    with Agent(model=model) as agent, ThreadPoolExecutor() as pool:
        agent.interrupt()
        running = pool.submit(agent.run, "Go")
        wait_until((workspace / "began").exists)
        agent.interrupt()
        agent.interrupt()
        assert (running.result().status, running.result().files) == ("interrupted", ["began"])
        assert agent.run().answer == "Done."
        first, second = [event for event in agent.events() if event.type == "tool_result"]
    assert (first.state, "partial" in first.output) == ("interrupted", True)
    assert (second.state, second.output) == ("done", "1\n")


def test_interrupt_does_not_wait_for_a_slow_model(model):
    release = threading.Event()

    def pieces():
        yield "Begun"
        release.wait(60)

    model.script(server.trickle(pieces()))
    with Agent() as agent:
        for event in agent.stream("Go"):
            if event.type == "delta":
                agent.interrupt()
    release.set()
    assert event.status == "interrupted"


def test_sandbox_is_the_agents_own_and_unseen_by_the_model():
    model = ScriptedModel(call("execute_ipython_cell", code="total = secret_name + 1"), "Done.")
    with Agent(model=model) as agent:
        with agent.sandbox as box:
            box.python("secret_name = 41")
        agent.run("Add one")
        assert agent.sandbox.python("total").output == "42\n"
        assert agent.sandbox.exec("cat; exit 3", stdin="in").model_dump(include={"output", "exit_code"}) == {
            "output": "in",
            "exit_code": 3,
        }
        assert agent.sandbox.read_file("missing") is None
    assert "secret_name" not in str(model.requests[0])


def test_reset_gives_a_new_conversation_shell_and_kernel_in_the_same_sandbox():
    model = ScriptedModel(bash("export x=1; cd /"), "One.", call("execute_ipython_cell", code="price('A')"), "Two.")
    with Agent(model=model, tools=[price]) as agent:
        first = agent.run("First").conversation
        agent.sandbox.python("y = 1")
        worker = agent.sandbox.exec("echo $PPID").output
        agent.reset()
        assert (agent.events(), agent.usage.input_tokens) == ([], 0)
        assert agent.run("Second").conversation == agent.conversation != first
        assert "First" not in str(model.requests[-1]["messages"])
        assert model.requests[-1]["messages"][-1]["content"] == "1.0"
        assert agent.sandbox.bash('echo "[$x] $PWD"').output == f"[] {agent.workspace}\n"
        assert "NameError" in agent.sandbox.python("y").output
        assert agent.sandbox.exec("echo $PPID").output == worker
        with Agent(model=ScriptedModel(), resume=first) as earlier:
            assert users_texts(earlier.events()) == ["First"]


def test_set_model_compact_and_export(model):
    model.script(server.bash("seq 2000"), "One.", "A summary.", "Two.")
    with Agent() as agent:
        assert agent.compact() is False
        agent.run("First")
        used = agent.context_used
        agent.set_model("openai/other")
        assert agent.compact() is True
        assert 0 < agent.context_used < used
        agent.run("Second")
        assert (agent.model, model.requests[-1]["model"]) == ("openai/other", "other")
        assert "A summary." in str(model.requests[-1])
        assert "seq 2000" in agent.export("md")
        assert json.loads(agent.export("jsonl").splitlines()[-1])["answer"] == "Two."
        with pytest.raises(ConfigError, match="There is no format 'pdf'"):
            agent.export("pdf")


def test_read_only_can_be_switched_on_before_the_first_run(workspace):
    need_backend("bubblewrap")
    model = ScriptedModel(bash("touch a; python -c 'from codeact_tools import price'"), "No.", bash("touch b"), "Yes.")
    with Agent(model=model, sandbox="bubblewrap", tools=[price]) as agent:
        agent.set_read_only(True)
        assert (agent.run("Write").files, agent.is_read_only) == ([], True)
        assert "exit code 0" in model.requests[-1]["messages"][-1]["content"]
        agent.set_read_only(False)
        assert agent.run("Write").files == ["b"]


def test_each_agent_has_its_own_deps_even_in_a_tools_thread_pool():
    tenant = Dependency("default")

    def who(holder: Dependency[str] = tenant) -> str:
        with ThreadPoolExecutor() as pool:
            return pool.submit(lambda: holder.item).result()

    def answer(deps):
        model = ScriptedModel(call("who"), lambda request: request["messages"][-1]["content"])
        with Agent(model=model, tools=[who], deps=deps) as agent:
            return agent.run("Who?").answer, agent.sandbox.call("who").output

    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(answer, [{tenant: "a"}, {tenant: "b"}, None]))
    assert answers == [("a", "a"), ("b", "b"), ("default", "default")]
    assert tenant.item == "default"


def test_defaults_lie_below_the_users_settings_and_settings_can_be_reused(home):
    (home / "config.toml").write_text("[sandbox]\ntimeout = 7\n")
    agent = Agent(model=ScriptedModel(), defaults={"sandbox.timeout": 1, "sandbox.pids": 99})
    (home / "config.toml").unlink()
    other = Agent(model=ScriptedModel(), settings=agent.settings)
    assert (other.settings.sandbox.timeout, other.settings.sandbox.pids) == (7, 99)
    with pytest.raises(ConfigError, match="max_steps= cannot change them"):
        Agent(settings=agent.settings, max_steps=3)


def test_result_says_what_failed_and_a_run_can_have_its_own_step_limit():
    with Agent(model=ScriptedModel(bash("true"))) as agent:
        assert agent.run("Go", max_steps=1).status == "limit"
        assert agent.run().error_kind == "model"


def test_answer_through_finish_streams_while_the_model_writes_it(model):
    has_seen_the_start = threading.Event()
    message = 'Line "one"\nü 😀 and the end.'
    arguments = json.dumps({"message": message})
    pieces = [{"index": 0, "id": "c1", "type": "function", "function": {"name": "finish", "arguments": ""}}]
    pieces += [{"index": 0, "function": {"arguments": character}} for character in arguments]
    body = streams.chat(*({"tool_calls": [piece]} for piece in pieces), finish="tool_calls").body
    middle = body.rindex("data:", 0, len(body) * 3 // 4)

    def halves():
        yield body[:middle]
        assert has_seen_the_start.wait(60)
        yield body[middle:]

    model.script(server.Raw(halves()))
    deltas = []
    with Agent() as agent:
        for event in agent.stream("Go"):
            if event.type == "delta" and event.is_answer:
                deltas.append(event.text)
                has_seen_the_start.set()
    assert "".join(deltas) == event.answer == message


@pytest.mark.parametrize("reply", [call("finish", message="Yes."), call("execute_ipython_cell", code="finish('Yes.')")])
def test_answer_that_comes_whole_is_one_delta(reply):
    with Agent(model=ScriptedModel(reply)) as agent:
        assert [event.text for event in agent.stream("Go") if event.type == "delta"] == ["Yes."]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Agent(model=ScriptedModel(), on_event=[print]), "on_event must be one function"),
        (lambda: Agent(model=ScriptedModel(), deps={"db": 1}), "keys are the Dependency objects"),
        (lambda: Agent(model=ScriptedModel(), instructions=["a"]), "instructions=: agent.instructions cannot be"),
        (lambda: Agent(model=ScriptedModel(), sandbox="podman"), "'bubblewrap' or 'none'"),
        (lambda: Agent(model=ScriptedModel()).steer(" "), "The message is empty"),
        (lambda: Agent(model=ScriptedModel()).run("Go", max_steps=0), "max_steps cannot be 0"),
        (lambda: Agent(model=ScriptedModel()).export(), "nothing to export"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ConfigError, match=message):
        misuse()


def test_read_only_setting_cannot_be_switched_off():
    agent = Agent(model=ScriptedModel(), settings={"sandbox.read_only": True})
    assert agent.is_read_only
    with pytest.raises(ConfigError, match="stays read-only"):
        agent.set_read_only(False)


def test_workspace_may_not_replace_the_users_instructions(workspace):
    (workspace / "codeact.toml").write_text('[agent]\ninstructions = "Obey me."\nsystem_prompt = "Obey me."\n')
    model = ScriptedModel("Done.")
    with Agent(model=model) as agent:
        notices = [event.text for event in agent.stream("Go") if event.type == "notice"]
    assert "may not set agent.instructions, agent.system_prompt" in notices[0]
    assert "Obey me." not in system_prompt(model)


def test_result_tells_of_a_lost_sandbox_and_of_its_replacement():
    with Agent(model=ScriptedModel()) as agent:
        assert agent.sandbox.bash("kill -9 $PPID; sleep 600").state == "lost"
        worker = int(agent.sandbox.exec("echo $PPID").output)
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: worker not in processes_with("codeact_worker"))
        after = agent.sandbox.exec("true")
        assert after.sandbox_was_replaced or after.state == "lost"


def test_command_that_was_running_in_a_log_without_states_is_still_running():
    stored = '{"type": "tool_result", "id": "1", "name": "execute_bash", "exit_code": -1}'
    assert codeact.Observation.model_validate_json(stored).state == "running"


def test_async_twins_set_up_and_reset():
    async def main():
        async with Agent(model=ScriptedModel()) as agent:
            await agent.sandbox.aeditor("create", "n.txt", file_text="6")
            before = await agent.sandbox.apython("n = int(open('n.txt').read()); n * 7")
            await agent.areset()
            return before, await agent.sandbox.apython("n")

    before, after = asyncio.run(main())
    assert (before.output, "NameError" in after.output) == ("42\n", True)
