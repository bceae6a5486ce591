"""Failures that a user can mend. Each message names the cause and the fix."""


class CodeactError(Exception):
    """The base of all our errors."""


class ConfigError(CodeactError):
    """A bad setting, flag or task."""


class SandboxError(CodeactError):
    """The sandbox could not be built or started."""


class ModelError(CodeactError):
    """The model gave no usable reply."""


class StorageError(CodeactError):
    """The conversation could not be written or read."""
