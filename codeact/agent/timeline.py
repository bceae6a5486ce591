"""The turns that can be undone, and the undos that can be redone. Like the history, it only follows the events."""

from dataclasses import dataclass

from codeact.agent.history import History
from codeact.events import Checkpoint, Event, Result, Undo, UserMessage


@dataclass
class Turn:
    """A turn, or an undo. Taking it back brings `history` and the snapshot `before` back."""

    history: History
    before: str | None = None
    after: str | None = None


class Timeline:
    def __init__(self, history: History) -> None:
        self.turns: list[Turn] = []
        self.undos: list[Turn] = []
        self._history = history
        self._is_open = False

    def apply(self, event: Event) -> None:
        """Before the history has the event."""
        match event:
            case UserMessage(during_turn=False):
                self._open()
            case Checkpoint(moment="before"):
                if not self._is_open or self.turns[-1].before:  # It goes on without a new request.
                    self._open()
                self.turns[-1].before = event.snapshot
            case Checkpoint():
                self.turns[-1].after = event.snapshot
            case Result():
                self._is_open = False
            case Undo():
                source, target = (self.undos, self.turns) if event.is_redo else (self.turns, self.undos)
                target.append(Turn(self._history.copy(), event.before, event.after))
                self._history.rewind_to(source.pop().history)
                self._is_open = False

    def _open(self) -> None:
        self.turns.append(Turn(self._history.copy()))
        self.undos, self._is_open = [], True
