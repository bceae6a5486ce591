"""What a user's own benchmark may import, as `codeact_evaluation.api`. The other modules are private."""

from .records import Task
from .trial import Box, Trial, Verdict

__all__ = ["Box", "Task", "Trial", "Verdict"]
