"""What a program gives a run besides its task, and the values that it gets back."""

import dataclasses
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from pydantic import BaseModel

from codeact import Agent, ConfigError
from evaluation.speed.server import bash, cell
from tests.support.commands import codeact, wait_until


class Total(BaseModel):
    amount: int


@dataclasses.dataclass
class Analysis:
    table: pd.DataFrame
    weights: np.ndarray
    chart: PIL.Image.Image


def sales():
    frame = pd.DataFrame({"revenue": [10.0, 20.0] * 500, "cost": [4, 5] * 500})
    return frame.set_axis(pd.date_range("2026-01-01", periods=1000, tz="Europe/Paris", name="day"))


def png(size=(4, 3)):
    file = io.BytesIO()
    PIL.Image.new("RGB", size).save(file, "PNG")
    return file.getvalue()


def test_frame_goes_in_as_a_variable_and_comes_back_as_the_answer(agent, model):
    model.script("Here it is.", cell("finish([1])"), cell("finish(sales.assign(margin=sales.revenue - sales.cost))"))
    result = agent.run("Add a margin column", variables={"sales": sales(), "rate": 0.2}, output_type=pd.DataFrame)
    pd.testing.assert_frame_equal(result.answer, sales().assign(margin=[6.0, 15.0] * 500))

    request = model.requests[0]["messages"][-1]["content"]
    assert "call finish(value) in a Python cell. Its type must be: pd.DataFrame" in request
    assert "sales: pd.DataFrame, shape (1000, 2)\nColumns: 'revenue' float64, 'cost' int64\nIndex: ['day']" in request
    assert "2026-01-03" in request
    assert "2026-01-04" not in request
    assert "rate: float\n0.2" in request
    assert "Text cannot be the answer" in model.requests[1]["messages"][-1]["content"]
    assert "The answer must be pd.DataFrame" in model.results()[0]

    assert agent.run(output_type=pd.DataFrame).answer is result.answer
    assert json.loads(result.model_dump_json())["answer"] is None
    assert "day,revenue,cost,margin" in agent.export("md")
    agent.close()
    with Agent(resume="last") as resumed, pytest.raises(ConfigError, match="was not stored"):
        resumed.run()


def test_finish_gives_each_kind_of_answer(agent, model, workspace):
    def answer(code, output_type=None):
        model.script(cell(code))
        return agent.run("Go", output_type=output_type, max_steps=1).answer

    assert answer("finish({'amount': 3})", Total) == Total(amount=3)
    assert "call finish(value) in a cell" in model.requests[0]["messages"][1]["content"]
    assert answer("""finish('{"amount": 4}')""", Total) == Total(amount=4)
    assert answer("finish(value=0)", int) == 0
    assert answer("finish('see [1]')", Any) == "see [1]"
    assert answer("finish({1: (2, b'3')})", Any) == {1: (2, b"3")}
    assert answer("finish(message='Done')") == "Done"
    assert answer("finish({'a': [1]})") == '{"a": [1]}'
    assert answer("import pandas as pd; finish(pd.Series([1], ['a'], name='n'))") == ",n\na,1"
    assert answer("finish(pd.Series(range(20_000)))") is None
    assert answer("from pathlib import Path; finish([Path('a'), 'b'])", list[Path]) == [workspace / "a", Path("b")]
    assert answer("finish(iter([1, 2]))", Iterable[int]) == [1, 2]
    assert answer("finish(pd.DataFrame({'email': ['a']}))", list[str]) is None
    code = "finish(dict(table=pd.DataFrame(), weights=np.ones(1), chart=Image.new('L', (2, 1))))"
    assert answer(f"import numpy as np; from PIL import Image; {code}", Analysis).chart.size == (2, 1)


def test_variables_outlast_the_kernel_but_not_a_reset(agent, model):
    model.script(cell("rows.append(3)"), cell("print(rows)"), cell("import os; os._exit(1)"), cell("rows"), "Done.")
    agent.run("Go", variables={"rows": iter([1, 2])})
    assert model.results()[1] == "[1, 2, 3]"
    assert model.results()[3] == "[1, 2]\n[These variables were set again from the user's own objects: rows]"
    agent.reset()
    assert "NameError" in agent.sandbox.python("rows").text


def test_variables_of_an_interrupted_start_come_with_the_next_run(model, workspace, monkeypatch):
    secret = "token-0123456789-abcdefghijklmnopqrstuvwxyz"
    monkeypatch.setenv("TOKEN", secret)
    (workspace / ".codeact").mkdir()
    (workspace / ".codeact" / "setup.sh").write_text("[[ -e began ]] || { touch began; sleep 60; }")
    model.script(cell("len(keys.key[0])"), "Done.")
    with Agent(settings={"sandbox.secrets": ["TOKEN"]}) as agent:
        for event in agent.stream("Go", variables={"keys": pd.DataFrame({"key": [secret]})}):
            if event.type == "tool_call":
                wait_until((workspace / "began").exists)
                break
        agent.run()
    assert model.results() == [str(len(secret))]
    assert "<secret TOKEN>[…]" in model.requests[0]["messages"][-1]["content"]


