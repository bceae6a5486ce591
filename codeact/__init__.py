"""An agent that does its work by running code in a sandbox.

The names in `__all__`, `codeact.testing` and `codeact.harbor.CodeAct` are public. The rest is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each is imported on first use, so that `import codeact` and `codeact --help` stay quick.
_NAMES = {
    "agent.agent": ("Agent", "Command"),
    "agent.sandbox": ("Sandbox",),
    "agent.undo_report": ("UndoReport",),
    "errors": (
        "CodeactError",
        "ConfigError",
        "DefinitionError",
        "Interrupted",
        "ModelError",
        "SandboxError",
        "StorageError",
        "ToolError",
    ),
    "events": (
        "Approval",
        "Attempt",
        "Call",
        "Check",
        "Checkpoint",
        "Condensed",
        "Delta",
        "Event",
        "Feedback",
        "Fork",
        "Image",
        "LiveOutput",
        "MicroagentFired",
        "Notice",
        "Observation",
        "Progress",
        "Repaired",
        "Reply",
        "Result",
        "Spend",
        "Start",
        "SubAgentMessage",
        "Thinking",
        "ThinkingDelta",
        "ToolCall",
        "ToolResult",
        "Undo",
        "UndoAttempt",
        "Usage",
        "UserMessage",
        "VariablesSaved",
    ),
    "planning.app": ("with_planning",),
    "planning.models": (
        "ExecutionContext",
        "FinalResult",
        "PartialPlanResult",
        "Plan",
        "PlanResult",
        "Step",
        "StepResult",
    ),
    "planning.tree": ("watch",),
    "rendering": ("render_markdown",),
    "stream": ("Stream",),
    "tools.chain": ("chain",),
    "tools.classes": ("ArgSchema", "BaseTool"),
    "tools.dependency": ("Dependency",),
    "tools.function": ("tool",),
    "tools.manager": ("ToolManager",),
    "tools.registry": ("registry",),
    "tracing.otel": ("OpenTelemetryTracer",),
    "tracing.spans": ("set_tracer", "trace"),
    "tracing.tracer": ("Tracer",),
    "tracing.weave": ("WeaveTracer",),
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}

# Type checkers see the imports and not `__getattr__`, so that they report a misspelt name.
if TYPE_CHECKING:
    from codeact.agent.agent import Agent as Agent
    from codeact.agent.agent import Command as Command
    from codeact.agent.sandbox import Sandbox as Sandbox
    from codeact.agent.undo_report import UndoReport as UndoReport
    from codeact.errors import CodeactError as CodeactError
    from codeact.errors import ConfigError as ConfigError
    from codeact.errors import DefinitionError as DefinitionError
    from codeact.errors import Interrupted as Interrupted
    from codeact.errors import ModelError as ModelError
    from codeact.errors import SandboxError as SandboxError
    from codeact.errors import StorageError as StorageError
    from codeact.errors import ToolError as ToolError
    from codeact.events import Approval as Approval
    from codeact.events import Attempt as Attempt
    from codeact.events import Call as Call
    from codeact.events import Check as Check
    from codeact.events import Checkpoint as Checkpoint
    from codeact.events import Condensed as Condensed
    from codeact.events import Delta as Delta
    from codeact.events import Event as Event
    from codeact.events import Feedback as Feedback
    from codeact.events import Fork as Fork
    from codeact.events import Image as Image
    from codeact.events import LiveOutput as LiveOutput
    from codeact.events import MicroagentFired as MicroagentFired
    from codeact.events import Notice as Notice
    from codeact.events import Observation as Observation
    from codeact.events import Progress as Progress
    from codeact.events import Repaired as Repaired
    from codeact.events import Reply as Reply
    from codeact.events import Result as Result
    from codeact.events import Spend as Spend
    from codeact.events import Start as Start
    from codeact.events import SubAgentMessage as SubAgentMessage
    from codeact.events import Thinking as Thinking
    from codeact.events import ThinkingDelta as ThinkingDelta
    from codeact.events import ToolCall as ToolCall
    from codeact.events import ToolResult as ToolResult
    from codeact.events import Undo as Undo
    from codeact.events import UndoAttempt as UndoAttempt
    from codeact.events import Usage as Usage
    from codeact.events import UserMessage as UserMessage
    from codeact.events import VariablesSaved as VariablesSaved
    from codeact.planning.app import with_planning as with_planning
    from codeact.planning.models import ExecutionContext as ExecutionContext
    from codeact.planning.models import FinalResult as FinalResult
    from codeact.planning.models import PartialPlanResult as PartialPlanResult
    from codeact.planning.models import Plan as Plan
    from codeact.planning.models import PlanResult as PlanResult
    from codeact.planning.models import Step as Step
    from codeact.planning.models import StepResult as StepResult
    from codeact.planning.tree import watch as watch
    from codeact.rendering import render_markdown as render_markdown
    from codeact.stream import Stream as Stream
    from codeact.tools.chain import chain as chain
    from codeact.tools.classes import ArgSchema as ArgSchema
    from codeact.tools.classes import BaseTool as BaseTool
    from codeact.tools.dependency import Dependency as Dependency
    from codeact.tools.function import tool as tool
    from codeact.tools.manager import ToolManager as ToolManager
    from codeact.tools.registry import registry as registry
    from codeact.tracing.otel import OpenTelemetryTracer as OpenTelemetryTracer
    from codeact.tracing.spans import set_tracer as set_tracer
    from codeact.tracing.spans import trace as trace
    from codeact.tracing.tracer import Tracer as Tracer
    from codeact.tracing.weave import WeaveTracer as WeaveTracer
else:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'codeact' has no attribute {name!r}")
        if _MODULE_OF[name] != "errors":
            import_module("codeact.system").refuse_windows()
        return getattr(import_module(f"codeact.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)
