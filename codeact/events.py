"""Everything that happens in a conversation. The log, `--json` and `Agent.stream` all carry these."""

import time as clock
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Generic, Literal

from pydantic import BaseModel, ConfigDict, Field, field_serializer, model_validator
from typing_extensions import TypeVar

from codeact.errors import ErrorKind

AnswerT = TypeVar("AnswerT", default=Any)

Status = Literal["finished", "limit", "stuck", "error", "interrupted", "failed"]
Ending = Literal["complete", "cut", "empty", "thinking", "unread_call"]
ResultState = Literal["done", "running", "waiting_for_input", "interrupted", "denied", "lost"]
Repair = Literal["signatures", "new_images", "old_images", "call_ids", "last_step"]

_MICROAGENT_WORDS = {"knowledge": "notes on", "task": "command", "skill": "skill"}


class Record(BaseModel):
    """A value that never changes once it is made."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Usage(Record):
    """Token counts. `input_tokens` includes those read from and written to the cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Return the sum, or None if one of the costs is unknown."""
    listed = list(costs)
    return None if None in listed else sum(filter(None, listed))


class Call(Record):
    """A request to run one tool with these arguments."""

    id: str
    name: str
    arguments: dict[str, Any] | str
    """The model's own text, if that was not a JSON object."""


class Image(Record):
    """A picture in a tool's result, such as a plot or a screenshot, or one that comes with a task."""

    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    path: Path | None = None
    """Where a conversation saved it."""
    unsaved: bytes = Field(default=b"", exclude=True, repr=False)

    def read_bytes(self) -> bytes:
        return self.path.read_bytes() if self.path else self.unsaved


class ToolResult(Record):
    """What a tool gave back."""

    output: str = ""
    notes: tuple[str, ...] = ()
    """What we add to the output: the exit code, a change of directory, a restart."""
    exit_code: int | None = None
    """For commands; -1 while one still runs."""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    state: ResultState = "done"
    """How far the call got. A call that ran to its end and failed is `done`, with `is_error` or an exit code."""
    sandbox_was_replaced: bool = False
    """Whether the sandbox had stopped, so that this ran in a new one, without the earlier shell and variables."""
    diff: str = ""
    """What an edit or a patch changed, as a unified diff for the user. The model does not get it."""

    @property
    def is_unfinished(self) -> bool:
        """Tell whether the command still runs, so that a later call can get more of its output."""
        return self.state in ("running", "waiting_for_input")

    @property
    def text(self) -> str:
        """Return the output and the notes, as the model reads them."""
        lines = [self.output.removesuffix("\n")] if self.output else []
        return "\n".join(lines + [f"[{note}]" for note in self.notes])


class _Event(Record):
    """What all events have in common."""

    type: str
    time: float = Field(default_factory=clock.time)


class Start(_Event):
    """A sandbox has started for this conversation."""

    type: Literal["start"] = "start"
    conversation: str
    workspace: str
    model: str
    profile: str | None = None
    base_url: str | None = None
    sandbox: str
    instructions: str
    code_instructions: str
    """Used instead in the `code` format."""
    guidance: str = ""
    """The part of both that microagents gave."""
    added_instructions: str = ""
    """The setting `agent.instructions`, which a resumed conversation keeps."""
    system_prompt: str = ""
    """The setting `agent.system_prompt`, likewise."""


class UserMessage(_Event):
    """The user gave a task, or steered the agent during a turn."""

    type: Literal["user"] = "user"
    text: str
    answer_schema: dict[str, Any] | None = None
    answer_type: str | None = None
    """The answer's type in Python, if it has one and a cell can give it."""
    check: str | None = None
    """The command that must pass before the turn ends, or what the model is told of a function that must."""
    check_is_function: bool = False
    attempts: int | tuple[str, ...] = 1
    """How many attempts it may take, or the model of each."""
    during_turn: bool = False
    is_call: bool = False
    """Whether it stands for one call by the program's own model, which `Agent.call` ran."""
    images: tuple[Image, ...] = ()


class Feedback(_Event):
    """What we tell the model, outside any tool's result."""

    type: Literal["feedback"] = "feedback"
    reason: Literal[
        "restart",
        "loop",
        "answer",
        "summary",
        "microagent",
        "skill",
        "last_answer",
        "setup",
        "workspace",
        "given",
        "read-only",
        "writable",
        "tools",
        "check",
        "variables",
        "fork",
        "attempts",
        "folder",
    ]
    text: str
    is_shipped_guidance: bool = Field(default=False, exclude_if=lambda is_shipped: not is_shipped)
    """Whether it is the general advice of a microagent that comes with codeact."""