def test_variable_whose_library_the_sandbox_lacks_ends_the_run(agent, model):
    agent.sandbox.python("import sys; sys.modules['numpy'] = None")
    result = agent.run("Go", variables={"weights": np.ones(1)})
    assert (result.status, result.error_kind, model.requests) == ("error", "sandbox", [])
    assert result.error.startswith("The variable weights did not reach the kernel: the sandbox lacks numpy")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"variables": [1]}, "variables must be a dict"),
        ({"variables": {"my data": 1}}, "cannot be a variable's name"),
        ({"variables": {"finish": 1}}, "would hide the tool"),
        ({"variables": {"client": object()}}, "The variable client cannot go to the sandbox"),
        ({"attachments": ["missing.png"]}, "missing.png: No such file"),
        ({"attachments": [3]}, "Give a path, bytes or a PIL image"),
    ],
)
def test_bad_input_is_refused_before_anything_is_stored(agent, arguments, problem):
    with pytest.raises(ConfigError, match=problem):
        agent.run("Go", **arguments)
    assert agent.events() == []


def test_refused_run_leaves_its_iterators_unread(agent):
    rows = iter([1, 2])
    for others, attachments in [({"client": object()}, []), ({"finish": 1}, []), ({}, ["missing.png"])]:
        with pytest.raises(ConfigError):
            agent.run("Go", variables={"rows": {"nested": rows}, **others}, attachments=attachments)
    assert list(rows) == [1, 2]
    with pytest.raises(ConfigError, match="The variable rows cannot go to the sandbox"):
        agent.run("Go", variables={"rows": iter([object()])})


@pytest.mark.parametrize("pixels", [np.array([[0.25, 0.5, 1.5]], "float32"), np.array([[-300, 0, 1200]], "int32")])
def test_attached_image_of_measurements_keeps_its_numbers_and_can_be_seen(agent, model, pixels):
    model.always("Seen.")
    agent.run("Look", attachments=[PIL.Image.fromarray(pixels)])
    request, told = (
        each for each in agent.events() if each.type == "user" or "the image " in getattr(each, "text", "")
    )
    path = told.text.partition("the image ")[2].partition(" (")[0]
    assert path.endswith(".tiff")
    assert np.array(PIL.Image.open(path)).tolist() == pixels.tolist()
    assert np.array(PIL.Image.open(request.images[0].path)).tolist() == [[0, 51, 255]]


@pytest.mark.parametrize("call_format", ["native", "text"])
def test_attachments_are_shown_and_can_be_opened(model, workspace, tmp_path, call_format):
    (workspace / "data.bin").write_bytes(b"\0" * 20)
    (tmp_path / "notes.txt").write_bytes("\ufeffcafé\r\n".encode())
    (tmp_path / "photo.JPG").write_bytes(png())
    given = ["data.bin", tmp_path / "notes.txt", tmp_path / "photo.JPG", PIL.Image.new("CMYK", (2, 2)), png()]
    model.always("Seen.")
    settings = {"llm.supports_vision": True, "llm.tool_calling": call_format}
    with Agent(settings=settings) as agent:
        agent.run("Look", attachments=given)
        _, request = model.requests[0]["messages"]
        assert [part["type"] for part in request["content"]].count("image_url") == 3
        told = next(part["text"] for part in request["content"] if "Attached" in part.get("text", ""))
        assert f"Attached: {workspace}/data.bin (20 bytes)" in told
        assert "<file>\ncafé\n</file>" in told
        photo = told.partition("the image ")[2].partition(" (")[0]
        assert agent.sandbox.python(f"import PIL.Image; PIL.Image.open({photo!r}).size").text == "(4, 3)"
    with Agent(settings=settings, resume="last") as agent:
        agent.run("Again")
    assert model.requests[-1]["messages"][1] == request


def test_attach_flag_warns_when_the_model_cannot_see(model, tmp_path):
    (tmp_path / "a.png").write_bytes(png())
    model.script(bash("true"), "Done.")
    done = codeact("run", "Look", "--attach", tmp_path / "a.png")
    assert (done.returncode, done.stdout) == (0, "Done.\n")
    assert "set llm.supports_vision" in done.stderr
    assert "You cannot see the attached images" in model.requests[0]["messages"][1]["content"]


def test_warning_goes_to_the_logger_only_if_nothing_else_gets_it(model, caplog):
    model.script("Done.", "Done.", "Done.")
    with Agent(on_event=lambda event: None) as agent:
        agent.run("Look", attachments=[png()])
    with Agent() as agent:
        list(agent.stream("Look", attachments=[png()]))
    assert "llm.supports_vision" not in caplog.text
    with Agent() as agent:
        agent.run("Look", attachments=[png()])
    assert caplog.text.count("llm.supports_vision") == 1


def test_error_says_when_only_code_could_have_given_the_answer(agent, model):
    model.script("Here it is.", "It is above.", "See the table.", "Done.")
    assert "did not call finish(value) in a cell" in agent.run("Go", output_type=pd.DataFrame).error
