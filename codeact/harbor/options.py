"""What `harbor run --ak` can set."""

from typing import Any, Self

from harbor.agents.options import InstalledAgentOptions
from pydantic import Field, model_validator

from codeact.config.options import Options
from codeact.config.sources import from_caller
from codeact.errors import ConfigError

_FIXED = {
    "core.checkpoints": False,
    "agent.attempts": 1,
    "agent.codeact_enable_browsing": False,
    "sandbox.keep_variables": False,
    "sandbox.network": "direct",
    "sandbox.persist": False,
    "security.confirmation_mode": False,
}
_SET_BY_HARBOR = {
    "llm.model": "--model",
    "llm.api_key": "the provider's variable, or --api-key-name",
    "llm.base_url": "--base-url",
    "agent.attempts": "--n-attempts",
    "mcp.servers": "--mcp-config",
    "mcp.config_files": "--mcp-config",
    "sandbox.backend": "--env",
    "core.workspace_base": "the task's workdir",
}


class CodeActOptions(InstalledAgentOptions):
    """The agent's options. A name with a dot, such as `llm.temperature`, is one of codeact's settings."""

    max_steps: int | None = Field(None, description="Stop after this many replies.")
    max_cost: float | None = Field(None, description="Stop once this many US dollars are spent on a task.")
    settings: dict[str, Any] = Field({}, description='Any of codeact\'s settings, such as {"llm.temperature": 0}.')

    @model_validator(mode="before")
    @classmethod
    def _gather_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {name: value for name, value in given.items() if "." not in name}
        settings = {name: value for name, value in given.items() if "." in name}
        if isinstance(options.get("settings", {}), dict):
            options["settings"] = options.get("settings", {}) | settings
        return options

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse a bad option before any container has started."""
        if self.version or self.skip_install:
            raise ValueError("The codeact that runs is the one beside Harbor. Leave out version and skip_install.")
        try:
            for entry in from_caller(self.settings, "--ak"):
                if entry.key in _SET_BY_HARBOR:
                    raise ConfigError(f"Harbor decides {entry.key}. Use {_SET_BY_HARBOR[entry.key]}.")
                if entry.key in _FIXED:
                    raise ConfigError(f"{entry.key} cannot be changed under Harbor. Leave it out.")
            Options(settings=self.all_settings()).configure()
        except ConfigError as error:
            raise ValueError(str(error)) from None
        return self

    def all_settings(self) -> dict[str, Any]:
        named = {
            "core.max_iterations": self.max_steps,
            "core.max_budget_per_task": self.max_cost,
            "llm.reasoning_effort": self.reasoning_effort,
        }
        return self.settings | {key: value for key, value in named.items() if value is not None} | _FIXED
