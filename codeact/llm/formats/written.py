"""The shape of formats whose calls are written in the reply's own text."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from codeact.events import Call, Observation, Reply
from codeact.llm.formats.base import image_parts, new_call_id, result_text
from codeact.llm.prompt import Item, Message, Prompt
from codeact.text import well_formed


class Found(NamedTuple):
    """A call, and where in the text it stands."""

    name: str
    arguments: dict[str, Any]
    start: int
    end: int
    is_closed: bool


class WrittenFormat(ABC):
    name: str

    @abstractmethod
    def find_calls(self, text: str) -> Iterator[Found]: ...

    @abstractmethod
    def write_call(self, call: Call) -> str:
        """For a call that was made in another format."""

    @abstractmethod
    def heading(self, result: Observation) -> str: ...

    def instructions(self, prompt: Prompt) -> str:
        return prompt.instructions

    def encode(self, prompt: Prompt, can_see: bool) -> dict[str, Any]:
        messages: list[Message] = [{"role": "system", "content": self.instructions(prompt)}]
        for item in prompt.items:
            role, text = "assistant" if isinstance(item, Reply) else "user", self._text(item, can_see)
            parts = [{"type": "text", "text": text}]
            if isinstance(item, Observation) and can_see:
                parts += image_parts(item.images)
            if messages[-1]["role"] == role:  # Many chat templates insist that the roles alternate.
                messages[-1]["content"] += parts
            else:
                messages.append({"role": role, "content": parts})
        for message in messages[1:]:  # And servers for models that cannot see take only plain text.
            if all(part["type"] == "text" for part in message["content"]):
                message["content"] = "\n\n".join(part["text"] for part in message["content"])
        return {"messages": messages}

    def decode(self, message: Message, was_cut: bool) -> Reply:
        text = well_formed(message.get("content") or "")
        if not (found := list(self.find_calls(text))):
            return Reply(text=text)
        calls = tuple(
            Call(
                id=new_call_id(),
                name=each.name,
                arguments=text[each.start :] if was_cut and not each.is_closed else each.arguments,
            )
            for each in found
        )
        prose = (
            text[start : each.start].strip() for start, each in zip([0, *(f.end for f in found)], found, strict=False)
        )
        # What follows the last call is a guess at its result, and would mislead the model later.
        return Reply(text="\n".join(filter(None, prose)), calls=calls, verbatim={self.name: text[: found[-1].end]})

    def _text(self, item: Item, can_see: bool) -> str:
        if isinstance(item, Observation):
            return f"{self.heading(item)}\n{result_text(item, can_see)}"
        if isinstance(item, Reply):
            return item.verbatim.get(self.name) or "\n".join([item.text, *map(self.write_call, item.calls)]).strip()
        return item.text
