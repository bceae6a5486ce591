"""Failures that a user can mend. Each message names the cause and the fix."""

from typing import Literal


class CodeactError(Exception):
    """The base of all our errors."""


class ConfigError(CodeactError):
    """A bad setting, flag or task."""


class DefinitionError(ConfigError, TypeError):
    """A function or class that cannot be a tool."""


class ToolError(CodeactError, ValueError):
    """A call that cannot run, or that failed. The message tells the caller how to mend it."""


class SandboxError(CodeactError):
    """The sandbox could not be built or started."""


class ModelError(CodeactError):
    """The model gave no usable reply."""


class ContextOverflow(ModelError):
    """The prompt does not fit the model's context window."""


class Stopped(CodeactError):
    """A run that we end on purpose."""

    def __init__(self, status: Literal["limit", "stuck"], message: str) -> None:
        super().__init__(message)
        self.status = status


class StorageError(CodeactError):
    """The conversation could not be written or read."""
