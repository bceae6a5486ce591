"""A task's task.toml, in Harbor's format.

Each key is honoured, is known to have no effect on the verdict, or is named as something that only Harbor can do.
"""

import ipaddress
import os
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from codeact.config.hosts import HostRule
from codeact.errors import ConfigError

ANY_HOST = "*"

_TEMPLATE = re.compile(r"\$\{(?P<name>[^}:]+)(:-(?P<default>.*))?\}")
_HOST_NAME = re.compile(r"(\*\.[\w-]+|[\w-]+\.[\w-]+)(\.[\w-]+)*\.?")
_MIB_IN_UNIT = {"K": 1 / 1024, "M": 1, "G": 1024}
_Positive = Annotated[float, Field(gt=0)]
_Variables = dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], str]


def needs_harbor(features: list[str]) -> ConfigError:
    """Return the error for a task that has these features, which we lack."""
    return ConfigError(
        f"The task has {' and '.join(features)}, which `codeact eval` does not support. "
        "Run it with `harbor run`: see docs/harbor.md."
    )


def is_root(user: str | int) -> bool:
    """Tell whether this is root, in any of Docker's spellings."""
    return all(part in ("", "0", "root") for part in str(user).split(":"))


class _Table(BaseModel):
    """A table of task.toml. It keeps the keys that it does not know, so that they can be named."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class _Phase(_Table):
    """A table that may say which hosts can be reached."""

    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: list[Annotated[str, AfterValidator(lambda host: host.strip().lower())]] = []

    def hosts(self, otherwise: tuple[str, ...]) -> tuple[str, ...]:
        """Return the names and wildcards of the hosts that can be reached."""
        if self.network_mode is None:
            return otherwise
        if self.network_mode == "public":
            return (ANY_HOST,)
        return tuple(HostRule.parse(host).host for host in self.allowed_hosts)


class _Agent(_Phase):
    """The table `[agent]`."""

    timeout_sec: _Positive | None = None
    user: str | int | None = None


class _Verifier(_Phase):
    """The table `[verifier]`."""

    timeout_sec: _Positive = 600
    user: str | int | None = None
    env: _Variables = {}
    environment_mode: str = "shared"
    collect: list[Any] = []


class _Solution(_Table):
    """The table `[solution]`."""

    env: _Variables = {}


class _Environment(_Phase):
    """The table `[environment]`."""

    docker_image: str | None = None
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    env: _Variables = {}
    cpus: _Positive | None = None
    memory_mb: _Positive | None = None
    memory: Annotated[str, Field(pattern=r"^(?i)\s*\d+(\.\d+)?[kmg]\s*$")] | None = None
    allow_internet: bool = True
    os: str = "linux"
    gpus: int = 0
    mcp_servers: list[Any] = []
    # These have no effect on the verdict. On Docker, Harbor does not limit storage either.
    build_timeout_sec: Any = None
    storage: Any = None
    storage_mb: Any = None
    gpu_types: Any = None

    @property
    def memory_mib(self) -> float | None:
        if self.memory_mb or not self.memory:
            return self.memory_mb
        size = self.memory.strip().upper()
        return float(size[:-1]) * _MIB_IN_UNIT[size[-1]]


class TaskConfig(_Table):
    """The whole of task.toml."""

    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    solution: _Solution = _Solution()
    environment: _Environment = _Environment()
    steps: list[Any] = []
    # These have no effect on the verdict.
    version: Any = None
    schema_version: Any = None
    task: Any = None
    metadata: Any = None
    source: Any = None
    artifacts: Any = None
    multi_step_reward_strategy: Any = None

    @property
    def agent_hosts(self) -> tuple[str, ...]:
        return self.agent.hosts(self._usual_hosts)

    @property
    def verifier_hosts(self) -> tuple[str, ...]:
        return self.verifier.hosts(self._usual_hosts)

    @property
    def _usual_hosts(self) -> tuple[str, ...]:
        return self.environment.hosts((ANY_HOST,) if self.environment.allow_internet else ())

    def unsupported(self) -> list[str]:
        """Name each thing in the file that we would otherwise ignore."""
        environment = self.environment
        is_present = {
            "[[steps]]": self.steps,
            f"[agent] user = {self.agent.user!r}": not is_root(self.agent.user or ""),
            f"[verifier] user = {self.verifier.user!r}": not is_root(self.verifier.user or ""),
            "[verifier] environment_mode": self.verifier.environment_mode != "shared",
            "[[verifier.collect]]": self.verifier.collect,
            f"[environment] os = {environment.os!r}": environment.os.lower() != "linux",
            "[environment] gpus": environment.gpus,
            "[[environment.mcp_servers]]": environment.mcp_servers,
        }
        features = [feature for feature, value in is_present.items() if value]
        # Harbor hands these to Docker Compose, which expands them by rules of its own.
        features += [
            f"a $ inside [environment.env] {name}"
            for name, value in environment.env.items()
            if "$" in value and not _TEMPLATE.fullmatch(value)
        ]
        features += [f"the key {key}" for key in self.model_extra or ()]
        for name, table in self:
            if isinstance(table, _Table):
                features += [f"[{name}] {key}" for key in table.model_extra or ()]
            if isinstance(table, _Phase):
                if table.allowed_hosts and table.network_mode != "allowlist":
                    features.append(f'[{name}] allowed_hosts without network_mode = "allowlist"')
                features += [f"{host} in [{name}] allowed_hosts" for host in table.allowed_hosts if not _is_host(host)]
        return features


def parse_config(content: Mapping[str, Any]) -> TaskConfig:
    """Return the checked content of a task.toml. Raise `ConfigError` for a value of the wrong kind."""
    try:
        return TaskConfig.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][:3]))
        raise ConfigError(f"task.toml has a bad value for {key}: {first['msg']}. Correct it.") from None


def host_variables(*tables: Mapping[str, str]) -> set[str]:
    """Return the names of the user's variables that these tables ask for, as `${NAME}` or `${NAME:-default}`."""
    return {found["name"] for table in tables for value in table.values() if (found := _TEMPLATE.fullmatch(value))}


def filled(table: Mapping[str, str], allowed: Collection[str], set_by_user: Collection[str]) -> dict[str, str]:
    """Return a table of variables with its templates filled in.

    A task may come from anyone, so it gets only those of the user's variables that are `allowed`.
    """
    variables = dict(table)
    for key, value in table.items():
        if not (found := _TEMPLATE.fullmatch(value)):
            continue
        name = found["name"]
        if name not in set_by_user:
            if found["default"] is None:
                raise ConfigError(f"The task needs the variable {name}. Set it, and pass --set sandbox.secrets={name}.")
            variables[key] = found["default"]
        elif name in allowed:
            variables[key] = os.environ[name]
        else:
            raise ConfigError(f"The task asks for your variable {name}. To give it, pass --set sandbox.secrets={name}.")
    return variables


def _is_host(entry: str) -> bool:
    """Tell whether the filter can take this entry. It has no ranges, and a task may not open the user's own machine."""
    try:
        return ipaddress.ip_address(entry).is_global
    except ValueError:
        is_local = entry.rstrip(".").endswith((".internal", ".localhost")) or entry.rstrip(".")[-1:].isdigit()
        return bool(_HOST_NAME.fullmatch(entry)) and not is_local
