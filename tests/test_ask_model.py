"""Code in a cell asks models, and hands typed work to sub-agents."""

import sys
import threading
import time

import pytest

from codeact import Agent, SubAgentMessage
from evaluation.speed.server import cell, error, reply


def serve(model, answer, *cells):
    """The agent runs these cells. Any request without tools is one of `ask_model`, and gets `answer(prompt)`."""
    steps = iter([*map(cell, cells), "Done."])
    model.always(lambda request: next(steps) if "tools" in request else answer(request["messages"][1]["content"]))


TYPES = """
import dataclasses, datetime, enum, pydantic
from typing import *
class Mood(enum.Enum):
    GOOD = "good"
@dataclasses.dataclass
class Person:
    name: str
    born: Optional[datetime.date] = None
@dataclasses.dataclass
class Word:
    name: str
class Pair(NamedTuple):
    low: int
    high: float
class Tag(TypedDict):
    mood: Mood
class Leaf(pydantic.BaseModel):
    size: int
class Tree(pydantic.BaseModel):
    leaves: list[Leaf]
"""
ANSWERS = [
    ("str", " Plain text ", "'Plain text'"),
    ("int", "42", "42"),
    ("list[int]", '{"items": [1]}', "[1]"),
    ("bool", "True.", "True"),
    ("Literal['spam', 'ham']", "**Spam**", "'spam'"),
    ("list[float]", "```json\n[1, 2.5]\n```", "[1.0, 2.5]"),
    ("dict[int, tuple[str, int]]", '{"1": ["a", 2]}', "{1: ('a', 2)}"),
    ("Person", '{"name": "A", "born": "2000-01-02"}', "Person(name='A', born=datetime.date(2000, 1, 2))"),
    ("Pair | None", '{"low": 1, "high": 2}', "Pair(low=1, high=2.0)"),
    ("str | None", "None", "None"),
    ("str | None", '"None"', "'None'"),
    ("Literal['None', 'Mild'] | None", "None", "'None'"),
    ("Tag", '{"mood": "good"}', "{'mood': <Mood.GOOD: 'good'>}"),
    ("list[Tree]", '[{"leaves": [{"size": 1}]}]', "[Tree(leaves=[Leaf(size=1)])]"),
    ("Word | Person", 'Here: {"name": "A", "born": null}', "Person(name='A', born=None)"),
    ("{'type': 'array'}", "[1]", "[1]"),
    ("{'type': ['object', 'null']}", '{"result": {"a": 1}}', "{'result': {'a': 1}}"),
]


def test_answers_have_the_type_and_mistakes_are_named(agent, model):
    asked = [f"print(repr(ask_model({said!r}, returns={kind})))" for kind, said, _ in ANSWERS]
    mistakes = {
        "ask_model('many', int)": "After 2 repairs the answer is still wrong",
        """ask_model('"March 3rd"', datetime.date)""": "After 2 repairs the answer is still wrong",
        "ask_model('I cannot read the table [1].', list[int])": "Invalid JSON",
        "ask_model('9', Annotated[int, pydantic.Field(le=5)])": "greater than the maximum of 5",
        """ask_model('{"z": 1}', dict[Literal['a'], int])""": "'z' is not one of ['a']",
        "ask_model('hi', model='openai/expensive')": "is not one of the user's profiles (none)",
        "ask_model(['a', float('nan')])": "number 1 is nan",
        "ask_model('hi', returns=Exception)": "`returns` cannot be Exception",
    }
    serve(model, lambda prompt: prompt, "\n".join([TYPES, *asked]), *mistakes)
    agent.run("Go")
    printed, *failures = model.results()
    assert printed.splitlines() == [shown for _, _, shown in ANSWERS]
    for failure, reason in zip(failures, mistakes.values(), strict=True):
        assert reason in failure
    assert [each["role"] for each in model.requests[1]["messages"]] == ["system", "user"]
    assert 'exactly one of these and nothing else: "spam", "ham"' in model.requests[5]["messages"][0]["content"]


