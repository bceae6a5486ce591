"""Calls that a server leaves in the reply's text."""

# ruff: noqa: RUF001 - DeepSeek's tokens have the wide bar.

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Agent
from codeact.llm.formats.leaked import find_leak
from evaluation.speed.server import bash
from tests.support.streams import TOUCH, notices

ARGUMENTS = json.dumps(TOUCH)
OBJECT = f'{{"name": "execute_bash", "arguments": {ARGUMENTS}}}'
HERMES = f"<tool_call>\n{OBJECT}\n</tool_call>"
PYTHON = 'execute_bash(command="touch made")'
FORMS = {
    "Hermes": HERMES,
    "Hermes, unclosed": f"<tool_call>{OBJECT}",
    "Qwen3-Coder": "<function=execute_bash>\n<parameter=command>\ntouch made\n</parameter>\n</function>\n</tool_call>",
    "GLM": "<tool_call>execute_bash\n<arg_key>command</arg_key>\n<arg_value>touch made</arg_value>\n</tool_call>",
    "Granite 3": f"<|tool_call|>[{OBJECT}]",
    "Granite 3, stripped": f'[{{"arguments": {ARGUMENTS}, "name": "execute_bash"}}]',
    "Granite 4": f'<tool_call>{{"name": "execute_bash", "arguments": {json.dumps(ARGUMENTS)}}}</tool_call>',
    "Llama 3": f'<|python_tag|>{{"type": "function", "name": "execute_bash", "parameters": {ARGUMENTS}}}',
    "Llama 3, tagged": f"<function=execute_bash>{ARGUMENTS}</function>",
    "Llama 4": f"[{PYTHON}]",
    "LFM2": f"<|tool_call_start|>[{PYTHON}]<|tool_call_end|>",
    "OLMo": f"<function_calls>{PYTHON}</function_calls>",
    "Mistral": f"[TOOL_CALLS] [{OBJECT}]",
    "Mistral, newer": f"[TOOL_CALLS]execute_bash[ARGS]{ARGUMENTS}",
    "Mistral, stripped": f"execute_bash{ARGUMENTS}",
    "DeepSeek V3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>execute_bash\n"
    f"```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V3.1": f"<｜tool▁call▁begin｜>execute_bash<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>",
    "DeepSeek V3.2": '<｜DSML｜function_calls><｜DSML｜invoke name="execute_bash"><｜DSML｜parameter name="command" '
    'string="true">touch made</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜function_calls>',
    "Kimi": "<|tool_calls_section_begin|> <|tool_call_begin|>functions.execute_bash:0"
    f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "MiniMax": '<minimax:tool_call>\n<invoke name="execute_bash">\n<parameter name="command">touch made</parameter>'
    "\n</invoke>\n</minimax:tool_call>",
    "gpt-oss": f"<|channel|>commentary to=functions.execute_bash <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    "gpt-oss, stripped": f"assistantcommentary to=functions.execute_bash json{ARGUMENTS}",
    "Gemma 4": '<|tool_call>call:execute_bash{command:<|"|>touch made<|"|>}<tool_call|>',
    "Gemini": f"```tool_code\nprint(default_api.{PYTHON})\n```",
    "Phi-4": f"functools[{OBJECT}]",
    "Command R": f'<|START_ACTION|>[{{"tool_name": "execute_bash", "parameters": {ARGUMENTS}}}]<|END_ACTION|>',
    "Nemotron": f"<TOOLCALL>[{OBJECT}]</TOOLCALL>",
    "bare": OBJECT,
    "with Python's literals": f"<tool_call>{ {'name': 'execute_bash', 'arguments': TOUCH, 'id': None} }</tool_call>",
    "fenced": f"```json\n{OBJECT}\n```",
    "with a guessed result": f"{HERMES}\n<tool_response>Done</tool_response>\nI made it.",
    "after much data": "[1]\n" * 500 + HERMES,
    "after prose": f"I will make it.\n{HERMES}",
}


def leak_in(text):
    return find_leak(text, ["execute_bash"])


@pytest.mark.parametrize("form", FORMS)
def test_forms_that_open_models_write(form):
    assert [(call.name, call.arguments) for call in leak_in(FORMS[form]).calls] == [("execute_bash", TOUCH)]


