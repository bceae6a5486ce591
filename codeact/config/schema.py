"""Every setting, with its type and default."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, StringConstraints, model_validator


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_names(value: Any) -> Any:
    """The environment and flags give a list as JSON, or as `a,b`."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [name.strip() for name in value.split(",") if name.strip()]


def _table(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(as_names)]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
Price = Annotated[float, Field(ge=0)]
Backend = Literal["auto", "docker", "bubblewrap", "none"]
CallFormatName = Literal["auto", "native", "text", "code"]
_URL = r"^https?://\S+$"
_VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class CoreSettings(Section):
    max_iterations: int = Field(default=100, gt=0)
    max_budget_per_task: Price | None = None
    workspace_base: Path = Path()
    workspace_mount_path_in_sandbox: str = Field(default="/workspace", pattern=r"^/[^/.\x00][^\x00]*$")


class AgentSettings(Section):
    codeact_enable_browsing: bool = True
    codeact_enable_jupyter: bool = True
    codeact_enable_llm_editor: bool = False
    disabled_tools: Names = ()
    llm_config: str | None = None


class ModelSettings(Section):
    model: str | None = None
    api_key: SecretStr | None = None
    base_url: str | None = Field(default=None, pattern=_URL)
    api_version: str | None = None
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    reasoning_effort: Annotated[str, BeforeValidator(_lower_case)] | None = None
    timeout: Seconds = 300
    max_input_tokens: int | None = Field(default=None, ge=1000)
    max_output_tokens: int | None = Field(default=None, gt=0)
    max_message_chars: int = Field(default=30_000, ge=500, le=2_000_000)
    num_retries: int = Field(default=5, ge=0)
    retry_min_wait: float = Field(default=1, ge=0)
    retry_max_wait: float = Field(default=60, ge=0)
    fallbacks: Names = ()
    caching_prompt: bool = True
    supports_vision: bool | None = None
    input_cost_per_token: Price | None = None
    output_cost_per_token: Price | None = None
    tool_calling: Annotated[CallFormatName, BeforeValidator(_lower_case)] = "auto"


class SandboxSettings(Section):
    backend: Annotated[Backend, BeforeValidator(_lower_case)] = "auto"
    base_container_image: str = Field(default="python:3.12-slim", pattern=r"^\w[\w./:@-]*$")
    build_network: str | None = None
    runtime_extra_deps: str = ""
    network: Annotated[Literal["direct", "none"], BeforeValidator(_lower_case)] = "direct"
    allow_hosts: Names = ()
    memory: str | None = Field(default=None, pattern=r"^(?i)\d+(\.\d+)?[kmg]b?$")
    env: Annotated[dict[_VariableName, str], BeforeValidator(_table)] = {}
    timeout: Seconds = 120
    quiet_timeout: Seconds = 30


class ToolSettings(Section):
    load: Names = ()
    as_functions: bool = False
    timeout: Seconds = 600


class SearchSettings(Section):
    provider: Annotated[Literal["ddgs", "tavily", "you"], BeforeValidator(_lower_case)] = "ddgs"
    api_key: SecretStr | None = None
    base_url: str | None = Field(default=None, pattern=_URL)


class McpServer(Section):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[_VariableName, str] = {}
    url: str | None = Field(default=None, pattern=_URL)
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        return self


class McpSettings(Section):
    servers: Annotated[dict[str, McpServer], BeforeValidator(_table)] = {}


class SecuritySettings(Section):
    confirmation_mode: bool | None = None
    allow: Names = ()


class Settings(Section):
    core: CoreSettings = CoreSettings()
    agent: AgentSettings = AgentSettings()
    llm: ModelSettings = ModelSettings()
    sandbox: SandboxSettings = SandboxSettings()
    tools: ToolSettings = ToolSettings()
    search: SearchSettings = SearchSettings()
    mcp: McpSettings = McpSettings()
    security: SecuritySettings = SecuritySettings()
    profiles: dict[str, ModelSettings] = {}
    """The `[llm.NAME]` sections, each with only the keys that it sets."""


SECTIONS = {name: type(value) for name, value in Settings() if isinstance(value, Section)}
