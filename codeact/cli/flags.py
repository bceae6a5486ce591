"""The flags that every command with settings shares."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from codeact.errors import ConfigError

if TYPE_CHECKING:
    from codeact.config.loader import Configuration
    from codeact.config.schema import Settings


@dataclass(frozen=True)
class Flags:
    """The shared flags. Their values stay text, so that a flag is checked by the same rules as its setting."""

    workspace: Annotated[str | None, Option(metavar="DIR", help="The folder to work in; by default this one.")] = None
    model: Annotated[str | None, Option(metavar="M", help="provider/name, a profile, or local/NAME.")] = None
    sandbox: Annotated[str | None, Option(metavar="KIND", help="auto, docker, bubblewrap or none.")] = None
    image: Annotated[str | None, Option(metavar="I", help="A Docker image, Dockerfile or devcontainer.json.")] = None
    network: Annotated[str | None, Option(metavar="KIND", help="The sandbox's network: web, none or direct.")] = None
    allow_host: Annotated[list[str] | None, Option(metavar="H[:PORT]", help="Also allow this; may be repeated.")] = None
    publish: Annotated[list[str] | None, Option(metavar="PORT", help="Show a sandbox's port on localhost.")] = None
    add_dir: Annotated[list[str] | None, Option(metavar="DIR[:ro]", help="One more folder; may be repeated.")] = None
    persist: Annotated[
        bool | None, Option("--persist/--no-persist", help="Keep what is installed; on in the terminal.")
    ] = None
    tools: Annotated[list[str] | None, Option(metavar="FILE_OR_MODULE", help="Your tools; may be repeated.")] = None
    mcp_config: Annotated[
        list[str] | None, Option(metavar="FILE", help="A JSON file of MCP servers; may be repeated.")
    ] = None
    check: Annotated[str | None, Option(metavar="COMMAND", help="Finish only once this passes.")] = None
    attempts: Annotated[
        str | None, Option(metavar="N|MODELS", help="Try up to N times in copies, and keep the first that passes.")
    ] = None
    max_steps: Annotated[str | None, Option(metavar="N", help="Stop after this many replies.")] = None
    max_cost: Annotated[str | None, Option(metavar="USD", help="Stop once this much is spent.")] = None
    config: Annotated[str | None, Option(metavar="FILE", help="One more settings file.")] = None
    set: Annotated[list[str] | None, Option(metavar="SECTION.KEY=VALUE", help="Any setting; may be repeated.")] = None

    def configure(self, defaults: Mapping[str, Any] | None = None) -> "Configuration":
        """Return the settings. An error in one of them names its flag."""
        from codeact.config.options import Options

        return Options(self.config, self._assignments(), self._named(), defaults, are_flags=True).configure()

    def agent_arguments(self, defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the flags as arguments of `Agent`, once they are known to be valid."""
        from codeact.config.options import KEYS

        self.configure(defaults)
        named = {KEYS[name]: value for name, value in self._named().items() if value is not None and name != "model"}
        assignments = {key: value for key, value in self._assignments().items() if key not in named}
        return {"config": self.config, "settings": assignments | named, "model": self.model, "defaults": defaults}

    def _named(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in ("config", "set")}

    def _assignments(self) -> dict[str, str]:
        settings = {}
        for assignment in self.set or ():
            key, equals, value = assignment.partition("=")
            if not equals:
                raise ConfigError(f"--set {assignment} has no value. Write it as section.key=value.")
            settings[key] = value
        return settings


@dataclass(frozen=True)
class Earlier:
    """The flags that name a conversation to resume or to fork, under the names that `Agent` has for them."""

    resume: str | None = None
    fork: str | None = None
    fork_turn: int | None = None
    fork_workspace: str | None = None

    @property
    def is_given(self) -> bool:
        return self.resume is not None or self.fork is not None


def interactive_defaults(settings: "Settings") -> dict[str, Any]:
    """Return the defaults where a person is at hand to be asked, as in a terminal or an editor."""
    return {
        "sandbox.persist": True,
        "security.confirmation_mode": not settings.sandbox.is_isolated,
        "security.allow_read_only": True,
    }


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of `Flags` as an option, and hand them to `command` as its first argument."""
    shared = inspect.signature(Flags).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def wrapper(**arguments: Any) -> None:
        command(Flags(**{name: arguments.pop(name) for name in shared}), **arguments)

    wrapper.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared.values())}
    return wrapper