class MicroagentFired(_Event):
    """A microagent's text has entered the prompt."""

    type: Literal["microagent"] = "microagent"
    name: str
    kind: Literal["always", "knowledge", "task", "skill"]
    path: str

    @property
    def in_words(self) -> str:
        """Return what a person is told, such as `Read AGENTS.md`."""
        if self.kind == "always":
            return f"Read {Path(self.path).name}"
        return f'Read the {_MICROAGENT_WORDS[self.kind]} "{self.name}"'


class Condensed(_Event):
    """The first `upto` items of the history give way to notes, or have their results cut to `max_chars`."""

    type: Literal["condensed"] = "condensed"
    upto: int
    summary: str | None = None
    max_chars: int = 0
    tool: str | None = None
    """Only this tool's results are cut."""
    spared: tuple[int, ...] = ()
    """The indexes of the results that are not cut."""
    replacement: tuple[int | Feedback, ...] | None = None
    """What stands in their place: the indexes of the items that stay, and the notes."""


class Repaired(_Event):
    """A provider refused the history, and took it after this change."""

    type: Literal["repaired"] = "repaired"
    repair: Repair


class Checkpoint(_Event):
    """The workspace's files as a turn begins or ends."""

    type: Literal["checkpoint"] = "checkpoint"
    moment: Literal["before", "after"]
    snapshot: str


class VariablesSaved(_Event):
    """The kernel's variables were saved with the conversation."""

    type: Literal["variables"] = "variables"
    version: int = 1
    """The version of the format of its parts."""
    parts: tuple[str, ...] = ()
    """The digests of its files, of which the first is the index. There is none if nothing could be saved."""
    kept: tuple[str, ...] = ()
    lost: dict[str, str] = {}
    """The names that could not be kept, each with the reason."""
    error: str | None = None
    """Why none could be saved."""
    is_isolated: bool = True
    """Whether a sandbox wrote it, so that only a sandbox may load it."""


class Check(_Event):
    """The check has run on an answer of the model's."""

    type: Literal["check"] = "check"
    check: str
    """The command, or the function's name and the first line of its docstring."""
    is_function: bool = False
    number: int
    """How often it has run in this turn."""
    passed: bool
    exit_code: int | None = None
    timed_out: bool = False
    output: str = ""
    """The end of the command's output, or what the function found wrong."""


class Attempt(_Event):
    """One of a turn's attempts has started or ended."""

    type: Literal["attempt"] = "attempt"
    number: int
    state: Literal["started", "passed", "failed", "stopped"]
    conversation: str
    """The id by which to read its own conversation."""
    model: str
    workspace: str
    """Its copy of the workspace."""
    error: str | None = None
    files: list[str] | None = None
    steps: int = 0
    cost: float | None = None


class Fork(_Event):
    """The events before this one were copied from another conversation."""

    type: Literal["fork"] = "fork"
    source: str
    turns: int
    """How many turns it took over."""
    is_in_other_folder: bool = False


class Undo(_Event):
    """The last turns, or else the last undo, were taken back. The snapshots are from before and after doing so."""

    type: Literal["undo"] = "undo"
    is_redo: bool = False
    before: str
    after: str
    turns: int = 1
    """With 0, `undo --git` took back what earlier undos had left of git."""
    saved_as: str = ""
    """The name of the folder that holds what it replaced."""
    has_more_for_git: bool = False


class UndoAttempt(_Event):
    """An undo or a redo is about to change files. Until an `Undo` follows, or it is rolled back, it is unfinished."""

    type: Literal["undo_attempt"] = "undo_attempt"
    state: Literal["started", "rolled_back"] = "started"
    is_redo: bool
    turns: int
    before: str
    with_git: bool
    force: bool
    saved_as: str
    after: str = ""
    """The snapshot from the end of its rollback."""


class Reply(_Event):
    """The model's whole reply."""

    type: Literal["reply"] = "reply"
    model: str = ""
    text: str = ""
    calls: tuple[Call, ...] = ()
    ending: Ending = "complete"
    """With any other, its calls do not run and its text is no answer."""
    was_cut: bool = False
    """Whether it ran into the limit on its length."""
    verbatim: dict[str, Any] = {}
    """What must go back to the model exactly as it came."""


