"""One attempt at a plan. Each step is checked as it arrives, and may run if all the steps before it were valid."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from codeact.errors import ToolError
from codeact.llm.json_reply import Unfit, problems_of
from codeact.planning.checking import CheckedStep, check_step
from codeact.planning.models import Plan, Step
from codeact.tools.arguments import BadArguments
from codeact.tools.tool import Tool

MAX_STEPS = 10_000
_MAX_NAMED_ERRORS = 10


@dataclass(frozen=True)
class Form:
    """The classes and the tools that an app's plans are made of."""

    plan_class: type[Plan]
    step_class: type[Step]
    tools: Mapping[str, Tool]


class Draft:
    """The steps of one attempt at a plan. Checking them runs the user's validators, so it belongs in a thread."""

    def __init__(self, form: Form) -> None:
        self.checked_steps: list[CheckedStep] = []
        self._form = form
        self._tools: list[Tool | None] = []
        self._errors: list[str] = []

    def extend(self, steps: Iterable[Any]) -> list[CheckedStep]:
        """Check more steps, and return those that may run: the ones before the plan's first error."""
        known = len(self.checked_steps)
        for written in steps:
            self._add(written)
        return self.checked_steps[known:]

    def _add(self, written: Any) -> None:
        index = len(self._tools)
        checked = None
        try:
            if index >= MAX_STEPS:
                raise ToolError(f"A plan may have {MAX_STEPS:,} steps.")
            checked = check_step(self._form.step_class.model_validate(written), self._tools, self._form.tools)
        except ValidationError as error:
            self._errors.append(f"Step {index}: {problems_of(error.errors())}.")
        except BadArguments as error:
            self._errors.append(f"Step {index}: {error.problems}")
        except ToolError as error:
            self._errors.append(f"Step {index}: {error}")
        self._tools.append(checked.tool if checked else None)
        if checked and not self._errors:
            self.checked_steps.append(checked)

    def so_far(self, head: dict[str, Any]) -> Plan:
        fields: dict[str, Any] = {name: head.get(name) for name in self._form.plan_class.model_fields}
        fields["steps"] = [each.step for each in self.checked_steps]
        return self._form.plan_class.model_construct(**fields)

    def complete(self, written: dict[str, Any]) -> Plan:
        """Check a whole plan, of which no step has been added, and return it."""
        steps = written.get("steps")
        if not isinstance(steps, list):
            raise Unfit("The plan has no list `steps`.")
        self.extend(steps[: MAX_STEPS + 1])
        if self._errors:
            raise Unfit("\n".join(self._errors[:_MAX_NAMED_ERRORS]))
        try:
            return self._form.plan_class.model_validate(written | {"steps": [each.step for each in self.checked_steps]})
        except ValidationError as error:
            raise Unfit(problems_of(error.errors())) from None
