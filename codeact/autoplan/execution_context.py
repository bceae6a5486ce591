"""What prompt generators are given, where AutoPlan's programs import it from."""

from codeact.planning.models import ExecutionContext

__all__ = ["ExecutionContext"]
