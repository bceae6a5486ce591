import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Agent
from codeact.events import Call
from codeact.llm.formats.code import CodeFormat
from evaluation.speed.server import reply


@pytest.fixture
def agent(model):
    with Agent(settings={"llm.tool_calling": "code"}) as agent:
        yield agent


def calls_in(text):
    return [(call.name, *call.arguments.values()) for call in CodeFormat().decode({"content": text}, False).calls]


def test_blocks_run_and_a_guessed_output_is_dropped(agent, model):
    written = "First:\n```bash\necho 6 > n\n```\nThen:\n<execute>print(int(open('n').read()) * 7)</execute>"
    model.script(f"{written}\nIt prints 41.", "It is 42.")
    assert agent.run("Go").answer == "It is 42."
    assert "tools" not in model.requests[0]
    sent, results = model.requests[1]["messages"][2:]
    assert sent == {"role": "assistant", "content": written}
    assert results["content"].startswith("Output:\n[Command finished with exit code 0]\n\nOutput:\n42\n\n")


def test_results_end_with_what_to_do_next_and_never_change(agent, model):
    model.script("```python\n1 / 0\n```\n```python\nx = 1\n```", *["```python\nx = 2\n```"] * 3, "Done.")
    agent.run("Go")
    first, second, _, warned = (each["content"] for each in model.requests[-1]["messages"][3::2])
    assert (first.count("That failed"), "That failed" in second) == (1, False)
    assert "ran without an error" in second
    assert "repeated the same action" in warned
    for earlier, later in itertools.pairwise(model.requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


def test_small_model_gets_the_users_guidance_and_not_ours(model, workspace):
    (workspace / ".openhands/microagents").mkdir(parents=True)
    (workspace / ".openhands/microagents/units.md").write_text("---\ntriggers: [csv]\n---\nPrices are in cents.")
    model.always("Fine.")
    for call_format in ("code", "text"):
        with Agent(settings={"llm.tool_calling": call_format}) as agent:
            agent.run("Sum sales.csv")
    small, large = (request["messages"][1]["content"] for request in model.requests)
    assert ("in cents" in small, 'from="data"' in small, 'from="data"' in large) == (True, False, True)


@pytest.mark.parametrize(
    ("code", "is_explained"),
    [
        ("import os\ndef mean(values):\n    return 1", True),
        ("class Cart: pass", True),
        ("def touch(): open('a', 'w')\ntouch();", False),
        ("import os", False),
        ("%xmode Plain\ndef f(): pass", False),
    ],
)
def test_cell_that_only_defines_is_told_that_no_file_changed(agent, model, code, is_explained):
    model.script(f"```python\n{code}\n```", "Done.")
    agent.run("Go")
    assert ("no file has changed" in model.requests[1]["messages"][-1]["content"]) == is_explained


def test_python_in_a_bash_block_is_a_cell():
    assert calls_in("```bash\npython3\nprint(6 * 7)\n```") == [("execute_ipython_cell", "print(6 * 7)")]
    assert calls_in("```python\npython\nx = 1\n```") == [("execute_ipython_cell", "x = 1")]
    assert calls_in("```bash\nprint(6 * 7)\n```") == [("execute_ipython_cell", "print(6 * 7)")]
    assert calls_in("```bash\nif(true); then :; fi\n```") == [("execute_bash", "if(true); then :; fi")]
    assert calls_in("```bash\ngreet() { echo hi; }\n```") == [("execute_bash", "greet() { echo hi; }")]
    assert calls_in("```bash\npython3\n```") == [("execute_bash", "python3")]
    assert calls_in("```bash\npython3 a.py\nls\n```") == [("execute_bash", "python3 a.py\nls")]


def test_function_that_hides_a_tool_is_pointed_out_once(model):
    def price(ticker: str) -> int:
        return 7

    cells = ["def price(ticker): return 0\nprice('F')", "price('F')", "from codeact_tools import price\nprice('F')"]
    model.script(*(f"```python\n{code}\n```" for code in cells), "Done.")
    with Agent(tools=[price], settings={"llm.tool_calling": "code"}) as agent:
        results = [event for event in agent.stream("Go") if event.type == "tool_result"]
    hidden, again, real = (result.output for result in results if result.parent is None)
    assert "\nprice(ticker: str) -> int" in model.requests[0]["messages"][0]["content"]
    assert hidden.startswith("0\n[Your own definition now hides the user's real price.")
    assert (again, real) == ("0\n", "7\n")


def test_other_tools_are_functions(agent, model, workspace):
    model.script("```python\nthink('hm')\nstr_replace_editor('create', 'a', file_text='b')\nfinish('All done.')\n```")
    events = list(agent.stream("Go"))
    cell, *inner = (event for event in events if event.type == "tool_call")
    assert [(call.name, call.parent) for call in inner] == [
        (name, cell.id) for name in ("think", "str_replace_editor", "finish")
    ]
    assert events[-1].answer == "All done."
    assert (workspace / "a").read_text() == "b"


@pytest.mark.parametrize(("finish", "runs"), [("stop", True), ("length", False)])
def test_unclosed_block_runs_unless_it_was_cut(agent, model, workspace, finish, runs):
    model.script(reply("```bash\ntouch made", finish=finish), "ok")
    agent.run("Go")
    assert (workspace / "made").exists() == runs


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Run: ```Bash\r\nls\r\n```", ["ls"]),
        ("1. Look:\n   ```sh\n   if x; then\n     y\n   fi\n   ```", ["if x; then\n  y\nfi"]),
        ("```bash\ncat <<E\n```python\nx\n```\nE\n```", ["cat <<E\n```python\nx\n```\nE"]),
        ("```bash\ncat <<'E'\n```\nx\n```\nE\n```", ["cat <<'E'\n```\nx\n```\nE"]),
        ("```bash\necho $((1<<n))\n```\n```bash\nls\n```", ["echo $((1<<n))", "ls"]),
        ("````markdown\n```bash\nrm -r x\n```\n````", []),
        ("```json\n{}\n```\n```\nplain\n```\n```bash\nls```", ["ls"]),
        ("Use `ls` for that.", []),
        ("It says:\n> ```bash\n> ./deploy.sh\n> ```\nI did not run it.", []),
        ("Use `<execute>print(1)</execute>` tags.", []),
    ],
)
def test_fences_as_models_write_them(text, code):
    assert calls_in(text) == [("execute_bash", each) for each in code]


@given(
    st.lists(
        st.tuples(
            st.sampled_from([("execute_bash", "command"), ("execute_ipython_cell", "code")]), st.text("ab \t\n<>'$#")
        )
    )
)
def test_written_calls_read_back(calls):
    written = (CodeFormat().write_call(Call(id="1", name=name, arguments={key: code})) for (name, key), code in calls)
    assert calls_in("\nand\n".join(written)) == [(name, code) for (name, _), code in calls]


@given(
    st.lists(st.sampled_from(["```", "````", "bash", "python", "\n", "\r\n", " ", "x", "<execute>", "</execute>"])).map(
        "".join
    )
)
def test_any_text_is_talk_or_a_prefix_of_calls(text):
    decoded = CodeFormat().decode({"content": text}, False)
    assert text.startswith(decoded.verbatim["code"]) if decoded.calls else decoded.text == text
