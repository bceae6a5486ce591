"""The classes of a plan, where AutoPlan's programs import them from."""

from codeact.planning.models import Plan, Step

__all__ = ["Plan", "Step"]
