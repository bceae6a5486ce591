"""The turns that can be undone, and the undos that can be redone. Like the history, it only follows the events."""

from collections.abc import Iterable
from dataclasses import dataclass

from codeact.agent.history import Bookmark, History
from codeact.events import Checkpoint, Event, Fork, Observation, Result, ToolCall, Undo, UndoAttempt, UserMessage


@dataclass
class Turn:
    """One request and the work on it. Taking it back brings `history` and the snapshot `before` back."""

    history: Bookmark
    request: str
    first_round_trip: int
    """The place in `Timeline.round_trips` of the first one after it."""
    before: str | None = None
    after: str | None = None
    has_acted: bool = False
    is_call: bool = False
    """Whether it is one call by the program's own model."""
    has_running_command: bool = False
    """Whether such a call has left a command running. The turn then lasts through later calls, until that has ended."""
    spans_calls: bool = False
    """Whether it has lasted through later calls, so that it may hold changes that were made by other means."""
    changed_nothing: bool = False


@dataclass
class Rewind:
    """Turns that were taken back together. Redoing it brings them and `history` back."""

    history: History
    turns: list[Turn]
    undos: list[Undo]
    """The undo, and any `undo --git` that completed it."""
    first_round_trip: int
    with_git: bool
    """Whether one of those undos had `--git`."""


class Timeline:
    """Follows a conversation's turns, undos and redos."""

    def __init__(self, history: History) -> None:
        self.turns: list[Turn] = []
        self.rewinds: list[Rewind] = []
        self.unfinished: UndoAttempt | None = None
        """An undo or a redo that began to change files, and has neither ended nor been rolled back."""
        self.round_trips: list[tuple[str, str]] = []
        """The snapshots from before each undo that was redone or rolled back, and from after that."""
        self._history = history
        self._is_open = False

    def apply(self, event: Event) -> None:
        """Follow an event. The history must not have it yet."""
        match event:
            case UserMessage(during_turn=False):
                self._open(event.text)
                self.turns[-1].is_call = event.is_call
            case UserMessage(is_call=True):
                self.turns[-1].spans_calls = True
                self.turns[-1].after = None
                self._is_open = True
            case Checkpoint(moment="before"):
                if not self._is_open or self.turns[-1].before:  # The run goes on without a new request.
                    self._open("(went on with the last request)")
                self.turns[-1].before = event.snapshot
            case Checkpoint():
                self.turns[-1].after = event.snapshot
            case ToolCall() if event.parent != "user" and self.turns:
                self.turns[-1].has_acted = True
            case Observation(parent=None) if self._is_open and self.turns[-1].is_call:
                self._follow_command(event)
            case Result():
                if self._is_open:
                    self._close(self.turns[-1], event)
                self._is_open = False
            case Fork():
                self._fork(event)
            case UndoAttempt(state="started"):
                self.unfinished = event
            case UndoAttempt():
                self.round_trips.append((event.before, event.after))
                self.unfinished = None
            case Undo():
                if event.is_redo:
                    self._redo(event)
                else:
                    self._undo(event)
                self.unfinished = None
                self._is_open = False

    def last_turns(self) -> list[Turn]:
        """Return what undo and diff take for the last turn. It reaches back past single calls that changed no file."""
        for index in reversed(range(len(self.turns))):
            if not (self.turns[index].is_call and self.turns[index].changed_nothing):
                return self.turns[index:]
        return self.turns[-1:]

    def left_for_git(self) -> list[Rewind]:
        """Return the rewinds that have left commits or refs for `--git`, in the order in which they were made."""
        rewinds: list[Rewind] = []
        for rewind in self.rewinds:
            if rewind.with_git:  # It took back what those before it had left, too.
                rewinds = []
            elif rewind.undos[0].has_more_for_git:
                rewinds.append(rewind)
        return rewinds

    def _open(self, request: str) -> None:
        self.turns.append(Turn(Bookmark(self._history), request, len(self.round_trips)))
        self.rewinds = []
        self.unfinished = None
        self._is_open = True

    def _follow_command(self, result: Observation) -> None:
        """A result with no exit code is another tool's, or a refusal, and tells nothing of the command."""
        if result.exit_code is not None or result.state == "lost" or result.sandbox_was_replaced:
            self.turns[-1].has_running_command = result.is_unfinished

    def _close(self, turn: Turn, result: Result) -> None:
        if turn.has_running_command:  # It may change more, so the turn's end is not known yet.
            turn.after = None
        else:
            turn.changed_nothing = result.files == []

    def _fork(self, event: Fork) -> None:
        self.rewinds = []
        self.unfinished = None
        if event.is_in_other_folder:  # The checkpoints are of the folder that it came from.
            self._is_open = False
            for turn in self.turns:
                turn.before = None
                turn.after = None

    def _undo(self, event: Undo) -> None:
        if event.turns == 0:
            self.rewinds[-1].undos.append(event)
            self.rewinds[-1].with_git = True
            return
        turns = self.turns[-event.turns :]
        del self.turns[-event.turns :]
        if turns[-1].before and not turns[-1].after:  # It crashed, so all up to the undo counted as its own.
            turns[-1].after = event.before
        with_git = self.unfinished is not None and self.unfinished.with_git
        self.rewinds.append(Rewind(self._history.copy(), turns, [event], len(self.round_trips), with_git))
        self._history.rewind_to(turns[0].history.reopened())

    def _redo(self, event: Undo) -> None:
        rewind = self.rewinds.pop()
        if event.after:
            self.round_trips.append((rewind.undos[0].before, event.after))
        self.turns += rewind.turns
        self._history.rewind_to(rewind.history)


def turn_starts(events: Iterable[Event]) -> list[int]:
    """Return, for each turn that has not been taken back, the index of its first event."""
    timeline = Timeline(History())
    starts: dict[int, tuple[Turn, int]] = {}  # It holds each turn too, so that no other takes its id.
    for index, event in enumerate(events):
        timeline.apply(event)
        if timeline.turns:
            starts.setdefault(id(timeline.turns[-1]), (timeline.turns[-1], index))
    return [starts[id(turn)][1] for turn in timeline.turns]


def without_undone_turns(events: Iterable[Event]) -> list[Event]:
    """Return the events that still count: none of a turn that has been taken back, and none of undo itself."""
    timeline = Timeline(History())
    with_turns: list[tuple[Event, Turn | None]] = []
    for event in events:
        timeline.apply(event)
        if not isinstance(event, Undo | UndoAttempt):
            with_turns.append((event, timeline.turns[-1] if timeline.turns else None))
    standing = {id(turn) for turn in timeline.turns}
    return [event for event, turn in with_turns if turn is None or id(turn) in standing]
