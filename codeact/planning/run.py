"""One run of an app: plan, execute, compose."""

import asyncio
import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from codeact.errors import ConfigError
from codeact.events import UserMessage
from codeact.llm.asking import ask
from codeact.llm.json_reply import Unfit, read_json
from codeact.llm.model import Model
from codeact.llm.models import ModelChoice
from codeact.llm.prompt import Prompt
from codeact.masking import Masker
from codeact.planning.draft import Draft, Form
from codeact.planning.executor import Executor, Limits
from codeact.planning.following import Follower
from codeact.planning.models import (
    ExecutionContext,
    Plan,
    PlanResult,
    StepResult,
    Update,
)
from codeact.planning.schema import plan_schema
from codeact.portal import call_users_code, in_thread
from codeact.prompts import render
from codeact.text import as_json, as_text
from codeact.tools.misspellings import misspelling_in
from codeact.tools.schema import Schema, compact_schema, python_schema
from codeact.tools.scope import Scope
from codeact.tools.signatures import declarations
from codeact.tracing.spans import span

_OBJECT = TypeAdapter(dict[str, Any])


@dataclass(frozen=True)
class Role:
    """The prompt and the model of the planner or of the composer."""

    prompt_generator: Callable[..., Sequence[str]] | None
    model: ModelChoice
    temperature: float
    llm_args: Mapping[str, Any]


@dataclass(frozen=True)
class Definition:
    """Everything about an app that is the same for all its runs."""

    name: str
    description: str
    output_type: Any
    form: Form
    planner: Role
    composer: Role
    limits: Limits
    is_eager: bool
    max_repairs: int

    @functools.cached_property
    def plan_schema(self) -> Schema:
        return plan_schema(self.form.plan_class, self.form.step_class, list(self.form.tools.values()))

    @functools.cached_property
    def plan_format(self) -> str:
        """Return the text that describes a plan's format to the planner.

        It is always in the prompt, since a server that enforces a schema need not show it to the model.
        """
        tools = self.form.tools.values()
        return render(
            "plan_format",
            declarations=declarations(tools),
            schema=json.dumps(plan_schema(self.form.plan_class, self.form.step_class)),
            takers=[tool.name for tool in tools if tool.can_use_prior_results],
            has_type_argument=any("type" in tool.inputs for tool in tools),
        )

    @functools.cached_property
    def output(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.output_type)

    @functools.cached_property
    def output_schema(self) -> Schema:
        return compact_schema(self.output)

    @functools.cached_property
    def read_output(self) -> Callable[[str], Any]:
        """Return the function that finds the output in a composer's reply, or raises `Unfit`."""
        find_problem = functools.partial(misspelling_in, schemas=[python_schema(self.output), self.output_schema])
        return functools.partial(read_json, adapter=self.output, find_problem=find_problem)


