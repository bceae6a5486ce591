"""The function with which code asks a model one question, or many at once."""

import json
from collections.abc import Callable
from typing import Any

from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin, always
from codeact.errors import ContextOverflow, ModelError, Stopped, ToolError
from codeact.events import UserMessage
from codeact.llm.asking import Unanswered, ask
from codeact.llm.json_reply import read_whole_json
from codeact.llm.prompt import Prompt
from codeact.masking import Masker
from codeact.portal import in_thread, together
from codeact.prompts import render
from codeact.text import well_formed
from codeact.tool_names import CELL, SHELL
from codeact.tools.returns import adapter_for

_MAX_PROMPTS = 100_000
_MAX_REPAIRS = 2
_IN_WORDS = [
    ({"type": "boolean"}, "true or false"),
    ({"type": "integer"}, "a whole number, in digits"),
    ({"type": "number"}, "a number, in digits"),
    ({"type": "array", "items": {"type": "integer"}}, "a JSON list of whole numbers"),
    ({"type": "array", "items": {"type": "number"}}, "a JSON list of numbers"),
    ({"type": "array", "items": {"type": "string"}}, "a JSON list of strings"),
]


async def ask_model(
    context: Context, prompt: str | list[str], returns: dict[str, Any] | None = None, model: str | None = None
) -> Any:
    """Ask a model, with no tools and no history. A list of prompts gives the answers and the errors by position."""
    question = _Question(context, returns, model, await in_thread(_reader, returns))
    if isinstance(prompt, str):
        try:
            return await question.answer(prompt)
        except ModelError as error:
            raise ToolError(_explained(error)) from None
    if len(prompt) > _MAX_PROMPTS:
        raise ToolError(f"Nothing ran: a list may have {_MAX_PROMPTS:,} prompts. Ask in parts.")
    batch = _Batch(question, prompt)
    await batch.run(context.settings.agent.max_concurrent_requests)
    return {"answers": batch.answers, "errors": dict(sorted(batch.errors.items()))}


def _reader(schema: dict[str, Any] | None) -> Callable[[str], Any]:
    if schema is None:
        return str.strip
    adapter = adapter_for(schema)
    is_none_a_choice = '"None"' in json.dumps(schema)

    def read(text: str) -> Any:
        means_null = text.strip() == "None" and not is_none_a_choice
        return read_whole_json("null" if means_null else text, adapter)

    return read


def _instructions(schema: dict[str, Any] | None) -> str:
    """A simple type is asked for in words. Shown its schema, a small model answers in the shape of that."""
    given = schema or {}
    return render(
        "ask",
        choices=", ".join(json.dumps(each, ensure_ascii=False) for each in given.get("enum", ())),
        meanings=given.get("description", ""),
        words=next((words for simple, words in _IN_WORDS if simple == schema), None),
        schema=None if schema is None else json.dumps(schema, ensure_ascii=False),
    )


class _Question:
    """What all the prompts of one call have in common."""

    def __init__(
        self, context: Context, schema: dict[str, Any] | None, profile: str | None, read: Callable[[str], Any]
    ) -> None:
        self._model = context.models.get(context.checked_profile(profile))
        self._masker = Masker(context.settings)
        self._read = read
        self._instructions = _instructions(schema)
        # Providers enforce only the schema of an object.
        self._enforced = schema if schema and schema.get("type") == "object" else None

    async def answer(self, text: str) -> Any:
        if not text.strip():
            raise Unanswered("The prompt is empty.")
        prompt = Prompt(
            self._instructions,
            [UserMessage(text=well_formed(text))],
            purpose="answer",
            tokens=len(text) // 4,
            schema=self._enforced,
        )
        return await ask(self._model, prompt, self._read, _MAX_REPAIRS, self._masker)


class _Batch:
    """Asks a list of prompts, and keeps every answer that was paid for, whatever becomes of the others."""

    def __init__(self, question: _Question, prompts: list[str]) -> None:
        self.answers: list[Any] = [None] * len(prompts)
        self.errors: dict[int, str] = {}
        self._question = question
        self._waiting = enumerate(prompts)
        self._stopped_because: str | None = None

    async def run(self, at_once: int) -> None:
        await together(*(self._ask_in_turn() for _ in range(at_once)))

    async def _ask_in_turn(self) -> None:
        for index, text in self._waiting:
            if self._stopped_because is not None:
                self.errors[index] = f"Not asked. {self._stopped_because}"
                continue
            try:
                self.answers[index] = await self._question.answer(text)
            except (Unanswered, ContextOverflow) as error:
                self.errors[index] = _explained(error)
            except (ModelError, Stopped) as error:  # The others would fail in the same way.
                self.errors[index] = str(error)
                self._stopped_because = str(error)


def _explained(error: ModelError) -> str:
    return f"{error} Split the text, and ask about each part." if isinstance(error, ContextOverflow) else str(error)


TOOL = Builtin(
    ask_model,
    from_code=ask_model,
    is_harmless=always,
    suits_agent=always,
    needs_one_of=(CELL, SHELL),
    is_offered=lambda _, others: False,
    gives_way=True,
)
