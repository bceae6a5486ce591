"""`Agent`, the way into the loop for programs."""

import functools
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Self

from codeact.agent.options import Options, StrPath
from codeact.agent.setup import make_loop
from codeact.config.schema import Backend
from codeact.events import Call, Event, Listener, Result
from codeact.llm.scripted import ScriptedModel
from codeact.portal import run_async, run_sync
from codeact.stream import Stream
from codeact.tools.function import call_users_code


class Agent:
    """One conversation with a model that acts in a sandbox. Each run goes on from the last.

    Settings come from the same files and variables as the command's. `config` names one more file,
    `settings` overrides any key (`{"sandbox.timeout": 30}`), and the other arguments override those.
    `tools` lists functions, `BaseTool`s, registered names, managers, modules or paths.
    `approve` is asked about each call that needs approval: True allows it, and False or a reason denies it.
    `resume` takes a stored conversation's id, or `last`.
    A bad one raises `ConfigError`. The sandbox starts with the first run and lasts until `close`.
    """

    def __init__(
        self,
        *,
        model: str | ScriptedModel | None = None,
        tools: Any = (),
        approve: Callable[[Call], bool | str | Awaitable[bool | str]] | None = None,
        workspace: StrPath | None = None,
        sandbox: Backend | None = None,
        image: str | None = None,
        max_steps: int | None = None,
        max_cost: float | None = None,
        output_type: Any = None,
        resume: str | None = None,
        config: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        script = model if isinstance(model, ScriptedModel) else None
        named = {
            "model": None if script else model,
            "workspace": workspace,
            "sandbox": sandbox,
            "image": image,
            "max_steps": max_steps,
            "max_cost": max_cost,
        }
        ask = functools.partial(call_users_code, approve) if approve else None
        self._loop = make_loop(Options(config, settings, named), resume, script, tools or (), ask)
        self._output_type = output_type

    @property
    def conversation(self) -> str:
        """The id to resume it by."""
        return self._loop.conversation.id

    def run(self, task: str | None = None, *, output_type: Any = None) -> Result:
        """Work until there is an answer. A model or sandbox that fails gives the status `error`.

        With no task, it carries on with the last one. With an `output_type`, the answer is one of those.
        """
        return run_sync(self._turn(task, output_type))

    async def arun(self, task: str | None = None, *, output_type: Any = None) -> Result:
        """Like `run`. Cancelling it stops the running action, and the conversation can go on."""
        return await run_async(self._turn(task, output_type))

    def stream(self, task: str | None = None, *, output_type: Any = None) -> Stream[Event]:
        """Like `run`, giving each event as it happens to `for` or `async for`. The last is the `Result`."""
        return Stream(lambda listener: self._turn(task, output_type, listener))

    def close(self) -> None:
        run_sync(self._loop.close())

    async def aclose(self) -> None:
        await run_async(self._loop.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _turn(
        self, task: str | None, output_type: Any, listener: Listener | None = None
    ) -> Coroutine[Any, Any, Result]:
        return self._loop.run(task, output_type or self._output_type, listener)
