"""AutoPlan's interface on our planned apps. Its programs change `autoplan` to `codeact.autoplan` in their imports."""

from codeact.autoplan.chain import chain
from codeact.autoplan.core import with_planning
from codeact.autoplan.dependency import Dependency
from codeact.autoplan.models import Plan, Step
from codeact.autoplan.results import FinalResult, PartialPlanResult, PlanResult, StepResult
from codeact.autoplan.tool import tool
from codeact.autoplan.trace import WeaveTracer, set_tracer, trace

__all__ = [
    "Dependency",
    "FinalResult",
    "PartialPlanResult",
    "Plan",
    "PlanResult",
    "Step",
    "StepResult",
    "WeaveTracer",
    "chain",
    "set_tracer",
    "tool",
    "trace",
    "with_planning",
]
