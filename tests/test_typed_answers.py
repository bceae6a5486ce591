import dataclasses
import datetime

import pytest
from pydantic import BaseModel, Field

from codeact import Agent, ConfigError
from codeact.testing import ScriptedModel, call


class Quote(BaseModel):
    ticker: str
    price: float


class Count(BaseModel):
    lines: int = Field(alias="lineCount")


def run(*replies, **options):
    model = ScriptedModel(*replies)
    with Agent(model=model, sandbox="none", **options) as agent:
        return agent.run("Go"), model.requests


@pytest.mark.parametrize(
    ("output_type", "said", "answer"),
    [
        (Quote, 'Here:\n```json\n{"ticker": "A", "price": 1}\n```', Quote(ticker="A", price=1)),
        (Quote, call("finish", message={"ticker": "A", "price": 1}), Quote(ticker="A", price=1)),
        (list[int], "They are [2, 3].", [2, 3]),
        (Count, '{"lineCount": 2}', Count(lineCount=2)),
        (int, "0", 0),
        (datetime.date, "2020-01-02", datetime.date(2020, 1, 2)),
    ],
)
def test_answer_has_the_type(workspace, output_type, said, answer):
    result, _ = run(said, output_type=output_type)
    assert (result.status, result.answer) == ("finished", answer)
    with Agent(model=ScriptedModel(), resume="last", output_type=output_type) as agent:
        assert agent.run().answer == answer


def test_errors_go_back_for_repair(workspace):
    result, requests = run('So: {"ticker": "A"}', '{"ticker": "A", "price": 2}', output_type=Quote)
    assert result.answer.price == 2
    assert '"required": ["ticker", "price"]' in requests[0]["messages"][-1]["content"]
    assert "price: Field required" in requests[1]["messages"][-1]["content"]


def test_repairs_are_bounded(workspace):
    result, requests = run(*["No."] * 9, output_type=Quote)
    assert (result.status, result.answer, len(requests)) == ("error", None, 4)


def test_type_without_a_json_form_is_refused(workspace):
    with pytest.raises(ConfigError, match="no JSON form"):
        run(output_type=ScriptedModel)


def test_script_that_runs_out_says_so(workspace):
    assert "no reply left" in run(call("think", thought="hm"))[0].error


class Tally(BaseModel):
    total: int
    worst: str | None = None


@dataclasses.dataclass
class PlainTally:
    total: int
    worst: str | None = None


@pytest.mark.parametrize("kind", [Tally, PlainTally])
def test_misspelt_key_is_sent_back_and_an_unrelated_one_is_dropped(workspace, kind):
    cells = ["finish([dict(total=1, wrost='a')])", "finish([dict(total=1, remark='b')])"]
    result, requests = run(*(call("execute_ipython_cell", code=code) for code in cells), output_type=list[kind])
    assert "is no field wrost. Remove that key, or name it worst" in requests[1]["messages"][-1]["content"]
    assert result.answer == [kind(total=1)]


@pytest.mark.parametrize("kind", [Tally, PlainTally])
def test_misspelt_key_of_a_written_answer_is_sent_back_too(workspace, kind):
    replies = ['So: {"a": [{"total": 1, "wrost": "x"}]}', '{"a": [{"total": 1, "worst": "x", "remark": "y"}]}']
    result, requests = run(*replies, output_type=dict[str, list[kind]])
    assert "is no field wrost. Remove that key, or name it worst" in requests[1]["messages"][-1]["content"]
    assert result.answer == {"a": [kind(total=1, worst="x")]}


def test_misspelt_key_is_sent_back_to_the_model_that_a_cell_asks(workspace):
    code = """
import dataclasses
Tally = dataclasses.make_dataclass("Tally", [("total", int), ("worst", str, "")])
ask_model("Count", returns=Tally).worst
"""
    model = ScriptedModel('{"total": 1, "wrost": "x"}', '{"total": 1, "worst": "x"}')
    with Agent(model=model, sandbox="none") as agent:
        assert agent.sandbox.python(code).text.strip() == "'x'"


@pytest.mark.parametrize("given", [{"type": "object"}, [int], Tally(total=1), PlainTally(total=1)], ids=repr)
def test_output_type_that_is_a_value_is_refused(workspace, given):
    with pytest.raises(ConfigError, match="must be a type"):
        run("1", output_type=given)


def test_refused_call_in_a_loop_says_which_calls_did_run(workspace):
    def pay(number: int) -> None:
        pass

    cells = ["for each in (1, 2, 'x'): pay(each)", "pay('x')"]
    _, requests = run(*(call("execute_ipython_cell", code=code) for code in cells), "Done.", tools=[pay])
    in_a_loop, alone = (request["messages"][-1]["content"] for request in requests[1:])
    assert "did run, and are not taken back: 2 of pay]" in in_a_loop
    assert "did run" not in alone
