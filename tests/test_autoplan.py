"""Programs in AutoPlan's style, where a tool is a class."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, ValidationError

import codeact
from codeact.autoplan import Dependency, FinalResult, PartialPlanResult, Plan, PlanResult, Step, StepResult, set_tracer
from codeact.autoplan.chain import chain
from codeact.autoplan.core import with_planning
from codeact.autoplan.tool import PriorToolResult, Tool, tool
from codeact.autoplan.trace import ManualCall, Tracer, get_tracer
from codeact.testing import ScriptedModel, using
from tests.support.plans import plan, ref, step


class Loaf(BaseModel):
    grams: int


class Note(Step):
    why: str = ""


class Recipe(Plan):
    steps: list[Note]


@tool
async def knead_dough(flour: int, water: int = 300) -> Loaf:
    """Mix flour and water."""
    return Loaf(grams=flour + water)


@tool(can_use_prior_results=True)
async def bake(loaf: Loaf, loss: int = 100) -> Loaf:
    return Loaf(grams=loaf.grams - loss)


@tool(can_use_prior_results=True)
async def weigh(loaves: list[Loaf]) -> int:
    return sum(each.grams for each in loaves)


def bakery(*tools, seen=None, **options):
    seen = [] if seen is None else seen

    def for_planner(context, arguments):
        seen.append(context)
        return ["Plan the baking.", arguments["order"]]

    def for_composer(context, plan, results):
        return ["Sum it up.", str(results)]

    @with_planning(Note, Recipe, for_planner, for_composer, list(tools), **options)
    async def fill(order: str) -> Loaf:
        pass

    return fill


def test_tool_is_a_model_whose_instance_runs_it():
    assert issubclass(knead_dough, Tool)
    assert (knead_dough.__name__, knead_dough.__doc__) == ("KneadDough", "Mix flour and water.")
    call = knead_dough(flour="500")
    assert call.model_dump() == {"type": "knead_dough", "flour": 500, "water": 300}
    assert knead_dough.model_json_schema()["properties"]["water"]["default"] == 300
    assert asyncio.run(call()) == Loaf(grams=800)
    with pytest.raises(ValidationError, match="flour"):
        knead_dough(water=1)


def test_chain_is_a_class_too_and_both_work_as_our_own_tools(workspace):
    both = chain(knead_dough, bake)
    assert (both.__name__, chain(knead_dough, bake, name="make_bread").__name__) == ("KneaddoughBake", "MakeBread")
    assert asyncio.run(both(flour=500, loss=50)()) == Loaf(grams=750)
    assert codeact.ToolManager([both, weigh]).execute("KneadDough_Bake", {"flour": 1}) == Loaf(grams=201)


def test_what_cannot_be_a_class_says_why():
    async def pick(type: str) -> str:
        return type

    class ByHand(Tool):
        pass

    with pytest.raises(codeact.DefinitionError, match="argument `type`"):
        tool(f=pick)
    with pytest.raises(codeact.DefinitionError, match="put @tool on that"):
        bakery(ByHand)


def test_app_yields_in_autoplans_order_with_instances_as_calls(workspace, monkeypatch):
    monkeypatch.setenv("LLM_MODEL", "openai/usual")
    seen = []
    options = {"combine_steps_llm_model": "openai/writer", "combine_steps_llm_args": {"seed": 4}}
    app = bakery(knead_dough, bake, weigh, seen=seen, **options)
    steps = [step("knead_dough", flour=500), step("bake", loaf=ref(0)), step("weigh", loaves=[ref(0), ref(1)])]
    with using(ScriptedModel(plan(step("bake", loaf=3)), plan(*steps), '{"grams": 1}')) as model:
        updates = [each for each in app("One loaf") if not isinstance(each, PartialPlanResult)]
    assert [type(each) for each in updates] == [PlanResult, StepResult, StepResult, StepResult, FinalResult]
    assert "Step 0: loaf" in model.requests[1]["messages"][-1]["content"]
    assert model.requests[2]["messages"][-1]["content"] == "[Loaf(grams=800), Loaf(grams=700), 1500]"
    written = updates[0].result
    assert isinstance(written, Recipe)
    assert written.steps[0].tool_call == knead_dough(flour=500)
    assert written.steps[1].tool_call.loaf == PriorToolResult(step_index_zero_indexed=0)
    assert json.loads(updates[0].model_dump_json(exclude_unset=True))["result"]["steps"] == steps

    [context] = seen
    assert context.tools == [knead_dough, bake, weigh]
    assert "Mix flour and water." in str(context.plan_class.model_json_schema())
    assert (context.generate_plan_llm_model, context.generate_plan_llm_args) == ("openai/usual", {})
    assert (context.combine_steps_llm_model, context.combine_steps_llm_args) == ("openai/writer", {"seed": 4})
    written.save("plan.json")
    with using(ScriptedModel('{"grams": 1}')):
        assert [each.result for each in app.replay("plan.json", "Again")][-2] == 1500


def test_app_is_a_tool_of_another(workspace):
    script = [plan(step("fill", order="Rye")), plan(step("knead_dough", flour=1)), '{"grams": 301}', '{"grams": 2}']
    with using(ScriptedModel(*script)):
        *_, inner, outer = bakery(bakery(knead_dough))("Bread")
    assert (inner.result, outer.result) == (Loaf(grams=301), Loaf(grams=2))


def test_results_can_be_subscripted_and_dumped():
    assert codeact.FinalResult[Loaf](result=Loaf(grams=2)).model_dump_json() == '{"result":{"grams":2}}'
    for kind in (codeact.PlanResult, codeact.PartialPlanResult):
        result = kind[Recipe](Recipe(rationale="Rest.", steps=[]))
        assert result.model_dump() == {"result": {"rationale": "Rest.", "steps": []}}


def test_dependency_set_in_one_thread_holds_in_all():
    oven = Dependency()

    @tool
    async def heat(setting: Dependency = oven) -> str:
        return setting.upper()

    assert oven.item is None
    with ThreadPoolExecutor() as pool:
        pool.submit(oven.set, "hot").result()
    assert asyncio.run(heat()()) == "HOT"


def test_own_tracer_hears_a_direct_call():
    class Recorder(Tracer):
        def create_call(self, name, inputs):
            return ManualCall(name=name, inputs=inputs, end=lambda output: heard.append((name, inputs, output)))

    heard = []
    set_tracer(Recorder())
    try:
        assert isinstance(get_tracer(), Recorder)
        asyncio.run(knead_dough(flour=1)())
    finally:
        set_tracer(None)
    assert heard == [("knead_dough", {"flour": 1, "water": 300}, Loaf(grams=301))]
