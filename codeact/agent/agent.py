"""`Agent`, the one way into the loop, for programs and for codeact's own front ends."""

import contextlib
import copy
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Self, TypedDict, Union, Unpack, overload

from typing_extensions import TypeVar

from codeact.agent import undo_text
from codeact.agent.abandoned import close_when_dropped
from codeact.agent.approval import Approve
from codeact.agent.assembly import Assembly, Supplied
from codeact.agent.checks import CheckFunction
from codeact.agent.controller import Controller, RunRequest
from codeact.agent.forking import ForkRequest
from codeact.agent.opening import open_conversation
from codeact.agent.sandbox import AgentsSandbox, Sandbox
from codeact.agent.timeline import without_undone_turns
from codeact.agent.undo import UndoRequest
from codeact.agent.undo_report import UndoReport
from codeact.config.options import Options, StrPath
from codeact.config.schema import Settings
from codeact.errors import ConfigError
from codeact.events import Event, Image, Result, ToolResult, Usage
from codeact.hooks import AfterCall, BeforeCall, Hooks, OnEvent
from codeact.llm.scripted import ScriptedModel
from codeact.microagents.collection import summary
from codeact.portal import Job, in_thread, run_async, run_sync
from codeact.stream import Stream
from codeact.tools.dependency import Dependency, Deps

if TYPE_CHECKING:
    import PIL.Image

OutputT = TypeVar("OutputT", default=Any)
RunOutputT = TypeVar("RunOutputT")
Attachable = Union[StrPath, bytes, Image, "PIL.Image.Image"]
ExportFormat = Literal["html", "md", "ipynb", "atif", "jsonl"]


class Command(NamedTuple):
    """One of the user's commands or skills, which a message that starts with its name runs."""

    description: str
    source: str


class _Arguments(TypedDict, total=False):
    """The arguments of `Agent` other than `output_type`, for type checkers."""

    model: str | ScriptedModel | None
    tools: Any
    instructions: str | None
    system_prompt: str | None
    approve: Approve | None
    before_call: BeforeCall | None
    after_call: AfterCall | None
    on_event: OnEvent | None
    deps: Deps | None
    workspace: StrPath | None
    sandbox: str | None
    image: str | None
    max_steps: int | None
    max_cost: float | None
    resume: str | None
    fork: str | None
    fork_turn: int | None
    fork_workspace: StrPath | None
    log_folder: StrPath | None
    config: StrPath | None
    settings: Mapping[str, Any] | Settings | None
    defaults: Mapping[str, Any] | None
    external_model: bool


class _RunArguments(TypedDict, total=False):
    """The arguments of `run` other than `task` and `output_type`, for type checkers."""

    max_steps: int | None
    variables: Mapping[str, Any] | None
    attachments: Iterable[Attachable] | None
    check: str | CheckFunction | None
    attempts: int | Sequence[str] | None


