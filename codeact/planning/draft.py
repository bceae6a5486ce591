"""One try at a plan. Each step is checked as it arrives, and handed on while all before it were sound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from codeact.errors import ToolError
from codeact.llm.json_reply import Unfit, problems_of
from codeact.planning.checking import CheckedStep, check_step
from codeact.planning.models import Plan, Step
from codeact.tools.tool import Tool

MAX_STEPS = 10_000
_MAX_NAMED_ERRORS = 10


@dataclass(frozen=True)
class Form:
    """What an app's plans are made of."""

    plan_class: type[Plan]
    step_class: type[Step]
    tools: Mapping[str, Tool]


class Draft:
    def __init__(self, form: Form, on_sound_step: Callable[[CheckedStep], None] = lambda _: None) -> None:
        self.checked_steps: list[CheckedStep] = []
        self._form = form
        self._on_sound_step = on_sound_step
        self._tools: list[Tool | None] = []
        self._errors: list[str] = []

    def add(self, written: Any) -> None:
        index, checked = len(self._tools), None
        try:
            if index >= MAX_STEPS:
                raise ToolError(f"A plan may have {MAX_STEPS:,} steps.")
            checked = check_step(self._form.step_class.model_validate(written), self._tools, self._form.tools)
        except ValidationError as error:
            self._errors.append(f"Step {index}: {problems_of(error.errors())}.")
        except ToolError as error:
            self._errors.append(f"Step {index}: {str(error).removeprefix('Nothing ran. ')}")
        self._tools.append(checked.tool if checked else None)
        if checked and not self._errors:
            self.checked_steps.append(checked)
            self._on_sound_step(checked)

    def so_far(self, head: dict[str, Any]) -> Plan:
        fields: dict[str, Any] = {name: head.get(name) for name in self._form.plan_class.model_fields}
        fields["steps"] = [each.step for each in self.checked_steps]
        return self._form.plan_class.model_construct(**fields)

    def complete(self, written: dict[str, Any]) -> Plan:
        """Takes the whole plan, of which no step has been added."""
        if not isinstance(steps := written.get("steps"), list):
            raise Unfit("The plan has no list `steps`.")
        for step in steps[: MAX_STEPS + 1]:
            self.add(step)
        if self._errors:
            raise Unfit("\n".join(self._errors[:_MAX_NAMED_ERRORS]))
        try:
            return self._form.plan_class.model_validate(written | {"steps": [each.step for each in self.checked_steps]})
        except ValidationError as error:
            raise Unfit(problems_of(error.errors())) from None
