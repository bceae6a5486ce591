"""The shape of formats whose calls are written in the reply's own text."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from codeact.events import Call, Feedback, Observation, Reply, UserMessage
from codeact.llm.formats.base import FILLER, NO_OUTPUT, Reader, joins_the_request, new_call_id, result_text, text_of
from codeact.llm.images import ImageParts
from codeact.llm.prompt import Item, Message, Prompt


class Found(NamedTuple):
    """This is a call that was found in a reply's text, with its position there."""

    name: str
    arguments: dict[str, Any]
    start: int
    end: int
    is_closed: bool


class WrittenFormat(ABC):
    """This is the base class of the formats in which calls and results are plain text in the messages."""

    name: str
    result_marker: str
    """How the heading of every result begins."""
    empty_result = NO_OUTPUT

    def __init__(self) -> None:
        self._images = ImageParts()

    @abstractmethod
    def find_calls(self, text: str) -> Iterator[Found]: ...

    @abstractmethod
    def write_call(self, call: Call) -> str:
        """Return the text of a call that was made in another format."""

    @abstractmethod
    def heading(self, result: Observation) -> str: ...

    @abstractmethod
    def instructions(self, prompt: Prompt) -> str: ...

    def may_be_an_example(self, rest: str) -> bool:
        """Tell whether this text after the last call suggests that the calls are only shown."""
        return False

    def after_results(self, results: Sequence[Observation]) -> str:
        """Return the text that follows the results of one reply's calls."""
        return ""

    def encode(self, prompt: Prompt, reader: Reader) -> dict[str, Any]:
        self._images.begin_request()
        messages: list[Message] = [{"role": "system", "content": self.instructions(prompt)}]
        results: list[Observation] = []
        for item, following in itertools.zip_longest(prompt.items, prompt.items[1:]):
            role = "assistant" if isinstance(item, Reply) else "user"
            text = self._text(item, reader.can_see)
            if isinstance(item, Observation):
                results.append(item)
                if not isinstance(following, Observation):
                    text += self.after_results(results)
                    results = []
            parts = [{"type": "text", "text": text}]
            if isinstance(item, Observation | UserMessage) and reader.can_see:
                parts += self._images.of(item.images)
            if messages[-1]["role"] == role:  # Many chat templates insist that the roles alternate.
                if _joins_the_last_message(item):
                    messages[-1]["content"] += parts
                    continue
                # The last message may have been sent already, and changing it would lose the cache.
                messages.append({"role": "assistant", "content": [{"type": "text", "text": FILLER}]})
            messages.append({"role": role, "content": parts})
        for message in messages[1:]:  # Servers for models that cannot see take only plain text.
            if all(part["type"] == "text" for part in message["content"]):
                message["content"] = "\n\n".join(part["text"] for part in message["content"])
        return {"messages": messages}

    def decode(self, message: Message, was_cut: bool) -> Reply:
        """Read the calls out of a message's text.

        A model may go on to guess a call's result. That, and all that it builds on the guess, is dropped.
        """
        text = message["content"]
        prose = []
        calls: list[Call] = []
        end = 0
        for found in self.find_calls(text):
            if calls and f"\n{self.result_marker}" in text[end : found.start]:
                break
            prose.append(text[end : found.start].strip())
            arguments = text[found.start :] if was_cut and not found.is_closed else found.arguments
            calls.append(Call(id=new_call_id(), name=found.name, arguments=arguments))
            end = found.end
        if not calls:
            return Reply(text=text)
        if self.may_be_an_example(text[end:]):
            return Reply(text=text, ending="unread_call")
        return Reply(text="\n".join(filter(None, prose)), calls=tuple(calls), verbatim={self.name: text[:end]})

    def has_call_by(self, text: str, position: int) -> bool:
        first = next(self.find_calls(text), None)
        return first is not None and first.start <= position

    def _text(self, item: Item, can_see: bool) -> str:
        if isinstance(item, Observation):
            return f"{self.heading(item)}\n{result_text(item, can_see, self.empty_result)}"
        if isinstance(item, Reply):
            return item.verbatim.get(self.name) or "\n".join([item.text, *map(self.write_call, item.calls)]).strip()
        return text_of(item, can_see)


def _joins_the_last_message(item: Item) -> bool:
    """Tell whether the item always comes before the message that it follows has been sent."""
    is_remark = isinstance(item, Feedback) and item.reason in ("microagent", "loop")
    return is_remark or isinstance(item, Observation | Reply) or joins_the_request(item)
