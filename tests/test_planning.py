import asyncio
import json
import sqlite3
import threading

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from codeact import (
    Agent,
    ConfigError,
    Dependency,
    ModelError,
    PartialPlanResult,
    Plan,
    PlanResult,
    Step,
    StepResult,
    tool,
    watch,
    with_planning,
)
from codeact.planning.reader import PlanReader
from evaluation.speed.server import cell, error, trickle
from tests.support.plans import plan, ref, step

ANSWER = '{"text": "fine"}'
ran = []


class Answer(BaseModel):
    text: str


class Page(BaseModel):
    name: str
    sizes: list[int]


@tool
def fetch(name: str) -> Page:
    ran.append(name)
    if name == "bad" or (name == "shaky" and ran.count(name) < 3):
        raise OSError("no such page")
    return Page(name=name, sizes=[len(name)])


@tool(can_use_prior_results=True)
def measure(page: Page) -> int:
    return sum(page.sizes)


@tool(can_use_prior_results=True)
def add(numbers: list[float], type: str = "sum") -> float:
    return sum(numbers) if type == "sum" else max(numbers)


def app_with(*tools, **options):
    @with_planning(tools=[fetch, measure, add, *tools], **options)
    async def app(question: str) -> Answer:
        raise AssertionError("The body never runs")

    return app


def steps_of(updates):
    done = sorted((each for each in updates if isinstance(each, StepResult)), key=lambda each: each.index)
    return [each.error or each.result for each in done]


@pytest.fixture(autouse=True)
def _nothing_has_run():
    ran.clear()


def test_results_flow_through_references_to_a_typed_answer(model):
    written = plan(
        step("fetch", name="abc"), step("measure", page=ref(0)), step("add", numbers=[ref(1), ref(0, "sizes.0"), 1])
    )
    model.script(written, ANSWER)

    async def main():
        return [update async for update in app_with()("How big?")]

    updates = asyncio.run(main())
    assert isinstance(updates[0], PartialPlanResult)
    assert [each.result.model_dump() for each in updates if isinstance(each, PlanResult)] == [json.loads(written)]
    assert steps_of(updates)[1:] == [3, 7]
    assert updates[-1].result == Answer(text="fine")
    planner, composer = model.requests
    jsonschema.validate(json.loads(written), planner["response_format"]["json_schema"]["schema"])
    assert "def fetch(name: str) -> Page" in planner["messages"][0]["content"]
    assert "Result: 7.0" in composer["messages"][1]["content"]


def test_subclasses_prompts_and_model_arguments(model):
    class Aimed(Step):
        aim: str

    class Titled(Plan):
        title: str

    app = app_with(
        step_class=Aimed,
        plan_class=Titled,
        generate_plan_prompt_generator=lambda context, args: ["Plan.", args["question"], context.tools[0].name],
        combine_steps_prompt_generator=lambda _, made, results: [
            "Compose.",
            f"{made.title} {made.steps[0].aim} {results}",
        ],
        generate_plan_temperature=0.5,
        combine_steps_llm_model="openai/other",
        combine_steps_llm_args={"seed": 7},
    )
    model.script(plan({"aim": "A", **step("add", numbers=[1, 2], type_="max")}, title="T"), ANSWER)
    list(app(question="Q"))
    planner, composer = model.requests
    fields = planner["response_format"]["json_schema"]["schema"]["properties"]
    assert [*fields, *fields["steps"]["items"]["properties"]] == ["rationale", "title", "steps", "aim", "tool_call"]
    assert [each["content"] for each in planner["messages"][1:]] == ["Q", "fetch"]
    assert (planner["temperature"], composer["model"], composer["seed"]) == (0.5, "other", 7)
    assert composer["messages"][1]["content"] == "T A [2.0]"


@pytest.mark.parametrize("eager", [True, False])
def test_step_starts_before_the_plan_has_ended_only_if_eager(model, eager):
    began = threading.Event()
    was_read = {1: threading.Event(), 2: threading.Event()}
    seen = []

    async def begin() -> None:
        began.set()

    def pieces():
        yield plan(step("begin")).removesuffix("]}")
        assert was_read[1].wait(30)
        yield ", " + json.dumps(step("fetch", name="a"))
        assert was_read[2].wait(30)  # An eager first step has had this whole round trip in which to begin.
        seen.append(began.wait(30) if eager else began.is_set())
        yield "]}"

    async def main():
        async for update in app_with(begin, eager=eager)("Q"):
            if isinstance(update, PartialPlanResult) and update.result.steps:
                was_read[len(update.result.steps)].set()

    model.script(trickle(pieces()), ANSWER)
    asyncio.run(main())
    assert (seen, began.is_set()) == ([eager], True)


