"""The conversation as the model sees it. It is a pure function of the events."""

from codeact.events import Call, Event, Observation, Reply, Start, ToolCall, UserMessage
from codeact.llm.prompt import Item


class History:
    def __init__(self) -> None:
        self.instructions = ""
        self.items: list[Item] = []
        self.open_calls: list[Call] = []
        """The calls of the last reply that have no result yet."""
        self.started: set[str] = set()

    def apply(self, event: Event) -> None:
        match event:
            case Start():
                self.instructions = event.instructions
            case UserMessage():
                self.items.append(event)
            case Reply():
                self.items.append(event)
                self.open_calls, self.started = list(event.calls), set()
            case ToolCall(parent=None):
                self.started.add(event.id)
            case Observation(parent=None):
                self.items.append(event)
                self.open_calls = [call for call in self.open_calls if call.id != event.id]