class Run:
    """One call of an app. It gets a plan, runs the steps, and has the composer write the output."""

    def __init__(
        self, app: Definition, arguments: dict[str, Any], scope: Scope, emit: Callable[[Update], None]
    ) -> None:
        self._app = app
        self._scope = scope
        self._emit = emit
        self._masker = Masker(scope.settings)
        self._context = ExecutionContext(
            plan_class=app.form.plan_class,
            tools=list(app.form.tools.values()),
            output_model=app.output_type,
            application_args=arguments,
            generate_plan_llm_model=self._model_name(app.planner),
            generate_plan_llm_args=dict(app.planner.llm_args),
            combine_steps_llm_model=self._model_name(app.composer),
            combine_steps_llm_args=dict(app.composer.llm_args),
        )
        self._executor = Executor(scope, app.limits, emit)
        self._template_values = {"name": app.name, "description": app.description, "arguments": as_json(arguments)}

    async def execute(self, saved: dict[str, Any] | None = None) -> Any:
        try:
            plan = await self._plan() if saved is None else await self._replay(saved)
            self._emit(PlanResult(plan))
            results = await self._executor.results()
        finally:
            await self._executor.close()
        return await self._compose(plan, results)

    async def _plan(self) -> Plan:
        app = self._app
        arguments = self._context.application_args
        with span("planner", arguments) as traced:
            system, *requests = await self._messages(app.planner, arguments) or [
                render("plan", **self._template_values),
                render("plan_request", **self._template_values),
            ]
            items = [UserMessage(text=text) for text in requests or [render("plan_request", **self._template_values)]]
            instructions = f"{system}\n\n{app.plan_format}"
            plan, draft = await self._ask_planner(Prompt(instructions, items, purpose="plan", schema=app.plan_schema))
            self._schedule_steps(draft)
            traced.output = plan
        return plan

    async def _ask_planner(self, prompt: Prompt) -> tuple[Plan, Draft]:
        follower = Follower(self._app.form, self._executor if self._app.is_eager else None, self._emit)
        followed = dataclasses.replace(prompt, follow=follower.begin_try)
        model = self._model(self._app.planner)

        def read(text: str) -> tuple[Plan, Draft]:
            return self._check(read_json(text, _OBJECT))

        asking = asyncio.ensure_future(ask(model, followed, read, self._app.max_repairs, self._masker))
        asking.add_done_callback(lambda _: follower.end())
        try:
            await follower.check_until_end()
            return await asking
        finally:
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)

    def _check(self, written: dict[str, Any]) -> tuple[Plan, Draft]:
        draft = Draft(self._app.form)
        return draft.complete(written), draft

    def _schedule_steps(self, draft: Draft) -> None:
        self._executor.begin_draft()
        for checked in draft.checked_steps:
            self._executor.add(checked)

    async def _replay(self, saved: dict[str, Any]) -> Plan:
        try:
            plan, draft = await in_thread(self._check, saved)
        except Unfit as problems:
            raise ConfigError(f"The plan does not fit {self._app.name}, so nothing ran. {problems}") from None
        self._schedule_steps(draft)
        return plan

    async def _compose(self, plan: Plan, results: list[StepResult]) -> Any:
        app = self._app
        max_chars = self._scope.models.max_message_chars
        with span("composer", {"plan": plan}) as traced:
            values = [each.result if each.error is None else f"[No result: {each.error}]" for each in results]
            steps = await in_thread(_as_texts, results, values, max_chars)
            default = render("compose_request", rationale=plan.rationale, steps=steps, **self._template_values)
            system, *requests = await self._messages(app.composer, plan, values) or [
                render("compose", **self._template_values)
            ]
            schema = None if app.output_type in (str, Any) else app.output_schema
            failures = [each for each in results if each.error is not None]
            form = render("compose_format", schema=schema and json.dumps(schema), failures=failures)
            prompt = Prompt(
                f"{system}\n\n{form}".strip(),
                [UserMessage(text=text) for text in requests or [default]],
                purpose="answer",
                schema=schema if schema and schema.get("type") == "object" else None,  # Providers accept only objects.
            )
            read = app.read_output if schema else str.strip
            traced.output = await ask(self._model(app.composer), prompt, read, app.max_repairs, self._masker)
        return traced.output

    async def _messages(self, role: Role, *arguments: Any) -> list[str]:
        if not role.prompt_generator:
            return []
        generated = await call_users_code(role.prompt_generator, self._context, *arguments)
        return [generated] if isinstance(generated, str) else list(generated)

    def _model_name(self, role: Role) -> str | None:
        """Return the model or profile that the app names for this role, or else the configured one."""
        if isinstance(role.model, str):
            return role.model
        settings = self._scope.settings
        return self._scope.models.main or settings.agent.llm_config or settings.llm.model

    def _model(self, role: Role) -> Model:
        return self._scope.models.get(role.model, {"temperature": role.temperature, **role.llm_args})


def _as_texts(results: list[StepResult], values: list[Any], max_chars: int) -> list[tuple[str, str]]:
    """Return each step and its value as text. That may run the user's serialisers."""
    return [(as_json(each.step), as_text(value, max_chars)) for each, value in zip(results, values, strict=True)]
