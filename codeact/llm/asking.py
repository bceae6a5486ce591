"""Asks a model for something that code can check, and sends back what is wrong with it."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

from codeact.errors import ModelError
from codeact.events import Feedback
from codeact.llm.json_reply import Unfit
from codeact.llm.model import Model
from codeact.llm.prompt import Prompt
from codeact.masking import Masker
from codeact.portal import in_thread
from codeact.prompts import render

T = TypeVar("T")


class Unanswered(ModelError):
    """The model works, but has given no answer that fits this one prompt."""


async def ask(model: Model, prompt: Prompt, read: Callable[[str], T], max_repairs: int, masker: Masker) -> T:
    """Ask the model, and return what `read` makes of its reply. That runs in a thread, as it may run validators.

    If `read` raises `Unfit`, the template `bad_PURPOSE` tells the model what is wrong, and it is asked again up to
    `max_repairs` times.
    """
    repairs = 0
    while True:
        reply = await model.reply(
            dataclasses.replace(
                prompt, instructions=masker.masked(prompt.instructions), items=masker.masked(prompt.items)
            )
        )
        try:
            if reply.was_cut:
                raise Unfit("It was cut off at the length limit (llm.max_output_tokens).")
            return await in_thread(read, reply.text)
        except Unfit as problems:
            if repairs == max_repairs:
                raise Unanswered(f"After {repairs} repairs the {prompt.purpose} is still wrong: {problems}") from None
            feedback = Feedback(reason="answer", text=render(f"bad_{prompt.purpose}", problems=problems))
            repairs += 1
            prompt = dataclasses.replace(prompt, items=[*prompt.items, reply, feedback])
