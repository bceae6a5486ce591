"""What an app yields, where AutoPlan's programs import it from."""

from codeact.planning.models import AppResult, FinalResult, PartialPlanResult, PlanResult, StepResult

__all__ = ["FinalResult", "PartialPlanResult", "PlanResult", "Result", "StepResult"]

Result = AppResult
