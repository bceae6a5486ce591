"""A plan, and what an app yields while it runs one."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Generic, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, SerializeAsAny, SerializerFunctionWrapHandler, TypeAdapter, ValidationError
from pydantic import model_serializer as serializer
from typing_extensions import TypeVar

from codeact.errors import ConfigError
from codeact.llm.json_reply import problems_of
from codeact.text import read_text
from codeact.tools.tool import Tool

T = TypeVar("T", default=Any)
PlanT = TypeVar("PlanT", bound="Plan", default="Plan", covariant=True)

_FORMAT = "codeact-plan"
_FORMAT_VERSION = 1
_FIELDS = TypeAdapter(dict[str, Any])


class PlannedCall(BaseModel):
    """`type` names the tool. Its arguments are the other attributes."""

    model_config = ConfigDict(extra="allow")
    type: str

    def _written_arguments(self) -> dict[str, Any]:
        """Return the arguments as the planner wrote them, in JSON's types."""
        return self.model_extra or {}


class Step(BaseModel):
    """Subclass it to have the planner fill in more fields. It writes them before the call."""

    tool_call: PlannedCall

    @serializer(mode="wrap")
    def _call_last(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dict(sorted(dump(self).items(), key=lambda pair: pair[0] == "tool_call"))


class Plan(BaseModel):
    """Subclass it to have the planner fill in more fields. It writes them before the steps."""

    rationale: str
    steps: list[SerializeAsAny[Step]]

    @serializer(mode="wrap")
    def _steps_last(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dict(sorted(dump(self).items(), key=lambda pair: pair[0] == "steps"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan to a JSON file, which an app's `replay` can run."""
        stored = {"format": _FORMAT, "version": _FORMAT_VERSION, **self.model_dump(mode="json", by_alias=True)}
        draft = Path(f"{os.fspath(path)}.part")
        draft.write_text(json.dumps(stored, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls.model_validate(stored_plan(path))
        except ValidationError as error:
            raise ConfigError(f"{path} is not a plan: {problems_of(error.errors())}.") from None


def stored_plan(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        stored = json.loads(read_text(Path(path)))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}. A plan's `save` writes such a file.") from None
    if not isinstance(stored, dict):
        raise ConfigError(f"{path} is not a plan: it holds no JSON object.")
    if stored.pop("format", None) and stored.pop("version", _FORMAT_VERSION) != _FORMAT_VERSION:
        raise ConfigError(f"{path} was written by a later version of codeact. Upgrade to open it.")
    return stored


@dataclass(frozen=True)
class ExecutionContext:
    """What an app's prompt generators are given."""

    plan_class: type[Plan]
    tools: Sequence[Tool]
    output_model: Any
    application_args: dict[str, Any]
    generate_plan_llm_model: str | None = None
    generate_plan_llm_args: dict[str, Any] = field(default_factory=dict)
    combine_steps_llm_model: str | None = None
    combine_steps_llm_args: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class AppResult:
    """The base of what an app yields. It is dumped as a Pydantic model is, with the same options."""

    def model_dump(self, **options: Any) -> dict[str, Any]:
        dumped: dict[str, Any] = _FIELDS.dump_python(self._values(), **options)
        return dumped

    def model_dump_json(self, **options: Any) -> str:
        return _FIELDS.dump_json(self._values(), **options).decode()

    def _values(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True)
class PartialPlanResult(AppResult, Generic[PlanT]):
    """The plan so far: its whole steps, and None for the fields that are yet to come."""

    result: PlanT


@dataclass(frozen=True)
class PlanResult(AppResult, Generic[PlanT]):
    """The whole plan, once it has been checked."""

    result: PlanT


@dataclass(frozen=True)
class StepResult(AppResult):
    """The result of one step. If the step failed or was skipped, `error` says why and `result` is None."""

    result: Any
    step: Step
    index: int
    error: str | None = None


@dataclass(frozen=True)
class FinalResult(AppResult, Generic[T]):
    """The app's output, which is the last update of a run."""

    result: T


Update: TypeAlias = PartialPlanResult | PlanResult | StepResult | FinalResult[T]
