"""What comes with a task besides its text: values for the kernel, and attachments."""

import contextlib
import keyword
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from codeact.agent.attachments import Attachment, read_attachments
from codeact.builtin.toolbox import Toolbox
from codeact.errors import ConfigError, SandboxError
from codeact.events import Image
from codeact.prompts import render
from codeact.runtime.runtime import Runtime
from codeact.text import well_formed
from codeact.tool_names import CELL
from codeact.tools.iterators import collected, without_iterators
from codeact.tools.values import packed
from codeact_worker.protocol.values.parts import CannotTravel

_MAX_VARIABLES = 1000
_LARGE_BYTES = 20 * 1024 * 1024


@dataclass(frozen=True)
class Given:
    """The variables and attachments of one task."""

    variables: Mapping[str, Any] = field(default_factory=dict)
    attachments: Sequence[Attachment] = ()

    @classmethod
    def checked(cls, variables: Any, attachments: Any = None) -> "Given":
        """Read them, and raise `ConfigError` for one that could never arrive. This may run the user's properties."""
        if not isinstance(variables, Mapping | None):
            raise ConfigError(f"variables must be a dict by name, but it is of type {type(variables).__name__}.")
        if len(variables or ()) > _MAX_VARIABLES:
            raise ConfigError(f"A task may have {_MAX_VARIABLES:,} variables. Put them in a list or a dict.")
        for name, value in (variables or {}).items():
            _check_name(name)
            _try_apart_from_iterators(name, value)
        return cls(dict(variables or {}), () if attachments is None else read_attachments(attachments))

    def collected(self) -> "Given":
        """Return them with each iterator as a list. One can be read only once, so this follows every other check."""
        variables = {name: _with_lists(name, value) for name, value in self.variables.items()}
        return Given(variables, self.attachments)

    def __bool__(self) -> bool:
        return bool(self.variables or self.attachments)

    def __add__(self, later: "Given") -> "Given":
        paths = {each.path for each in later.attachments if each.path}
        earlier = [each for each in self.attachments if each.path not in paths]
        return Given({**self.variables, **later.variables}, [*earlier, *later.attachments])

    @property
    def large_files(self) -> list[str]:
        """Return the names of the attachments whose copying takes long enough to be mentioned."""
        return [each.name for each in self.attachments if len(each.data or b"") > _LARGE_BYTES]

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(each.image for each in self.attachments if each.image is not None)

    def check_against(self, toolbox: Toolbox) -> None:
        if self.variables and CELL not in toolbox.names:
            raise ConfigError(f"variables need the kernel, but {CELL} is switched off.")
        if taken := sorted(toolbox.importable_names.intersection(self.variables)):
            raise ConfigError(f"The variable {taken[0]} would hide the tool of that name. Rename it.")

    async def deliver(self, runtime: Runtime) -> str:
        """Put them in the sandbox, and return what the model is told of them. Raises `SandboxError`."""
        previews = await runtime.set_variables(self.variables) if self.variables else ""
        files = [(await _placed(each, runtime), each) for each in self.attachments]
        return well_formed(render("given", previews=previews.strip(), files=files))


def _check_name(name: Any) -> None:
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise ConfigError(f"{name!r} cannot be a variable's name. Use one that Python allows, such as sales_2024.")


def _try_apart_from_iterators(name: str, value: Any) -> None:
    with _as_config_error(name):
        packed(without_iterators(value), os.fspath)


def _with_lists(name: str, value: Any) -> Any:
    with _as_config_error(name):
        listed = collected(value)
        if listed is not value:
            packed(listed, os.fspath)
    return listed


@contextlib.contextmanager
def _as_config_error(name: str) -> Iterator[None]:
    try:
        yield
    except (CannotTravel, RecursionError) as problem:
        raise ConfigError(f"The variable {name} cannot go to the sandbox: {problem}.") from None


async def _placed(attachment: Attachment, runtime: Runtime) -> str:
    """Return the attachment's path in the sandbox, after copying it there if the sandbox cannot see it."""
    folders = runtime.supervisor.folders
    if attachment.path is not None and (os.path.isfile(attachment.path) or attachment.data is None):
        with contextlib.suppress(CannotTravel):
            path = folders.in_sandbox(attachment.path)
            folders.on_host(path)  # It may be hidden there, or be a link that leads out.
            return path
    if attachment.data is None:
        raise SandboxError(f"{attachment.path} is a folder outside the workspace. Give it with --add-dir instead.")
    return await runtime.attach(attachment.name, attachment.data)
