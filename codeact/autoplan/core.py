"""`with_planning` for tools that are classes, with AutoPlan's order of events."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Union

from pydantic import Field, create_model

from codeact.autoplan.tool import Tool, class_of
from codeact.planning import app
from codeact.planning.models import ExecutionContext, Plan, PlannedCall, Step

__all__ = ["with_planning"]

_Generator = Callable[..., Sequence[str]]


def with_planning(
    step_class: type[Step],
    plan_class: type[Plan],
    generate_plan_prompt_generator: _Generator,
    combine_steps_prompt_generator: _Generator,
    tools: Sequence[Any],
    *args: Any,
    **options: Any,
) -> app.Decorator:
    """Make a function an app. The other arguments are those of `codeact.with_planning`.

    No step starts before the plan is whole, and a step's `tool_call` is an instance of its tool's class.
    """
    app.check_classes(step_class, plan_class)
    classes = [class_of(each) for each in tools]
    step_class = create_model(step_class.__name__, __base__=step_class, tool_call=_any_call_of(classes))
    plan_class = create_model(plan_class.__name__, __base__=plan_class, steps=list[step_class])  # type: ignore[valid-type]
    options.setdefault("eager", False)
    return app.with_planning(
        step_class,
        plan_class,
        _given_tools(generate_plan_prompt_generator, tools),
        _given_tools(combine_steps_prompt_generator, tools),
        classes,
        *args,
        **options,
    )


def _any_call_of(classes: list[type[Tool]]) -> Any:
    """Return the type of a step's call. One that fits no class stays plain, so that the plan's checks say why."""
    if not classes:
        return PlannedCall
    known = Annotated[Union[tuple(classes)], Field(discriminator="type")]  # type: ignore[valid-type]  # noqa: UP007
    return Annotated[known | PlannedCall, Field(union_mode="left_to_right")]


def _given_tools(generator: _Generator, tools: Sequence[Any]) -> _Generator:
    """Return a prompt generator whose context has the tools as the program listed them."""

    def generate(context: ExecutionContext, *arguments: Any) -> Sequence[str]:
        return generator(dataclasses.replace(context, tools=list(tools)), *arguments)

    return generate
