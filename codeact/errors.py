"""Failures that a user can mend. Each message names the cause and the fix."""

from typing import Literal

ErrorKind = Literal["model", "context_overflow", "sandbox", "storage", "settings", "hook"]


class CodeactError(Exception):
    """The base of all our errors."""

    kind: ErrorKind | None = None
    """What a `Result` says has failed, if this error ends its run."""


class ConfigError(CodeactError):
    """A bad setting, flag or task."""

    kind: ErrorKind = "settings"


class DefinitionError(ConfigError, TypeError):
    """A function or class that cannot be a tool."""


class ToolError(CodeactError, ValueError):
    """A call that cannot run, or that failed. The message tells the caller how to mend it."""


class Denied(ToolError):
    """A call that the user or a hook did not allow."""


class Interrupted(CodeactError):
    """Work that `interrupt` or `close` has stopped."""


class SandboxError(CodeactError):
    """The sandbox could not be built or started."""

    kind: ErrorKind = "sandbox"


class ModelError(CodeactError):
    """The model gave no usable reply."""

    kind: ErrorKind = "model"


class ContextOverflow(ModelError):
    """The prompt does not fit the model's context window."""

    kind: ErrorKind = "context_overflow"


class Stopped(CodeactError):
    """A run that we end on purpose."""

    def __init__(self, status: Literal["limit", "stuck", "failed"], message: str) -> None:
        super().__init__(message)
        self.status = status


class StorageError(CodeactError):
    """The conversation could not be written or read."""

    kind: ErrorKind = "storage"
