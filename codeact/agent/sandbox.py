"""`Sandbox`, the agent's tools without a model."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from codeact.agent.abandoned import Close, close_when_dropped
from codeact.agent.assembly import ToolsAlone
from codeact.agent.operations import Operations
from codeact.builtin.toolbox import Toolbox
from codeact.config.options import Options, StrPath
from codeact.config.schema import Settings
from codeact.errors import ConfigError, Interrupted
from codeact.events import ToolResult
from codeact.hooks import Hooks
from codeact.masking import Masker
from codeact.portal import run_async, run_sync
from codeact.runtime.running import jobs_of, ports_of
from codeact.tool_names import CELL, EDITOR, SHELL
from codeact.tools.dependency import Deps, set_all
from codeact.tools.scope import Scope
from codeact_worker.protocol.values.parts import CannotTravel

_logger = logging.getLogger("codeact")
_LOCATE_SECONDS = 120
_CLOSED = ToolResult(notes=("The sandbox was closed before this finished",), is_error=True, state="interrupted")


class Sandbox:
    """A shell, a kernel and an editor on a workspace. Its arguments work as those of `Agent` do.

    It starts on `with`, or on the first call, and raises `SandboxError` if it cannot. A command that
    fails, or a call that is refused, is a result and not an exception, just as it is for a model.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        tools: Any = (),
        backend: str | None = None,
        image: str | None = None,
        config: StrPath | None = None,
        settings: Mapping[str, Any] | Settings | None = None,
    ) -> None:
        named = {"workspace": workspace, "backend": backend, "image": image}
        configuration = Options(config, settings, named).configure()
        parts = ToolsAlone(configuration.settings, tools)
        operations = Operations(Hooks())
        self._attach(lambda: parts.toolbox, operations)
        self._close: Close = lambda: operations.close(parts.close)
        close_when_dropped(self, self._close)
        for warning in (*configuration.warnings, *parts.toolbox.warnings):
            _logger.warning(warning)

    @property
    def backend(self) -> str | None:
        """Return the kind of sandbox, such as `docker`, or None until one has been chosen."""
        return self._toolbox().runtime.supervisor.backend

    def bash(
        self, command: str, *, timeout: float | None = None, is_input: bool = False, reset: bool = False
    ) -> ToolResult:
        """Run a command in the lasting shell."""
        return self.call(SHELL, command=command, timeout=timeout, is_input=is_input, reset=reset)

    async def abash(
        self, command: str, *, timeout: float | None = None, is_input: bool = False, reset: bool = False
    ) -> ToolResult:
        return await self.acall(SHELL, command=command, timeout=timeout, is_input=is_input, reset=reset)

    def python(self, code: str, *, timeout: float | None = None) -> ToolResult:
        """Run a cell in the lasting kernel."""
        return self.call(CELL, code=code, timeout=timeout)

    async def apython(self, code: str, *, timeout: float | None = None) -> ToolResult:
        return await self.acall(CELL, code=code, timeout=timeout)

    def editor(self, command: str, path: StrPath, **arguments: Any) -> ToolResult:
        """View, create or edit a file."""
        return self.call(EDITOR, command=command, path=str(path), **arguments)

    async def aeditor(self, command: str, path: StrPath, **arguments: Any) -> ToolResult:
        return await self.acall(EDITOR, command=command, path=str(path), **arguments)

    def call(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Call any tool by the name that the model knows it by."""
        return run_sync(self._call(tool, arguments))

    async def acall(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Like `call`. Cancelling it stops the command or the cell."""
        return await run_async(self._call(tool, arguments))

    def exec(
        self, script: str, *, stdin: str = "", timeout: float | None = None, max_chars: int | None = None
    ) -> ToolResult:
        """Run a script to its end in a fresh bash, beside the lasting one. It is killed at its timeout."""
        return run_sync(self._exec(script, stdin, timeout, max_chars))

    async def aexec(
        self, script: str, *, stdin: str = "", timeout: float | None = None, max_chars: int | None = None
    ) -> ToolResult:
        return await run_async(self._exec(script, stdin, timeout, max_chars))

    def read_file(self, path: StrPath) -> str | None:
        """Return a file's text, or None if it does not exist. Raises `ToolError` if it cannot be read as text."""
        return run_sync(self._read_file(path))

    async def aread_file(self, path: StrPath) -> str | None:
        return await run_async(self._read_file(path))

    def host_path(self, path: StrPath) -> Path | None:
        """Return where this machine has a file of the sandbox's, or None. A relative path starts where the shell is."""
        return run_sync(self._host_path(os.fspath(path)))

    async def ahost_path(self, path: StrPath) -> Path | None:
        return await run_async(self._host_path(os.fspath(path)))

    def set_network(self, network: Literal["web", "none"], allow_hosts: Iterable[str] = ()) -> None:
        """Change what the network filter allows from now on. Raises `ConfigError` if the sandbox has no filter."""
        run_sync(self._set_network(network, allow_hosts))

    async def aset_network(self, network: Literal["web", "none"], allow_hosts: Iterable[str] = ()) -> None:
        await run_async(self._set_network(network, allow_hosts))

    def publish(self, port: int, host_port: int | None = None) -> int:
        """Show a port of the running sandbox on the host's 127.0.0.1, and return the port that it has there.

        Without `host_port` that is the same number, or else any that is free.
        """
        return run_sync(self._publish(port, host_port))

    async def apublish(self, port: int, host_port: int | None = None) -> int:
        return await run_async(self._publish(port, host_port))

    def ports(self) -> dict[int, int | None]:
        """Return each listening port of the sandbox's own network, with the host's port if it is published."""
        return run_sync(ports_of(self._toolbox().runtime.supervisor))

    async def aports(self) -> dict[int, int | None]:
        return await run_async(ports_of(self._toolbox().runtime.supervisor))

    def jobs(self) -> list[str]:
        """Return the commands that the shell has started and that still run. Closing the sandbox ends them."""
        return run_sync(self._jobs())

    async def ajobs(self) -> list[str]:
        return await run_async(self._jobs())

    def close(self) -> None:
        """Stop what is running, and end the sandbox."""
        run_sync(self._close())

    async def aclose(self) -> None:
        await run_async(self._close())

    def __enter__(self) -> Self:
        run_sync(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await run_async(self._start())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _attach(self, toolbox: Callable[[], Toolbox], operations: Operations) -> None:
        self._toolbox = toolbox
        self._operations = operations
        self._masker = Masker(toolbox().scope.settings)

    async def _start(self) -> None:
        try:
            await self._operations.run(self._toolbox().start)
        except BaseException:  # `with` will not reach its end, and MCP servers may have started.
            await self._close()
            raise

    async def _call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        return self._masker.masked(await self._act(lambda toolbox, scope: toolbox.run_trusted(tool, arguments, scope)))

    async def _exec(self, script: str, stdin: str, timeout: float | None, max_chars: int | None) -> ToolResult:
        async def run(toolbox: Toolbox, scope: Scope) -> ToolResult:
            await toolbox.prepare()
            argv = ("bash", "-c", script)
            with scope.entered():  # The script may call tools.
                return await toolbox.runtime.run_program(*argv, stdin=stdin, timeout=timeout, max_chars=max_chars)

        return await self._act(run)

    async def _set_network(self, network: str, allow_hosts: Iterable[str]) -> None:
        await self._operations.run(lambda: self._toolbox().runtime.supervisor.set_network(network, allow_hosts))

    async def _publish(self, port: int, host_port: int | None) -> int:
        async def publish() -> int:
            await self._toolbox().prepare()
            return await self._toolbox().runtime.supervisor.publish(port, host_port)

        for number in (port, port if host_port is None else host_port):
            if not (type(number) is int and 0 < number < 65536):
                raise ConfigError(f"{number!r} is not a port. Give a whole number from 1 to 65535.")
        return await self._operations.run(publish)

    async def _jobs(self) -> list[str]:
        return [job for each in self._toolbox().runtime.supervisors for job in await jobs_of(each)]

    async def _read_file(self, path: StrPath) -> str | None:
        async def read() -> str | None:
            await self._toolbox().prepare()
            return await self._toolbox().runtime.read_file(os.fspath(path))

        return await self._operations.run(read)

    async def _host_path(self, path: str) -> Path | None:
        async def find() -> Path | None:
            toolbox = self._toolbox()
            await toolbox.prepare()
            located = await toolbox.runtime.call("locate", _LOCATE_SECONDS, path=path)
            if located.is_error:
                return None
            with contextlib.suppress(CannotTravel):
                return toolbox.runtime.supervisor.folders.on_host(located.output)
            return None if toolbox.scope.settings.sandbox.is_isolated else Path(located.output)

        return await self._operations.run(find)

    async def _act(self, action: Callable[[Toolbox, Scope], Awaitable[ToolResult]]) -> ToolResult:
        try:
            return await self._operations.run(lambda: self._in_scope(action))
        except Interrupted:
            return _CLOSED

    async def _in_scope(self, action: Callable[[Toolbox, Scope], Awaitable[ToolResult]]) -> ToolResult:
        toolbox = self._toolbox()
        return await action(toolbox, toolbox.scope)


class AgentsSandbox(Sandbox):
    """An agent's own shell, kernel and editor. The model does not see these calls, and only the agent closes it."""

    def __init__(self, agent: object, toolbox: Callable[[], Toolbox], operations: Operations, deps: Deps) -> None:
        self._agent = agent  # The sandbox ends once the agent is collected, so that must not happen meanwhile.
        self._deps = deps
        self._active_calls = 0
        self._attach(toolbox, operations)
        self._close = _leave_open

    async def _in_scope(self, action: Callable[[Toolbox, Scope], Awaitable[ToolResult]]) -> ToolResult:
        toolbox = self._toolbox()
        scope = dataclasses.replace(toolbox.scope, parent="user")
        if not self._operations.is_busy:  # During a run, the model's own jobs could call tools under this scope.
            scope = dataclasses.replace(scope, approver=None)
        set_all(self._deps)
        self._active_calls += 1
        try:
            return await action(toolbox, scope)
        finally:
            self._active_calls -= 1
            if not (self._operations.is_busy or self._active_calls):
                await toolbox.runtime.callers.dismiss()


async def _leave_open() -> None:
    pass
