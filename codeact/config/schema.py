"""Every setting, with its type, default and meaning. scripts/document_settings.py copies them into the docs."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    StringConstraints,
    model_validator,
)
from pydantic_core import PydanticCustomError

from codeact.config.backends import BACKENDS
from codeact.config.hosts import HostRule


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_names(value: Any) -> Any:
    """Parse a list from the environment or a flag, which is JSON or `a,b`. Return any other value as it is."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [name.strip() for name in value.split(",") if name.strip()]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int) else as_names(value)


def _table(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value.get_secret_value())):
            raise ValueError(f"the header {name!r} has a character that HTTP does not allow")
    return headers


def _fields(body: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if ours := body.keys() & {"messages", "input", "contents", "stream"}:
        raise ValueError(f"codeact writes the field {ours.pop()} itself")
    return body


def _backend(name: str) -> str:
    if name != "auto" and name not in BACKENDS:
        *others, last = map(repr, ["auto", *BACKENDS])
        raise PydanticCustomError("backend", "It should be {names}", {"names": f"{', '.join(others)} or {last}"})
    return name


def _transport(name: Any) -> Any:
    """Accept the other spellings of `http`, such as `streamable-http` and `streamableHttp`."""
    return re.sub(r"^streamable[-_]?", "", _lower_case(name)) if isinstance(name, str) else name


def _url_or_variable(url: str) -> str:
    if not (re.match(_URL, url) or url.startswith("${")):
        raise ValueError("it should be a URL that starts with https:// or http://")
    return url


def _hosts(rules: tuple[str, ...]) -> tuple[str, ...]:
    for rule in rules:
        HostRule.parse(rule)
    return rules


def as_attempts(value: Any) -> int | tuple[str, ...]:
    """Parse a number of attempts, or the model of each. Raises `ValueError`."""
    attempts: Any = (
        int(value) if isinstance(value, str) and re.fullmatch(r"\s*[-+]?[\d.]+\s*", value) else as_names(value)
    )
    if type(attempts) is int and 1 <= attempts <= MAX_ATTEMPTS:
        return attempts
    is_list = isinstance(attempts, list | tuple) and 1 <= len(attempts) <= MAX_ATTEMPTS
    if is_list and all(isinstance(name, str) and name.strip() for name in attempts):
        return tuple(attempts)
    raise ValueError(ATTEMPTS_FORM)


def _folders(entries: tuple[str, ...]) -> tuple[str, ...]:
    """Make each path absolute, so that it means the same after a change of directory."""
    folders = []
    for entry in entries:
        path = os.path.abspath(os.path.expanduser(entry.removesuffix(":ro").removesuffix(":rw")))
        if not entry.partition(":")[0] or not os.path.isdir(path):
            raise ValueError(f"{path} is not a folder. Name one that exists, as DIR or DIR:ro")
        folders.append(f"{path}:ro" if entry.endswith(":ro") else path)
    return tuple(folders)


Names = Annotated[tuple[str, ...], BeforeValidator(as_names)]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
Price = Annotated[float, Field(ge=0)]
CallFormatName = Literal["auto", "native", "text", "code"]
MAX_ATTEMPTS = 100
ATTEMPTS_FORM = f"a number from 1 to {MAX_ATTEMPTS}, or a model for each attempt, such as cheap,cheap,strong"
SHORTEST_KEY = 8  # A shorter one is a placeholder, and masking it would garble ordinary text.
_URL = r"^https?://\S+$"
_VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")]
_PORT = r"([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
_Ports = Annotated[str, StringConstraints(pattern=f"^({_PORT}:)?{_PORT}$")]
_Volume = Annotated[str, StringConstraints(pattern=r"^[^:]+:/[^:]*(:r[ow])?$")]


class Section(BaseModel):
    """A table of settings, which refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class CoreSettings(Section):
    """The section `[core]`: the workspace, the limits of a run, and checkpoints."""

    max_iterations: int = Field(default=100, gt=0)
    """Replies in one run."""
    max_budget_per_task: Price | None = None
    """US dollars for the conversation, checked before each request. In a file or a variable, 0 sets no limit."""
    workspace_base: Path = Path()
    """The folder to work in."""
    workspace_mount_path_in_sandbox: str = Field(default="/workspace", pattern=r"^/[^/.\x00][^\x00]*$")
    """Where the sandbox sees it. bubblewrap keeps its own path if this one would cover codeact's install."""
    checkpoints: bool = True
    """Save the workspace round each turn, for [undo](undo.md)."""
    max_checkpoint_gib: float = Field(default=4, gt=0, le=1_000_000)
    """Past this, a workspace's [oldest checkpoints](undo.md#disk) are dropped."""
    bell_after: float = Field(default=20, ge=0)
    """The terminal rings when a turn ends, or needs approval, after this many seconds. With 0 it never does."""


class AgentSettings(Section):
    """The section `[agent]`: what the model is told, and which tools it has."""

    codeact_enable_browsing: bool = True
    """Offer `browser` and `web_read`. Under Docker, this adds Chromium to the image."""
    codeact_enable_jupyter: bool = True
    """Offer `execute_ipython_cell`."""
    codeact_enable_llm_editor: bool = False
    """Offer `edit_file` instead of `str_replace_editor`."""
    enable_delegation: bool = True
    """Offer `delegate`."""
    max_delegation_depth: int = Field(default=1, ge=1, le=3)
    """How deep sub-agents may nest."""
    max_concurrent_requests: int = Field(default=8, ge=1, le=256)
    """How many requests to models an agent, its sub-agents and `ask_model` may have under way together."""
    use_microagents: bool = True
    """Load [microagents](microagents.md)."""
    disabled_microagents: Names = ()
    """Microagents to leave out: names, files or folders."""
    disabled_tools: Names = ()
    """Names of tools to leave out."""
    llm_config: str | None = None
    """The [profile](models.md#profiles-and-fallbacks) to use."""
    instructions: str = ""
    """Your own [instructions](library.md#instructions), added to the system prompt."""
    system_prompt: str = ""
    """Replaces our role and working habits. The facts on the sandbox, the tools and guidance stay."""
    check: str = ""
    """A command that must [pass](checks.md) before a turn is finished."""
    check_retries: int = Field(default=3, ge=0, le=1000)
    """How often a failed check goes back to the model."""
    check_timeout: Seconds = 600
    """Seconds until a check is stopped, and counts as failed."""
    attempts: Annotated[int | tuple[str, ...], BeforeValidator(as_attempts)] = 1
    """How many [attempts](checks.md#attempts) a turn may take, or the model of each."""
    max_concurrent_attempts: int = Field(default=4, ge=1, le=MAX_ATTEMPTS)
    """How many of them run at once."""


class ModelSettings(Section):
    """The section `[llm]`, or one of its profiles: a model and how to reach it."""

    model: str | None = None
    """litellm's `provider/name`, `local/...` or a profile's name; else [chosen by key](models.md)."""
    api_key: SecretStr | None = None
    """Else the provider's own variable."""
    base_url: str | None = Field(default=None, pattern=_URL)
    """Another endpoint."""
    api_version: str | None = None
    """For Azure."""
    temperature: float | None = Field(default=None, ge=0)
    """Unset means the provider's default."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """Likewise."""
    reasoning_effort: Annotated[str, BeforeValidator(_lower_case)] | None = None
    """Such as `low` or `high`."""
    timeout: Seconds = 300
    """Seconds to wait for each piece of a reply."""
    max_input_tokens: int | None = Field(default=None, ge=1000)
    """The context window; else litellm's figure, else 128,000."""
    context_budget: int = Field(default=16_000, ge=0)
    """Tokens past which old steps are [condensed](conversations.md#long-runs); 0 is the whole window."""
    max_output_tokens: int | None = Field(default=None, gt=0)
    """The longest reply."""
    max_message_chars: int = Field(default=30_000, ge=500, le=2_000_000)
    """The longest tool result."""
    num_retries: int = Field(default=5, ge=0)
    """After a failure that may pass."""
    retry_min_wait: float = Field(default=1, ge=0)
    """Seconds before the first retry; it doubles each time."""
    retry_max_wait: float = Field(default=60, ge=0)
    """The most that it doubles to."""
    fallbacks: Names = ()
    """Profiles or models to try in turn when this one fails."""
    caching_prompt: bool = True
    """Send cache markers to Claude."""
    supports_vision: bool | None = None
    """Whether to send images; else litellm's table decides."""
    input_cost_per_token: Price | None = None
    """US dollars; else from litellm's table."""
    output_cost_per_token: Price | None = None
    """Likewise."""
    cache_read_cost_per_token: Price | None = None
    """Beside your own input price; else [in proportion to it](models.md#cost)."""
    cache_write_cost_per_token: Price | None = None
    """Likewise."""
    extra_headers: Annotated[dict[str, SecretStr], BeforeValidator(_table), AfterValidator(_headers)] = {}
    """HTTP headers to add to each request."""
    extra_body: Annotated[dict[str, JsonValue], BeforeValidator(_table), AfterValidator(_fields)] = {}
    """Fields to add to each request's JSON."""
    tool_calling: Annotated[CallFormatName, BeforeValidator(_lower_case)] = "auto"
    """The [call format](models.md#call-formats). Its alias `native_tool_calling` takes true or false."""

    def secrets(self) -> dict[str, str]:
        """Return the key, and each header that looks like a credential, by the name of its setting."""
        found = {"api_key": self.api_key.get_secret_value()} if self.api_key else {}
        for name, value in self.extra_headers.items():
            if re.search("auth|key|token|secret|cookie|password", name, re.IGNORECASE):
                found[f"extra_headers.{name}"] = value.get_secret_value().removeprefix("Bearer ")
        return {name: value for name, value in found.items() if len(value) >= SHORTEST_KEY}


class SandboxSettings(Section):
    """The section `[sandbox]`: where code runs, and what it may reach."""

    backend: Annotated[str, BeforeValidator(_lower_case), AfterValidator(_backend)] = "auto"
    """Docker where an engine answers, else bubblewrap; or `docker`, `bubblewrap`, `none`."""
    base_container_image: str = Field(default="python:3.12-slim", pattern=r"^(\w[\w./:@-]*|/[^\x00]*)$")
    """Docker only: an [image](images.md), or the path of a Dockerfile or a `devcontainer.json`."""
    build_network: str | None = None
    """Docker only: the build's network, such as `host`."""
    runtime_extra_deps: str = ""
    """Docker only: a shell command to run while the image is built."""
    network: Annotated[Literal["web", "none", "direct"], BeforeValidator(_lower_case)] = "web"
    """`web` and `none` go through [the filter](security.md#network); `direct` is the engine's own network."""
    read_only: bool = False
    """Mount the workspace read-only, as `/ask` does."""
    allow_hosts: Annotated[Names, AfterValidator(_hosts)] = ()
    """Names, wildcards or `address:port` that the network filter also allows."""
    publish: Annotated[tuple[_Ports, ...], BeforeValidator(_listed)] = ()
    """Ports of the sandbox to show on the host's loopback, as `PORT` or `HOST_PORT:PORT`."""
    volumes: Annotated[tuple[_Volume, ...], BeforeValidator(as_names)] = ()
    """More mounts, as `host:path` or `host:path:ro`."""
    add_dirs: Annotated[Names, AfterValidator(_folders)] = ()
    """More folders, each at its own path, as `DIR` or `DIR:ro`."""
    persist: bool = False
    """Keep [what is installed](checkout.md#what-is-installed-lasts). Unset, it is on in the terminal and in editors."""
    keep_variables: bool = True
    """Save the kernel's [variables](conversations.md#variables) after each turn, for a resume, a fork and undo."""
    max_variables_mib: float = Field(default=256, gt=0, le=100_000)
    """The most that those may take together."""
    variables_timeout: Seconds = 20
    """Seconds that saving them may take."""
    cover_environments: bool = True
    """[Cover](checkout.md#environments) your virtual environments and `node_modules` with the sandbox's own."""
    secrets: Names = ()
    """Variables of yours to pass in, whose values are masked."""
    writable_git_config: bool = False
    """Let the sandbox change all of `.git/config`, through which it could make your own git run a command."""
    writable_git_hooks: bool = False
    """Let the sandbox change `.git/hooks`, which your own git runs."""
    mount_workspace: bool = True
    """Docker only: with false, the agent works as root in that folder of the image, and no file of yours is there."""
    copy_workspace: bool | None = None
    """Docker only: copy it in and the changes back. Unset, that is done where the engine is not on a local socket."""
    cpus: float | None = Field(default=None, gt=0)
    """Docker only: how many processors it may use."""
    enable_gpu: bool = False
    """Docker only: pass in all GPUs."""
    runtime: str | None = None
    """Docker only: another runtime, such as gVisor's `runsc`."""
    default_capabilities: bool = False
    """Docker only: keep all of Docker's [default capabilities](security.md#privileges-and-limits), as sshd needs."""
    pids: int = Field(default=4096, ge=32)
    """The most processes and threads."""
    memory: str = Field(default="8g", pattern=r"^(?i)\d+(\.\d+)?[kmg]b?$")
    """The most memory; under bubblewrap, for each process."""
    env: Annotated[dict[_VariableName, str], BeforeValidator(_table)] = {}
    """Variables to set in the sandbox."""
    timeout: Seconds = 120
    """Seconds until a command hands back control, or a cell is interrupted."""
    quiet_timeout: Seconds = 30
    """Seconds that a command may be silent and idle until it hands back control."""
    browser_timeout: Seconds = 30
    """Seconds until a page that does not answer is closed."""
    enable_auto_lint: bool = False
    """Have both editors report the lint errors that an edit adds to a Python file."""

    @property
    def is_isolated(self) -> bool:
        """Tell whether code is kept from the user's machine. `auto` never picks a back end that does not do so."""
        return self.backend == "auto" or BACKENDS[self.backend].is_isolated


class ToolSettings(Section):
    """The section `[tools]`: the user's own tools."""

    load: Names = ()
    """Python files, modules or managers' files with [your tools](own-tools.md)."""
    as_functions: bool = False
    """Also offer your tools as ordinary function calls."""
    timeout: Seconds = 600
    """Seconds until a call of one of your tools is given up."""


class SearchSettings(Section):
    """The section `[search]`: the provider of web searches."""

    provider: Annotated[Literal["ddgs", "tavily", "you"], BeforeValidator(_lower_case)] = "ddgs"
    """For `WebSearch`: `ddgs`, which needs no key, `tavily` or `you`."""
    api_key: SecretStr | None = None
    """Else `TAVILY_API_KEY` or `YDC_API_KEY`."""
    base_url: str | None = Field(default=None, pattern=_URL)
    """Another endpoint."""


class McpServer(Section):
    """One MCP server, which is either a command to start or a URL."""

    type: Annotated[Literal["stdio", "http", "sse"] | None, BeforeValidator(_transport)] = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[_VariableName, str] = {}
    cwd: str | None = None
    url: Annotated[str, AfterValidator(_url_or_variable)] | None = None
    headers: dict[str, str] = {}
    disabled: bool = False
    required: bool = False

    @model_validator(mode="after")
    def _check_command_or_url(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.type is not None and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"the type {self.type} needs a {'command' if self.url else 'url'}")
        return self


class McpSettings(Section):
    """The section `[mcp]`: the servers whose tools the agent gets."""

    servers: Annotated[dict[str, McpServer], BeforeValidator(_table)] = {}
    """A table `[mcp.servers.NAME]` for each, with a `command` or a `url` and [their options](mcp.md#settings)."""
    config_files: Names = ()
    """JSON files with more servers, under `mcpServers` or `servers`."""
    start_timeout: Seconds = 60
    """Seconds for a server to start and list its tools."""


class SecuritySettings(Section):
    """The section `[security]`: which calls need the user's approval."""

    confirmation_mode: bool | None = None
    """Ask before each call that changes something. Unset, it is on only without a sandbox."""
    allow: Names = ()
    """Calls that need no approval: a tool's name, or `execute_bash: WORDS`, where a last `*` is any more words."""
    allow_read_only: bool = False
    """In a sandbox, [commands that only read](security.md#approval) need no approval. On in terminals and editors."""


class Settings(Section):
    """All sections together, after every source has been applied."""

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
    files: tuple[Path, ...] = ()
    """The files that the host trusts, such as the one that `--config` named. No sandbox may change them."""


SECTIONS = {name: type(value) for name, value in Settings() if isinstance(value, Section)}
