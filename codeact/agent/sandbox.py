"""`Sandbox`, the agent's tools without a model."""

import itertools
import logging
from collections.abc import Mapping
from typing import Any, Self

from codeact.agent.options import Options, StrPath
from codeact.builtin.toolbox import Toolbox
from codeact.config.schema import Backend
from codeact.events import Call, ToolResult
from codeact.masking import Masker
from codeact.portal import run_async, run_sync
from codeact.tools.scope import Scope

_logger = logging.getLogger("codeact")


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
        backend: Backend | None = None,
        image: str | None = None,
        config: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        configuration = Options(
            config, settings, {"workspace": workspace, "backend": backend, "image": image}
        ).configure()
        self._toolbox = Toolbox(Scope.alone(configuration.settings), tools or ())
        self._masker = Masker(configuration.settings)
        self._numbers = itertools.count(1)
        for warning in (*configuration.warnings, *self._toolbox.warnings):
            _logger.warning(warning)

    def bash(
        self, command: str, *, timeout: float | None = None, is_input: bool = False, reset: bool = False
    ) -> ToolResult:
        return self.call("execute_bash", command=command, timeout=timeout, is_input=is_input, reset=reset)

    def python(self, code: str, *, timeout: float | None = None) -> ToolResult:
        return self.call("execute_ipython_cell", code=code, timeout=timeout)

    def editor(self, command: str, path: StrPath, **arguments: Any) -> ToolResult:
        return self.call("str_replace_editor", command=command, path=str(path), **arguments)

    def call(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Call any tool by the name that the model knows it by."""
        return run_sync(self._run(tool, arguments))

    async def acall(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Like `call`. Cancelling it stops the command or the cell."""
        return await run_async(self._run(tool, arguments))

    def close(self) -> None:
        run_sync(self._toolbox.close())

    async def aclose(self) -> None:
        await run_async(self._toolbox.close())

    def __enter__(self) -> Self:
        run_sync(self._toolbox.start())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await run_async(self._toolbox.start())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        call = Call(id=str(next(self._numbers)), name=tool, arguments=arguments)
        return self._masker.masked(await self._toolbox.run(call))
