"""Reads a devcontainer.json. Nothing in it can reach the host: no command, mount, privilege or variable."""

import hashlib
import json
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from codeact.errors import SandboxError
from codeact.text import as_plain_json

_VARIABLE = re.compile(r"\$\{(\w+)(?::([^:}]*))?(?::([^}]*))?\}")
_HOST_VARIABLE = re.compile(r"\$\{(?:localEnv|env):([^:}]*)")
_HOST_VARIABLE_WITHOUT_DEFAULT = re.compile(r"\$\{(?:localEnv|env):[^:}]*\}")
_OWN_PORT = re.compile(r"(?:localhost:|127\.0\.0\.1:)?(?:(\d{1,5}):\1|(\d{1,5}))(?:/tcp)?")
_ESCAPED_NUL = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")
_ONLY_LABELS = ("name", "$schema")

_Command = str | list[str] | dict[str, str | list[str] | None] | None
_Port = int | str


class _Keys(BaseModel):
    """A JSON object whose keys are in camel case. Those that we do not know are kept, to be named."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow", coerce_numbers_to_str=True, frozen=True)


class Build(_Keys):
    """The key `build`. Its paths are relative to the devcontainer.json."""

    dockerfile: str | None = None
    context: str | None = None
    args: dict[str, str | bool] = {}
    target: str | None = None


class DevContainer(_Keys):
    """The keys of a devcontainer.json that we follow."""

    image: str | None = None
    build: Build = Build()
    docker_file: str | None = None
    """The older spelling of `build.dockerfile`."""
    context: str | None = None
    """The older spelling of `build.context`."""
    container_env: dict[str, str | bool] = {}
    remote_env: dict[str, str | bool | None] = {}
    on_create_command: _Command = None
    update_content_command: _Command = None
    post_create_command: _Command = None
    post_start_command: _Command = None
    forward_ports: list[_Port] = []
    app_port: _Port | list[_Port] = []

    @classmethod
    def parse(cls, text: str, file: Path) -> Self:
        try:
            plain_json = as_plain_json(text)
            config = cls.model_validate_json(plain_json)
        except ValidationError as error:
            problem = error.errors()[0]
            key = problem["loc"][0] if problem["loc"] else "the whole file"
            raise SandboxError(f"{file}: {key} is not as the format has it. {problem['msg']}.") from None
        except ValueError as cause:
            raise SandboxError(f"{file} is not valid JSON: {cause}. Comments and trailing commas are fine.") from None
        if _ESCAPED_NUL.search(plain_json):
            raise SandboxError(f"{file} has a NUL character, which no command, path or variable can hold. Remove it.")
        return config

    def ports(self) -> list[int]:
        return list(dict.fromkeys(filter(None, map(_own_port, self._listed_ports()))))

    def ignored(self) -> list[str]:
        """Name all that the file asks for and does not get."""
        keys = [key for key, value in (self.model_extra or {}).items() if key not in _ONLY_LABELS and _is_set(value)]
        keys += [f"build.{key}" for key in self.build.model_extra or {}]
        keys += [f"the port {port}" for port in self._listed_ports() if not _own_port(port)]
        followed = self.model_dump_json(exclude=set(self.model_extra or {}))
        return keys + [f"${{localEnv:{name}}}" for name in dict.fromkeys(_HOST_VARIABLE.findall(followed))]

    def uses_compose(self) -> bool:
        return _is_set((self.model_extra or {}).get("dockerComposeFile"))

    def _listed_ports(self) -> list[_Port]:
        return [*self.forward_ports, *(self.app_port if isinstance(self.app_port, list) else [self.app_port])]


class Variables:
    """This fills in the `${...}` variables of a devcontainer.json. A variable of the host counts as unset."""

    def __init__(self, project: Path, workspace_inside: str, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._values = {
            "localWorkspaceFolder": str(project),
            "localWorkspaceFolderBasename": project.name,
            "containerWorkspaceFolder": workspace_inside,
            "containerWorkspaceFolderBasename": posixpath.basename(workspace_inside),
            "devcontainerId": hashlib.sha256(bytes(project)).hexdigest()[:16],
        }

    def expand(self, text: str) -> str:
        return _VARIABLE.sub(self._value, text)

    def expand_table(self, table: Mapping[str, str | bool | None]) -> dict[str, str]:
        """Return the table with its values expanded.

        An entry that needs a variable of the host is left out, so that the image's own value holds.
        """
        texts = {name: json.dumps(value) if isinstance(value, bool) else value for name, value in table.items()}
        return {
            name: self.expand(text)
            for name, text in texts.items()
            if text is not None and not _HOST_VARIABLE_WITHOUT_DEFAULT.search(text)
        }

    def commands(self, *commands: _Command) -> list[list[str]]:
        """Return the arguments of each command. A string is for the shell, and an object's entries run in turn."""
        found = []
        for command in commands:
            entries = command.values() if isinstance(command, dict) else [command]
            for each in filter(None, entries):
                arguments = ["/bin/sh", "-c", each] if isinstance(each, str) else each
                found.append([self.expand(argument) for argument in arguments])
        return found

    def _value(self, match: re.Match[str]) -> str:
        kind, name, default = match.groups("")
        if kind == "containerEnv":
            return self._environment.get(name, default)
        if kind in ("localEnv", "env"):
            return default
        return self._values.get(kind, match[0])


def _own_port(port: _Port) -> int | None:
    """Return a port's number, unless it belongs to another container or is mapped to another number."""
    match = _OWN_PORT.fullmatch(str(port))
    number = int(match[1] or match[2]) if match else 0
    return number if 0 < number < 65536 else None


def _is_set(value: Any) -> bool:
    return value not in (None, {}, [], "")
