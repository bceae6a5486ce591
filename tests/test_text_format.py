import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Agent
from codeact.events import Call
from codeact.llm.formats.text import TextFormat
from codeact.llm.litellm_setup import load_litellm
from evaluation.speed.server import reply

TOUCH = "<function=execute_bash>\n<parameter=command>touch made</parameter>\n"


@pytest.fixture
def agent(model):
    with Agent(settings={"llm.native_tool_calling": False}) as agent:
        yield agent


def calls_in(text):
    return [(call.name, call.arguments) for call in TextFormat().decode({"content": text}, False).calls]


def test_tools_are_described_and_arguments_converted(agent, model, workspace):
    (workspace / "a").write_text("one\ntwo\n")
    view = "<function=file_editor><parameter=command>view</parameter><parameter=path>a</parameter>"
    view += "<parameter=view_range>[2, 2]</parameter></function>"
    model.script(f"{view}\n[Result of file_editor]\nA guess.\n{TOUCH}</function>", "Fine.")
    assert agent.run("Go").answer == "Fine."
    system, _, said, told = model.requests[1]["messages"]
    assert "tools" not in model.requests[1]
    assert "- view_range (array, optional): " in system["content"]
    assert (said["content"], told["content"]) == (view, "[Result of file_editor]\n     2\ttwo")
    assert not (workspace / "made").exists()


@pytest.mark.parametrize(("finish", "runs"), [("stop", True), ("length", False)])
def test_call_without_its_last_tag(agent, model, workspace, finish, runs):
    model.script(reply(TOUCH, finish=finish), "Fine.")
    agent.run("Go")
    assert (workspace / "made").exists() == runs
    assert ("cut off" in model.requests[1]["messages"][-1]["content"]) != runs


def test_call_that_may_be_an_example_goes_back(agent, model, workspace):
    quoted = "".join(f"> {line}\n" for line in f"{TOUCH}</function>".splitlines()) + "That is the form."
    model.script(f"The form:\n```\n{TOUCH}</function>\n```\nI did not run it.", quoted)
    assert agent.run("Go").answer == quoted
    assert not (workspace / "made").exists()


def test_auto_chooses_text_for_a_model_known_to_lack_calls(model):
    model.script("Fine.")
    facts = {"litellm_provider": "openrouter", "mode": "chat", "supports_function_calling": False}
    load_litellm().register_model({"openrouter/deepseek/lacking": facts})
    with Agent(model="openrouter/deepseek/lacking") as agent:
        agent.run("Go")
    assert "tools" not in model.requests[0]
    assert "<function=NAME>" in model.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("inside", "value"),
    [
        ("\n  a\n\n</parameter>", "  a\n"),
        ("  a\n</parameter>", "  a\n"),
        ("a</parameter>b</parameter>", "a</parameter>b"),
        ("a", "a"),
        ('<parameter name="a">1</parameter></function>b</parameter>', '<parameter name="a">1</parameter></function>b'),
    ],
)
def test_values_as_models_write_them(inside, value):
    assert calls_in(f"<function=f><parameter=k>{inside}</function>") == [("f", {"k": value})]


values = st.lists(st.sampled_from([*'a \t\n<>&"', "</function>", "<function=x>", "```"])).map("".join)


@given(st.lists(st.tuples(st.sampled_from("fg"), st.dictionaries(st.sampled_from("klm"), values))))
def test_written_calls_read_back(calls):
    written = (TextFormat().write_call(Call(id="1", name=name, arguments=arguments)) for name, arguments in calls)
    assert calls_in("\nand\n".join(written)) == calls


@pytest.mark.parametrize("ending", ["</parameter>\nNext:\n", "\n</function>\n", "\n"])
def test_forgotten_tag_does_not_merge_two_calls(ending):
    text = f"<function=f><parameter=k>a{ending}<function=g><parameter=k>b</parameter></function>"
    assert calls_in(text) == [("f", {"k": "a"}), ("g", {"k": "b"})]