def test_steps_run_in_parallel_up_to_the_limit(model):
    three, running = threading.Barrier(3, timeout=30), []

    def meet() -> int:
        running.append(1)
        three.wait()
        count = len(running)
        three.wait()
        running.pop()
        return count

    model.script(plan(*[step("meet")] * 6), ANSWER)
    assert steps_of(app_with(meet, max_parallel_steps=3)("Q")) == [3] * 6


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (step("absent"), "There is no tool 'absent'"),
        (step("fetch"), "name: Field required"),
        (step("measure", page=ref(1)), "not an earlier step"),
        (step("measure", page=ref(-1)), "not an earlier step"),
        (step("measure", page=ref(0, "name")), "page must be Page, but step 0 gives str"),
        (step("measure", page=ref(0, "nome")), "without a field 'nome'"),
        (step("add", numbers=[ref(0)]), "numbers.0 must be float, but step 0 gives Page"),
        (step("add", numbers=[1], other=ref(0)), "other: Extra inputs"),
        (step("fetch", name=ref(0, "name")), "cannot take the results"),
        ("fetch", "Step 1: the value"),
    ],
)
def test_invalid_plan_goes_back_and_nothing_runs_twice(model, bad, complaint):
    first = step("fetch", name="a")
    model.script(plan(first, bad, step("fetch", name="never")), plan(first, step("measure", page=ref(0))), ANSWER)
    assert steps_of(app_with()("Q"))[1] == 1
    assert complaint in model.requests[1]["messages"][-1]["content"]
    assert ran == ["a"]


def test_repairs_are_bounded_for_planner_and_composer(model):
    model.always(plan(step("fetch", name="a"), step("absent")))
    with pytest.raises(ModelError, match="After 2 repairs the plan"):
        list(app_with(eager=False)("Q"))
    assert (len(model.requests), ran) == (3, [])
    model.script(plan(), '{"txt": 1}', ANSWER)
    assert list(app_with()("Q"))[-1].result.text == "fine"
    assert "text: Field required" in model.requests[-1]["messages"][-1]["content"]


def test_composer_is_told_of_a_misspelt_key(model):
    class Report(BaseModel):
        warnings: list[str] = []

    @with_planning(tools=[fetch])
    def report(question: str) -> Report: ...

    model.script(plan(), '{"warning": ["low"]}', '{"warnings": ["low"]}')
    assert list(report("Q"))[-1].result.warnings == ["low"]


@pytest.mark.parametrize(
    "wrapping",
    ["Sure {as asked}:\n```json\nPLAN\n```\nDone [1].", 'An open { and " first. PLAN', "<think>DRAFT</think>PLAN"],
)
def test_provider_without_schemas_may_wrap_the_json(model, wrapping):
    text = wrapping.replace("PLAN", plan(step("fetch", name="a"))).replace("DRAFT", plan(step("fetch", name="draft")))
    model.script(error(400, "Invalid schema"), text, f"Here: {ANSWER}.")
    assert list(app_with()("Q"))[-1].result.text == "fine"
    assert "response_format" not in model.requests[1]
    assert ran == ["a"]


values = st.recursive(
    st.text('a"\\{}[],:é') | st.integers(), lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=5
)


@given(st.lists(values, max_size=4), st.text('"steps":[{\\'), st.integers(1, 30), st.sampled_from([None, 2]))
def test_reader_finds_each_step_however_the_text_is_split(arguments, rationale, size, indent):
    steps, reader = [step("t", value=each) for each in arguments], PlanReader()
    text = json.dumps({"rationale": rationale, "steps": steps, "after": [{}]}, indent=indent)
    assert [each for at in range(0, len(text), size) for each in reader.feed(text[at : at + size])] == steps
    assert reader.head["rationale"] == rationale