class Thinking(_Event):
    """What the model thought before the reply that follows. Nothing in it runs."""

    type: Literal["thinking"] = "thinking"
    text: str


class Spend(_Event):
    """What one request to a model cost. `cost` is in US dollars, and None if the price is unknown."""

    type: Literal["spend"] = "spend"
    model: str
    purpose: str = "step"
    usage: Usage
    cost: float | None


class ToolCall(_Event, Call):
    """A call is about to run. `parent` is the call whose code made it."""

    type: Literal["tool_call"] = "tool_call"
    parent: str | None = None


class Approval(_Event, Call):
    """The call with this `id` waits for the user's approval, or has got its answer."""

    type: Literal["approval"] = "approval"
    state: Literal["asked", "allowed", "denied"]
    """Only with `asked` are the arguments given."""
    reason: str = ""
    """Why it was denied, if the user said."""
    parent: str | None = None


class Observation(_Event, ToolResult):
    """The result of the call with this `id`."""

    type: Literal["tool_result"] = "tool_result"
    id: str
    name: str
    parent: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_missing_state(cls, fields: Any) -> Any:
        """A log from before `state` tells of a running command only by its exit code."""
        if isinstance(fields, dict) and "state" not in fields and fields.get("exit_code") == -1:
            return {**fields, "state": "running"}
        return fields


class SubAgentMessage(_Event):
    """What a sub-agent was told or has said. `parent` is the call that started it, as in the events of its calls."""

    type: Literal["sub_agent"] = "sub_agent"
    parent: str
    kind: Literal["task", "note", "thinking", "reply"]
    text: str


class Notice(_Event):
    """Something that the user should know. The model does not see it."""

    type: Literal["notice"] = "notice"
    level: Literal["info", "warning"] = "warning"
    text: str
    retry_in: float | None = None
    """If a request to the model has failed, the seconds until it is sent again."""


class Progress(_Event):
    """Slow work, such as building the image or writing a summary. It is not stored."""

    type: Literal["progress"] = "progress"
    text: str
    attempt: int | None = None
    """The number of the attempt that it tells of."""


class Delta(_Event):
    """A piece of a reply that is still being written. It is not stored."""

    type: Literal["delta"] = "delta"
    text: str
    is_answer: bool = False
    """Whether it is a piece of the message of a `finish` call, and not of the reply's own text."""


class ThinkingDelta(_Event):
    """A piece of thinking that is still being written. It is not stored."""

    type: Literal["thinking_delta"] = "thinking_delta"
    text: str


class LiveOutput(_Event):
    """The last lines that a running command or cell has printed. It is not stored."""

    type: Literal["output"] = "output"
    text: str


class Result(_Event, Generic[AnswerT]):
    """How a run ended. `steps` counts this run; `cost` and `usage` count the whole conversation."""

    type: Literal["result"] = "result"
    status: Status
    answer: AnswerT = None  # type: ignore[assignment]
    """It has the run's output type if the status is `finished`, and is None otherwise."""
    answer_preview: str | None = None
    """For an answer with no JSON form, such as a frame, this is all that the log and JSON have of it."""
    error: str | None = None
    """Why it did not finish."""
    error_kind: ErrorKind | None = None
    """What failed, if the status is `error`."""
    files: list[str] | None = None
    """The paths that the turn made, changed or deleted. It is None if that is unknown, for want of a checkpoint."""
    conversation: str | None = None
    steps: int = 0
    cost: float | None = None
    usage: Usage = Usage()

    @field_serializer("answer", mode="wrap", when_used="json")
    def _answer_as_json(self, answer: Any, write: Callable[[Any], Any]) -> Any:
        return write(answer) if self.answer_preview is None else None


Event = Annotated[
    Start
    | UserMessage
    | Feedback
    | MicroagentFired
    | Condensed
    | Repaired
    | Checkpoint
    | VariablesSaved
    | Check
    | Attempt
    | Fork
    | Undo
    | UndoAttempt
    | Reply
    | Thinking
    | Spend
    | ToolCall
    | Approval
    | Observation
    | SubAgentMessage
    | Notice
    | Progress
    | Delta
    | ThinkingDelta
    | LiveOutput
    | Result,
    Field(discriminator="type"),
]
Listener = Callable[[Event], None]