class Agent(Generic[OutputT]):
    """One conversation with a model that acts in a sandbox. Each run goes on from the last.

    Settings come from the same files and variables as the command's, and `defaults` lies below those. `config` names
    one more file, `settings` overrides any key (`{"sandbox.timeout": 30}`), and the other arguments override those.
    A bad one raises `ConfigError`. The sandbox starts with the first run and lasts until `close`.

    Args:
        tools: Functions, `BaseTool`s, registered names, managers, modules or paths.
        instructions: Text to add to the system prompt.
        system_prompt: Text to put in the place of our role and working habits.
        approve: Is asked about each call that needs approval. True allows it, and False or a reason denies it.
        before_call: Sees each call before it runs. It returns None to go on, a reason to deny it, or another `Call`.
        after_call: Sees each call with its result. It returns None, or the `ToolResult` to use instead.
        on_event: Gets every event. A hook may be sync or async, and the run raises any error that one raises.
        deps: This agent's value for each `Dependency`.
        resume: A stored conversation's id, or `last`.
        fork: Likewise, to begin a new conversation from that one's history.
        fork_turn: The last turn that the fork takes over, counted from 1.
        fork_workspace: A new folder that the fork copies the workspace to, and works in.
        log_folder: Where conversations are stored, in the place of the user's own history.
        external_model: Your program's own model makes the calls, through `call`. Ours is then only for tools that ask.
    """

    @overload
    def __init__(self: "Agent[str]", *, output_type: None = None, **arguments: Unpack[_Arguments]) -> None: ...
    @overload
    def __init__(self, *, output_type: type[OutputT], **arguments: Unpack[_Arguments]) -> None: ...
    @overload
    def __init__(self: "Agent[Any]", *, output_type: object, **arguments: Unpack[_Arguments]) -> None: ...
    def __init__(
        self,
        *,
        model: str | ScriptedModel | None = None,
        tools: Any = (),
        instructions: str | None = None,
        system_prompt: str | None = None,
        approve: Approve | None = None,
        before_call: BeforeCall | None = None,
        after_call: AfterCall | None = None,
        on_event: OnEvent | None = None,
        deps: Deps | None = None,
        workspace: StrPath | None = None,
        sandbox: str | None = None,
        image: str | None = None,
        max_steps: int | None = None,
        max_cost: float | None = None,
        output_type: Any = None,
        resume: str | None = None,
        fork: str | None = None,
        fork_turn: int | None = None,
        fork_workspace: StrPath | None = None,
        log_folder: StrPath | None = None,
        config: StrPath | None = None,
        settings: Mapping[str, Any] | Settings | None = None,
        defaults: Mapping[str, Any] | None = None,
        external_model: bool = False,
    ) -> None:
        _check_functions(approve=approve, before_call=before_call, after_call=after_call, on_event=on_event)
        _check_deps(deps or {})
        script = model if isinstance(model, ScriptedModel) else None
        named = {
            "model": None if script else model,
            "instructions": instructions,
            "system_prompt": system_prompt,
            "workspace": workspace,
            "sandbox": sandbox,
            "image": image,
            "max_steps": max_steps,
            "max_cost": max_cost,
        }
        folder = None if log_folder is None else Path(log_folder).expanduser().absolute()
        options = Options(config, settings, named, defaults)
        opened = open_conversation(options, folder, resume, fork, ForkRequest(fork_turn, fork_workspace))
        hooks = Hooks(before_call, after_call, on_event)
        parts = Assembly(opened, Supplied(folder, script, tools, approve, hooks, external_model))
        self._attach(Controller(parts, dict(deps or {})), output_type)

    def _attach(self, controller: Controller, output_type: Any) -> None:
        self._controller = controller
        self._output_type = output_type
        self._sandbox: Callable[[], Sandbox | None] = lambda: None
        close_when_dropped(self, controller.close)

    @property
    def _parts(self) -> Assembly:
        return self._controller.parts

    def _another(self, controller: Controller) -> Self:
        """Return the agent of a fork or of an attempt, whose parts have been put together already."""
        agent = copy.copy(self)
        agent._attach(controller, self._output_type)
        return agent

    # Running

    @overload
    def run(
        self, task: str | None = None, *, output_type: None = None, **arguments: Unpack[_RunArguments]
    ) -> Result[OutputT]: ...
    @overload
    def run(
        self, task: str | None = None, *, output_type: type[RunOutputT], **arguments: Unpack[_RunArguments]
    ) -> Result[RunOutputT]: ...
    @overload
    def run(
        self, task: str | None = None, *, output_type: object, **arguments: Unpack[_RunArguments]
    ) -> Result[Any]: ...
    def run(
        self,
        task: str | None = None,
        *,
        output_type: Any = None,
        max_steps: int | None = None,
        variables: Mapping[str, Any] | None = None,
        attachments: Iterable[Attachable] | None = None,
        check: str | CheckFunction | None = None,
        attempts: int | Sequence[str] | None = None,
    ) -> Result[Any]:
        """Work until there is an answer. A model or sandbox that fails gives the status `error`.

        With no task, it carries on with the last one. If another run is under way, this one waits for it.

        Args:
            output_type: The type of the answer.
            variables: Values for the kernel, by name. The model sees a preview of each.
            attachments: Images and files for the model, as paths, bytes or PIL images.
            check: What must pass first: a command, or `f(agent, answer)`, which returns True or what is wrong.
            attempts: How often to try, each time in a copy, or the model of each attempt. The first to pass is kept.
        """
        request = self._request(task, output_type, max_steps, variables, attachments, check, attempts)
        return run_sync(self._controller.run(request, None))

    @overload
    async def arun(
        self, task: str | None = None, *, output_type: None = None, **arguments: Unpack[_RunArguments]
    ) -> Result[OutputT]: ...
    @overload
    async def arun(
        self, task: str | None = None, *, output_type: type[RunOutputT], **arguments: Unpack[_RunArguments]
    ) -> Result[RunOutputT]: ...
    @overload
    async def arun(
        self, task: str | None = None, *, output_type: object, **arguments: Unpack[_RunArguments]
    ) -> Result[Any]: ...
    async def arun(
        self,
        task: str | None = None,
        *,
        output_type: Any = None,
        max_steps: int | None = None,
        variables: Mapping[str, Any] | None = None,
        attachments: Iterable[Attachable] | None = None,
        check: str | CheckFunction | None = None,
        attempts: int | Sequence[str] | None = None,
    ) -> Result[Any]:
        """Like `run`. Cancelling it stops the running action, and the conversation can go on."""
        request = self._request(task, output_type, max_steps, variables, attachments, check, attempts)
        return await run_async(self._controller.run(request, None))

    def stream(
        self,
        task: str | None = None,
        *,
        output_type: Any = None,
        max_steps: int | None = None,
        variables: Mapping[str, Any] | None = None,
        attachments: Iterable[Attachable] | None = None,
        check: str | CheckFunction | None = None,
        attempts: int | Sequence[str] | None = None,
    ) -> Stream[Event]:
        """Like `run`, giving each event as it happens to `for` or `async for`. The last is the `Result`."""
        request = self._request(task, output_type, max_steps, variables, attachments, check, attempts)
        return Stream(lambda listener: self._controller.run(request, listener))

    def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run one call of an external model's, as a turn of its own. Raises `Interrupted` if it is stopped."""
        return run_sync(self._controller.call(tool, arguments))

    async def acall(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        return await run_async(self._controller.call(tool, arguments))

    def tool_schemas(self) -> list[dict[str, Any]]:
        """Return the `name`, `description` and `parameters` of each tool that an external model may call."""
        return run_sync(self._controller.tool_schemas())

    async def atool_schemas(self) -> list[dict[str, Any]]:
        return await run_async(self._controller.tool_schemas())

    def start(self) -> None:
        """Start the sandbox and load the model now, so that the first run does not wait for that."""
        run_sync(self._controller.start())

    async def astart(self) -> None:
        await run_async(self._controller.start())

    def steer(self, text: str) -> None:
        """Give the model a message at its next step, in this run or else the next. Any thread may call this."""
        if not (isinstance(text, str) and text.strip()):
            raise ConfigError("The message is empty, or is not text. Say what the agent should do.")
        self._parts.loop.inbox.append(text)

    def withdraw(self) -> list[str]:
        """Take back the messages from `steer` that the model has not got yet, and return them."""
        messages = []
        with contextlib.suppress(IndexError):  # The loop may take one at the same time.
            while True:
                messages.append(self._parts.loop.inbox.popleft())
        return messages

    def interrupt(self) -> None:
        """Stop the run that is under way, which then has the status `interrupted`. Any thread may call this."""
        Job(self._controller.interrupt())

    def allow(self, *rules: str) -> None:
        """Add rules like those of `security.allow`, for the rest of this conversation."""
        if not all(isinstance(rule, str) for rule in rules):
            raise ConfigError('Give each rule as its own text, as in allow("web_read", "execute_bash: git status").')
        self._parts.approver.rules = self._parts.approver.rules.union(rules)

    def set_approval(self, on: bool) -> None:
        """Switch approval on or off from the next call on, as `security.confirmation_mode` does at the start."""
        self._parts.approver.is_on = on

    # Reading

    @property
    def needs_approval(self) -> bool:
        """Tell whether a call that changes something must be approved first."""
        return self._parts.approver.is_on

    @property
    def conversation(self) -> str:
        """Return the id to resume it by."""
        return self._parts.loop.conversation.id

    @property
    def settings(self) -> Settings:
        """Return all settings, as attributes such as `settings.sandbox.timeout`."""
        return self._parts.settings

    @property
    def workspace(self) -> Path:
        return self.settings.core.workspace_base

    @property
    def model(self) -> str:
        """Return the name of the model in use."""
        return self._parts.loop.toolbox.scope.models.get().name

    @property
    def usage(self) -> Usage:
        """Return the tokens of the whole conversation so far."""
        return self._parts.loop.conversation.ledger.usage

    @property
    def cost(self) -> float | None:
        """Return the US dollars of the whole conversation so far, or None if a model's price is unknown."""
        return self._parts.loop.conversation.ledger.cost

    @property
    def context_used(self) -> float:
        """Return the share of the model's context window that the next request would fill."""
        return self._parts.loop.condenser.share_used

    @property
    def is_read_only(self) -> bool:
        """Tell whether the workspace is read-only, through `set_read_only` or the setting."""
        return self._parts.runtime.is_read_only or self.settings.sandbox.read_only

    @property
    def is_busy(self) -> bool:
        """Tell whether a run is under way, or something else that a run would wait for."""
        return self._controller.operations.is_busy

    @property
    def commands(self) -> dict[str, Command]:
        """Return the user's commands and skills by what starts them, such as `/review`."""
        return {name: Command(summary(each), each.label) for name, each in self._parts.microagents.commands.items()}

    @property
    def turns(self) -> list[str]:
        """Return the request of each turn that has not been taken back. `undo` and `fork` count them from 1."""
        return [turn.request for turn in self._parts.loop.conversation.timeline.turns]

    @property
    def sandbox(self) -> Sandbox:
        """Return a `Sandbox` on the agent's own shell and kernel. The model does not see what is done with it."""
        controller = self._controller
        sandbox = self._sandbox()
        if sandbox is None:
            sandbox = AgentsSandbox(self, lambda: controller.parts.loop.toolbox, controller.operations, controller.deps)
            self._sandbox = weakref.ref(sandbox)  # It refers to the agent, and a cycle would put off their collection.
        return sandbox

    def events(self, *, undone: bool = True) -> list[Event]:
        """Return the stored events of the conversation so far. With `undone=False`, leave out what undo took back."""
        events = self._parts.loop.conversation.stored_events()
        return events if undone else without_undone_turns(events)

    async def aevents(self, *, undone: bool = True) -> list[Event]:
        return await in_thread(lambda: self.events(undone=undone))

    def export(self, format: ExportFormat = "html") -> str:
        """Return the conversation as a web page, Markdown, a notebook, an ATIF trajectory or its own log."""
        return run_sync(self._controller.export(format))

    async def aexport(self, format: ExportFormat = "html") -> str:
        return await run_async(self._controller.export(format))

    def diff(self, *, all_turns: bool = False) -> str:
        """Return a unified diff of what the last turn changed, or all turns. It is empty if nothing changed."""
        return run_sync(self._controller.diff(all_turns))

    async def adiff(self, *, all_turns: bool = False) -> str:
        return await run_async(self._controller.diff(all_turns))

    def describe_tools(self) -> str:
        """Return the tools as the model sees them."""
        return run_sync(self._controller.describe_tools())

    async def adescribe_tools(self) -> str:
        return await run_async(self._controller.describe_tools())

    def describe_turns(self) -> str:
        """Return a numbered list of the turns that `undo` can take back, and where earlier undos saved files."""
        return undo_text.turns(self._parts.loop.conversation.timeline, self.workspace)

    def find_models(self, text: str) -> list[str]:
        """Return the profiles and the known models whose names hold this text, with the likeliest first."""
        return run_sync(self._controller.find_models(text))

    async def afind_models(self, text: str) -> list[str]:
        return await run_async(self._controller.find_models(text))

    # Changing

    def undo(
        self,
        *,
        to: int | None = None,
        git: bool = False,
        force: bool = False,
        dry_run: bool = False,
        expected: UndoReport | None = None,
    ) -> UndoReport:
        """Take back the last turn, with its changes to the workspace. Raises `StorageError` if it refuses or fails.

        Args:
            to: Take back the turn of this number, counted from 1, and all after it.
            git: Also move HEAD and the refs back, past new commits.
            force: Go on even where a file has changed again since.
            dry_run: Only report what would change.
            expected: A dry run's report. If the undo would now change anything else, it refuses.
        """
        return run_sync(self._controller.undo(UndoRequest(force=force, with_git=git, to_turn=to), dry_run, expected))

    async def aundo(
        self,
        *,
        to: int | None = None,
        git: bool = False,
        force: bool = False,
        dry_run: bool = False,
        expected: UndoReport | None = None,
    ) -> UndoReport:
        request = UndoRequest(force=force, with_git=git, to_turn=to)
        return await run_async(self._controller.undo(request, dry_run, expected))

    def redo(self, *, force: bool = False, dry_run: bool = False) -> UndoReport:
        """Take back the last undo."""
        return run_sync(self._controller.undo(UndoRequest(is_redo=True, force=force), dry_run, None))

    async def aredo(self, *, force: bool = False, dry_run: bool = False) -> UndoReport:
        return await run_async(self._controller.undo(UndoRequest(is_redo=True, force=force), dry_run, None))

    def compact(self) -> bool:
        """Have the model summarise the steps so far. Return False if there is too little to summarise."""
        return run_sync(self._controller.compact())

    async def acompact(self) -> bool:
        return await run_async(self._controller.compact())

    def set_model(self, name: str) -> None:
        """Switch to a model or a profile, from the next step on."""
        run_sync(self._controller.set_model(name))

    async def aset_model(self, name: str) -> None:
        await run_async(self._controller.set_model(name))

    def set_read_only(self, on: bool) -> None:
        """Switch to a second sandbox in which the workspace is read-only, or back to the usual one."""
        run_sync(self._controller.set_read_only(on))

    async def aset_read_only(self, on: bool) -> None:
        await run_async(self._controller.set_read_only(on))

    def add_dir(self, folder: StrPath, *, read_only: bool = False) -> None:
        """Give the sandbox one more folder, at its host path.

        The sandbox starts again, with the kernel's saved variables and what is installed, but without its jobs.
        """
        run_sync(self._controller.add_dir(folder, read_only))

    async def aadd_dir(self, folder: StrPath, *, read_only: bool = False) -> None:
        await run_async(self._controller.add_dir(folder, read_only))

    def reset(self) -> None:
        """Begin a new conversation, with a fresh shell and kernel, in the running sandbox."""
        run_sync(self._controller.reset())

    async def areset(self) -> None:
        await run_async(self._controller.reset())

    def fork(self, workspace: StrPath | None = None, *, turn: int | None = None) -> Self:
        """Return a new agent with this history, these variables and what is installed. Close it as you do this one.

        Args:
            workspace: A new folder to copy the files to. Without one, both agents work in the same folder.
            turn: The last turn to take over, counted from 1. By default it takes all.
        """
        return self._another(run_sync(self._controller.fork(ForkRequest(turn, workspace))))

    async def afork(self, workspace: StrPath | None = None, *, turn: int | None = None) -> Self:
        return self._another(await run_async(self._controller.fork(ForkRequest(turn, workspace))))

    def close(self) -> None:
        """Stop what is running or waiting, and end the sandbox and the MCP servers. Later use starts them again."""
        run_sync(self._controller.close())

    async def aclose(self) -> None:
        await run_async(self._controller.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _request(self, task: str | None, output_type: Any, *arguments: Any) -> RunRequest:
        return RunRequest(self, self._another, task, output_type or self._output_type, *arguments)


def _check_functions(**hooks: object) -> None:
    for name, hook in hooks.items():
        if hook is not None and not callable(hook):
            raise ConfigError(f"{name} must be one function, but it is of type {type(hook).__name__}.")


def _check_deps(deps: object) -> None:
    if not (isinstance(deps, Mapping) and all(isinstance(key, Dependency) for key in deps)):
        raise ConfigError("deps must be a dict whose keys are the Dependency objects that your tools use as defaults.")