def test_failure_skips_only_its_dependants_and_the_composer_is_told(model):
    model.script(plan(step("fetch", name="bad"), step("measure", page=ref(0)), step("fetch", name="shaky")), ANSWER)
    failed, skipped, retried = steps_of(app_with(step_retries=2)("Q"))
    assert (failed, retried.name) == ("OSError: no such page", "shaky")
    assert "needs step 0" in skipped
    assert "Step 0, fetch: OSError: no such page" in model.requests[1]["messages"][0]["content"]


def test_step_that_outlasts_its_timeout_fails_like_any_other(model):
    async def stall() -> Page:
        await asyncio.Event().wait()

    model.script(plan(step("stall"), step("measure", page=ref(0))), ANSWER)
    late, skipped = steps_of(app_with(stall, step_retries=1, step_timeout=0.05)("Q"))
    assert late == "It was given up after 0.05 s."
    assert "needs step 0" in skipped
    assert f"Step 0, stall: {late}" in model.requests[1]["messages"][0]["content"]


def test_any_type_passes_between_steps(model):
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(":memory:", check_same_thread=False)

    @tool(can_use_prior_results=True)
    def query(database: sqlite3.Connection) -> tuple:
        return database.execute("select 7").fetchone()

    model.script(plan(step("connect"), step("query", database=ref(0))), ANSWER)
    assert steps_of(app_with(connect, query)("Q"))[1] == (7,)


def test_model_error_reaches_the_caller(model):
    model.script(error(401, "Bad key"))
    with pytest.raises(ModelError, match="key was refused"):
        list(app_with()("Q"))


def test_leaving_the_iterator_cancels_the_work(model):
    async def main():
        began, cancelled = asyncio.Event(), asyncio.Event()

        async def stall() -> None:
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        run = app_with(stall)("Q")
        async for update in run:
            if isinstance(update, PlanResult):
                await began.wait()
                break
        await asyncio.wait_for(cancelled.wait(), 30)

    model.script(plan(step("stall")))
    asyncio.run(main())
    assert len(model.requests) == 1


def test_argument_sets_a_dependency_unseen(model):
    key = Dependency()

    def peek(holder: Dependency = key) -> int:
        return len(holder.item)

    @with_planning(tools=[peek])
    def app(secret: Dependency = key) -> str: ...

    model.script(plan(step("peek")), "Plain text.")
    updates = list(app("hunter2"))
    assert (steps_of(updates), updates[-1].result) == ([7], "Plain text.")
    assert "hunter2" not in json.dumps(model.requests)


def test_agent_imports_an_app_whose_events_and_cost_are_its_own(model):
    model.script(cell("app('Q').text"), plan(step("fetch", name="a")), ANSWER, "Done.")
    with Agent(tools=[app_with()], settings={"llm.output_cost_per_token": 0.001}) as agent:
        events = list(agent.stream("Go"))
    outer, app, inner = (each for each in events if each.type == "tool_call")
    assert (app.parent, inner.parent, inner.name) == (outer.id, app.id, "fetch")
    assert model.results() == ["'fine'"]
    assert events[-1].cost == pytest.approx(0.04)


def test_nesting_has_a_limit(model):
    app = app_with()
    for _ in range(9):
        app = app_with(app)
    model.always(
        lambda request: plan(step("app", question="Q")) if "tool_call" in request["messages"][0]["content"] else ANSWER
    )
    assert list(app("Q"))[-1].result.text == "fine"
    assert "calls may nest 8 deep" in json.dumps(model.requests)


def test_saved_plan_runs_again_without_the_planner_and_shows_as_a_tree(model, workspace, capsys):
    app = app_with()
    model.script(plan(step("fetch", name="[red]\x1b"), step("measure", page=ref(0))), ANSWER, ANSWER)
    next(each.result for each in list(app("Q")) if isinstance(each, PlanResult)).save("plan.json")
    assert Plan.load("plan.json").steps[0].tool_call.name == "[red]\x1b"
    assert watch(app.replay("plan.json", "Q")) == Answer(text="fine")
    assert len(model.requests) == 3
    assert '✓ 0 fetch(name="[red]\\u001b")' in capsys.readouterr().err
    (workspace / "plan.json").write_text(plan(step("fetch", name="b"), step("absent")))
    with pytest.raises(ConfigError, match="nothing ran"):
        list(app.replay("plan.json", "Q"))
    assert "b" not in ran