def test_list_runs_concurrently_up_to_the_limit_on_one_ledger(model):
    together = threading.Barrier(3, timeout=30)
    running = []
    most = []

    def double(prompt):
        running.append(prompt)
        most.append(len(running))
        together.wait()
        time.sleep(0.01)
        running.remove(prompt)
        return "none" if prompt == "x" else str(2 * int(prompt))

    in_threads = (
        "list(ThreadPoolExecutor().map(lambda texts: ask_model(texts, int, 'cheap'), [list('123'), list('456')]))"
    )
    failing = "try: ask_model(list('xxx') + list('789'), int)\nexcept ToolError as e: print(e.answers, list(e.errors))"
    serve(model, double, f"from concurrent.futures import *\n{in_threads}", failing)
    settings = {"agent.max_concurrent_requests": 3, "llm.output_cost_per_token": 0.001, "llm.cheap.model": "openai/b"}
    with Agent(settings=settings) as agent:
        result = agent.run("Go")
    assert model.results() == ["[[2, 4, 6], [8, 10, 12]]", "[None, None, None, 14, 16, 18] [0, 1, 2]"]
    assert max(most) == 3
    assert [each["model"] for each in model.requests].count("b") == 6
    assert result.cost == pytest.approx(0.01 * len(model.requests))


def test_budget_is_overshot_by_no_more_than_the_requests_in_flight(model):
    serve(model, lambda prompt: "yes", "ask_model(['question'] * 1000)")
    with Agent(settings={"llm.output_cost_per_token": 0.001}, max_cost=0.2) as agent:
        result = agent.run("Go")
    assert result.status == "limit"
    assert 20 <= len(model.requests) < 20 + 8
    assert result.cost == pytest.approx(0.01 * len(model.requests))


def test_failure_that_would_repeat_stops_the_list(agent, model):
    serve(model, lambda prompt: error(401, "bad key"), "ask_model(['question'] * 1000)")
    assert agent.run("Go").status == "finished"
    assert "1,000 of 1,000 prompts failed" in model.results()[0]
    assert len(model.requests) <= 2 + 8


def test_delegate_takes_and_gives_values_and_its_steps_can_be_read(model, monkeypatch):
    parent = """
import dataclasses, polars as pl
@dataclasses.dataclass
class Rule:
    factor: int
given = {'table': pl.DataFrame({'n': [1, 2]}), 'rule': Rule(3)}
print(delegate('Scale it', returns=dict[str, pl.DataFrame], variables=given)['scaled']['n'].to_list())
print(delegate('Make a rule', returns=Rule))
"""
    wrong = reply("I will try a list.", cell("finish({'scaled': [1]})"))
    model.script(cell(parent), wrong, cell("finish({'scaled': table * rule.factor})"), '{"factor": 2}', "Done.")
    monkeypatch.setitem(sys.modules, "polars", None)  # The host need not have the library.
    with Agent() as agent:
        agent.run("Go")
        said = [(each.kind, each.text) for each in agent.events() if isinstance(each, SubAgentMessage)]
        exports = [agent.export("md"), agent.export("html")]
    assert model.results() == ["[3, 6]\nRule(factor=2)"]
    assert "table: pl.DataFrame, shape (2, 1)" in model.requests[1]["messages"][1]["content"]
    assert "Its type must be: dict[str, pl.DataFrame]" in model.requests[1]["messages"][1]["content"]
    assert "scaled: it is not a pl.DataFrame" in model.requests[2]["messages"][-1]["content"]
    assert {("task", "Scale it"), ("reply", "I will try a list."), ("reply", '{"factor": 2}')} <= set(said)
    assert all("I will try a list." in text and "table * rule.factor" in text for text in exports)


def test_delegate_does_not_take_an_array_for_text(agent, model):
    parent = "print(repr(delegate('Count', returns={'type': 'string'})))"
    model.script(cell(parent), cell("import numpy; finish(numpy.arange(3))"), '"0 1 2"', "Done.")
    agent.run("Go")
    assert model.results() == ["'0 1 2'"]


def test_delegate_takes_the_records_of_a_frame_with_times_and_gaps(agent, model):
    parent = """
import dataclasses, datetime
@dataclasses.dataclass
class Row:
    name: str | None
    at: datetime.datetime | None
    count: int | None
    share: None | float
for row in delegate('List them', returns=list[Row]):
    print(row.name, row.at, row.count, row.share)
"""
    child = """
import pandas as pd
frame = pd.DataFrame({'name': ['a', None], 'at': pd.to_datetime(['2026-01-02', None]), 'share': [0.5, None]})
finish([{**row, 'count': count} for row, count in zip(frame.to_dict('records'), [1, pd.NA])])
"""
    model.script(cell(parent), cell(child), "Done.")
    agent.run("Go")
    assert model.results() == ["a 2026-01-02 00:00:00 1 0.5\nNone None None nan"]
