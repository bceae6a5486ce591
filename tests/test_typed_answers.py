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
