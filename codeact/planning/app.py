"""`@with_planning`: a typed function as an application."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from pydantic import PydanticUserError

from codeact.errors import DefinitionError
from codeact.llm.models import ModelChoice
from codeact.planning.draft import Form
from codeact.planning.executor import Limits
from codeact.planning.models import ExecutionContext, FinalResult, Plan, Step, Update, stored_plan
from codeact.planning.run import Definition, Role, Run
from codeact.stream import Stream
from codeact.tools.collect import collect
from codeact.tools.dependency import Dependency
from codeact.tools.function import callers_names, checked, describe, marked
from codeact.tools.modules import files_of
from codeact.tools.scope import current_scope
from codeact.tools.tool import Tool
from codeact.tracing.spans import span

P = ParamSpec("P")
T = TypeVar("T")


class App(Generic[P, T]):
    """A planned app. Call it as the function was declared, and iterate over the run with `async for` or `for`."""

    def __init__(self, function: Callable[..., Any], definition: Definition) -> None:
        functools.update_wrapper(self, function)
        self._signature = inspect.signature(function)
        self._definition = definition

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Stream[Update[T]]:
        return self._stream(self._signature.bind(*args, **kwargs), None)

    def replay(self, plan: Plan | str | os.PathLike[str], /, *args: P.args, **kwargs: P.kwargs) -> Stream[Update[T]]:
        """Run a plan, or the file that it was saved to, without the planner. The arguments go to the composer."""
        saved = plan.model_dump(mode="json", by_alias=True) if isinstance(plan, Plan) else stored_plan(plan)
        return self._stream(self._signature.bind(*args, **kwargs), saved)

    def _stream(self, bound: inspect.BoundArguments, saved: dict[str, Any] | None) -> Stream[Update[T]]:
        bound.apply_defaults()
        scope = current_scope()

        async def work(emit: Callable[[Update], None]) -> None:
            arguments = dict(bound.arguments)
            for name, parameter in self._signature.parameters.items():
                dependency = parameter.default
                if isinstance(dependency, Dependency):
                    value = arguments.pop(name)
                    if value is not dependency:
                        dependency.set(value)
            with scope.entered(), span(self._definition.name, arguments) as traced:
                traced.output = await Run(self._definition, arguments, scope, emit).execute(saved)
            emit(FinalResult(traced.output))

        return Stream(work)


class Decorator(Protocol):
    """A decorator that turns a sync or async function into an app with the same parameters and output type."""

    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, T]], /) -> App[P, T]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> App[P, T]: ...


def check_classes(step_class: type[Step], plan_class: type[Plan]) -> None:
    if not (isinstance(step_class, type) and issubclass(step_class, Step) and issubclass(plan_class, Plan)):
        raise DefinitionError("Write @with_planning(tools=[...]). Its classes must descend from Step and Plan.")


def with_planning(
    step_class: type[Step] = Step,
    plan_class: type[Plan] = Plan,
    generate_plan_prompt_generator: Callable[[ExecutionContext, dict[str, Any]], Sequence[str]] | None = None,
    combine_steps_prompt_generator: Callable[[ExecutionContext, Any, list[Any]], Sequence[str]] | None = None,
    tools: Any = (),
    generate_plan_temperature: float = 0.0,
    combine_steps_temperature: float = 0.0,
    generate_plan_llm_model: ModelChoice = None,
    combine_steps_llm_model: ModelChoice = None,
    generate_plan_llm_args: Mapping[str, Any] | None = None,
    combine_steps_llm_args: Mapping[str, Any] | None = None,
    can_use_prior_results: bool | None = None,
    *,
    eager: bool = True,
    max_parallel_steps: int = 16,
    step_timeout: float | None = None,
    step_retries: int = 0,
    max_repairs: int = 2,
) -> Decorator:
    """Make a function an app. Its body never runs: its parameters are the inputs, and its return type is the output.

    The app is itself a tool, which takes the results of earlier steps unless `can_use_prior_results` is False.
    With `eager=False` no step runs until the whole plan has been checked.
    """
    check_classes(step_class, plan_class)
    if max_parallel_steps < 1 or min(step_retries, max_repairs, step_timeout or 0) < 0:
        raise DefinitionError("max_parallel_steps must be 1 or more, and with_planning's other limits 0 or more.")
    app_tools = collect(tools or ())
    if step_timeout:
        app_tools = [dataclasses.replace(tool, has_own_timeout=True) for tool in app_tools]
    names = callers_names()
    form = Form(plan_class, step_class, {tool.name: tool for tool in app_tools})
    planner = Role(
        generate_plan_prompt_generator, generate_plan_llm_model, generate_plan_temperature, generate_plan_llm_args or {}
    )
    composer = Role(
        combine_steps_prompt_generator, combine_steps_llm_model, combine_steps_temperature, combine_steps_llm_args or {}
    )
    limits = Limits(max_parallel_steps, step_timeout or None, step_retries)

    def decorate(function: Callable[..., Any]) -> App[..., Any]:
        name, description, inputs, output = describe(function, names)
        definition = Definition(name, description, output, form, planner, composer, limits, eager, max_repairs)
        try:
            definition.output.json_schema()
        except PydanticUserError:
            raise DefinitionError(f"{name} cannot be an app: a model cannot write its output, {output!r}.") from None

        async def handle(**arguments: Any) -> Any:
            return await Run(definition, arguments, current_scope(), lambda _: None).execute()

        files = files_of(function).union(*(tool.files for tool in app_tools))
        takes_results = can_use_prior_results is not False
        app_tool = Tool(
            name,
            description,
            inputs,
            output,
            handle,
            can_use_prior_results=takes_results,
            has_own_timeout=True,
            files=files,
        )
        return marked(App(function, definition), checked(app_tool))

    return cast(Decorator, decorate)
