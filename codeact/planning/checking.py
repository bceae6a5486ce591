"""Checks a step before it runs: its tool, its arguments, and what it takes from earlier steps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from codeact.errors import ToolError
from codeact.planning.models import Step
from codeact.planning.references import Reference, references_in
from codeact.planning.typecheck import fits, name_of, type_at
from codeact.tools.arguments import validated
from codeact.tools.tool import Tool

TYPE_ARGUMENT = "type_"
"""How a plan writes an argument named `type`, since that key names the tool."""


class CheckedStep(NamedTuple):
    """A step that has passed its checks, with its tool, its arguments and its references to earlier steps."""

    step: Step
    tool: Tool
    arguments: dict[str, Any]
    references: list[Reference]


def check_step(step: Step, earlier: Sequence[Tool | None], tools: Mapping[str, Tool]) -> CheckedStep:
    """Return the checked step, or raise `ToolError` with a message for the planner."""
    if (tool := tools.get(step.tool_call.type)) is None:
        raise ToolError(f"There is no tool {step.tool_call.type!r}. The tools are: {', '.join(tools)}.")
    written = step.tool_call._written_arguments()
    arguments = {"type" if key == TYPE_ARGUMENT and "type" in tool.inputs else key: written[key] for key in written}
    references = references_in(arguments)
    if references and not tool.can_use_prior_results:
        raise ToolError(f"{tool.name} cannot take the results of earlier steps. Write its arguments out.")
    validated(tool, arguments, unchecked={str(each.place[0]) for each in references}.intersection(tool.inputs))
    for reference in references:
        _check_reference(reference, tool, earlier)
    return CheckedStep(step, tool, arguments, references)


def _check_reference(reference: Reference, tool: Tool, earlier: Sequence[Tool | None]) -> None:
    place = ".".join(map(str, reference.place))
    argument, *inside = reference.place
    if not 0 <= reference.step < len(earlier):
        raise ToolError(f"{place} refers to step {reference.step}, which is not an earlier step. They count from 0.")
    if (producer := earlier[reference.step]) is None:
        return  # That step has an error of its own.
    try:
        wanted = type_at(tool.inputs[str(argument)].annotation, inside)
    except KeyError:
        raise ToolError(f"{tool.name} has no argument {place}.") from None
    try:
        produced = type_at(producer.output_type, reference.field)
    except KeyError as key:
        raise ToolError(
            f"Step {reference.step} gives {name_of(producer.output_type)}, without a field {key}."
        ) from None
    if not fits(produced, wanted):
        raise ToolError(f"{place} must be {name_of(wanted)}, but step {reference.step} gives {name_of(produced)}.")