@pytest.mark.parametrize(
    "text",
    [
        f"Such models write `<tool_call>{OBJECT}</tool_call>`.",
        f"Such models write <tool_call>{OBJECT}</tool_call> to make a file.",
        f"They write:\n```\n{HERMES}\n```",
        f"For example:\n```json\n{OBJECT}\n```\nThat makes a file.",
        f"It was:\n> <tool_call>{OBJECT}</tool_call>",
        "The parser now strips the <tool_call> tag.",
        '{"name": "Ada", "arguments": {"age": 3}}',
        "Run this:\n```bash\ntouch made\n```",
        "It calls:\nprint(x=1)\n[1] A note",
    ],
)
def test_quotation_is_no_call(text):
    assert leak_in(text) is None


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "execute_bash", "arguments": {"command": "a "b""}}</tool_call>',
        '{"name": "execute_bash", "arguments": {"command": "a "b""}}',
        f"{HERMES}\n<tool_call>{{broken",
        '[{"arguments": {"path": "made"}, "name": "write_file"}]',
        f"```json\n{OBJECT[:-1]}\n```",
        f"Like this:\n{HERMES}\nThat makes a file.",
        f"I will run:\n```json\n{OBJECT}\n```",
        f"I will run:\n{OBJECT}",
        'Here:\n```python\nexecute_bash(\n"ls"\n)\n```\nThis confirms that it works.',
        f"They look like this:\n\n    <tool_call>{OBJECT}</tool_call>",
        "I will look.\n<execute_bash>\n<command>ls</command>\n</execute_bash>",
        f"Thought: look\nAction: execute_bash\nAction Input: {ARGUMENTS}",
        "*** Begin Patch\n*** Delete File: a\n*** End Patch",
        '<|open|>call tool="execute_bash" index="1"',
    ],
)
def test_broken_or_doubtful_call_is_neither_run_nor_passed_over(text):
    assert leak_in(text).calls == ()


@given(st.lists(st.text(st.sampled_from([*'a \n"\\{}`>', "é"])), min_size=1, max_size=3))
def test_any_arguments_read_back(commands):
    calls = [{"name": "execute_bash", "arguments": {"command": command}} for command in commands]
    text = "\n".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in calls)
    assert [call.arguments["command"] for call in leak_in(text).calls] == commands


@given(st.sampled_from(list(FORMS.values())), st.integers(0, 200), st.integers(0, 200))
def test_damaged_call_raises_nothing(text, start, end):
    leak = leak_in(text[:start] + text[start + end :])
    assert leak is None or leak.start < len(text)


@pytest.mark.parametrize(("window", "format_name"), [(8192, "code"), (32768, "text")])
def test_leaked_call_runs_and_auto_moves_on(agent, model, workspace, window, format_name):
    model.name = "llama.cpp"
    model.properties = {"default_generation_settings": {"n_ctx": window}}
    model.script(HERMES, HERMES.replace("made", "again"), "Both made.")
    events = list(agent.stream("Go"))
    assert events[-1].answer == "Both made."
    assert sorted(path.name for path in workspace.iterdir()) == ["again", "made"]
    assert ["tools" in request for request in model.requests] == [True, False, False]
    assert "touch made" in model.requests[1]["messages"][2]["content"]
    assert [f"in the {format_name} format" in text for text in notices(events)] == [True]


@pytest.mark.parametrize("name", ["code", "cmd"])
def test_command_under_the_name_that_other_shells_give_it(agent, model, workspace, name):
    model.script(OBJECT.replace("command", name), "Made.")
    agent.run("Go")
    assert (workspace / "made").exists()


@pytest.mark.parametrize(("window", "is_made"), [(8192, True), (32768, False)])
def test_small_model_that_writes_code_instead_of_calls_is_moved_to_that_format(
    agent, model, workspace, window, is_made
):
    model.name = "llama.cpp"
    model.properties = {"default_generation_settings": {"n_ctx": window}}
    model.script(*["Here:\n```bash\ntouch made\n```\nThat makes it."] * 2, "Made.")
    assert (agent.run("Go").answer == "Made.") == is_made
    assert (workspace / "made").exists() == is_made


def test_server_whose_native_calls_work_keeps_them(agent, model, workspace):
    example = f"The call was:\n{HERMES}\nThat is all."
    model.script(bash("true"), HERMES, example)
    assert agent.run("Go").answer == example
    assert (workspace / "made").exists()
    assert all("tools" in request for request in model.requests)


def test_call_that_cannot_be_read_goes_back_and_never_finishes(agent, model):
    model.always("<tool_call>{execute_bash: touch made}</tool_call>")
    result = agent.run("Go")
    assert (result.status, len(model.requests)) == ("error", 4)
    assert "did not run" in model.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("call_format", ["native", "text", "code"])
def test_quoted_call_stays_the_answer(model, workspace, call_format):
    answer = f"Write `<tool_call>{OBJECT}</tool_call>` or `<function=execute_bash>`."
    model.script(answer)
    with Agent(settings={"llm.tool_calling": call_format}) as agent:
        assert agent.run("Go").answer == answer
    assert not (workspace / "made").exists()


def test_code_in_a_leaked_calls_argument_does_not_run(model, workspace):
    text = "```bash\ntouch made\n```"
    arguments = {"command": "create", "path": "README", "file_text": text}
    parameters = "".join(f'<parameter name="{name}">{value}</parameter>' for name, value in arguments.items())
    model.script(f'<invoke name="str_replace_editor">{parameters}</invoke>', "Done.")
    with Agent(settings={"llm.tool_calling": "code"}) as agent:
        agent.run("Go")
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"README": text}
