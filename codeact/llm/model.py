"""A model as the loop sees it: a prompt goes in, and a usable reply or a clear error comes out."""

import asyncio
import itertools

from codeact.config.schema import ModelSettings
from codeact.errors import CodeactError, ModelError
from codeact.events import Listener, Notice, Reply
from codeact.llm.defaults import choose_model
from codeact.llm.endpoint import BadReply, Endpoint
from codeact.llm.failures import diagnose
from codeact.llm.formats.base import CallFormat
from codeact.llm.formats.code import CodeFormat
from codeact.llm.formats.native import NativeFormat
from codeact.llm.prompt import Prompt


class Model:
    def __init__(self, settings: ModelSettings, emit: Listener) -> None:
        self.name, self.why_chosen = choose_model(settings)
        self._settings = settings
        self._emit = emit
        self._endpoint = Endpoint(self.name, settings, emit)
        writes_code = settings.tool_calling == "code" or self._endpoint.is_local
        self.call_format: CallFormat = CodeFormat() if writes_code else NativeFormat()

    async def load(self) -> None:
        await self._endpoint.load()

    async def reply(self, prompt: Prompt) -> Reply:
        settings = self._settings
        for retries in itertools.count():
            try:
                return await self._ask(prompt)
            except CodeactError:
                raise
            except Exception as error:  # litellm's errors have no base class of their own.
                failure = diagnose(error, settings.api_key and settings.api_key.get_secret_value())
            if not failure.may_pass or retries == settings.num_retries:
                break
            wait = min(settings.retry_max_wait, settings.retry_min_wait * 2**retries)
            self._emit(
                Notice(
                    text=f"{self.name}: {failure.cause}. Retry {retries + 1} of {settings.num_retries} in {wait:g} s."
                )
            )
            await asyncio.sleep(wait)
        raise ModelError(f"{self.name}: {failure.cause}. {failure.advice}")

    async def _ask(self, prompt: Prompt) -> Reply:
        request = self.call_format.encode(prompt, can_see=bool(self._endpoint.facts.get("supports_vision")))
        completion = await self._endpoint.complete(request)
        reply = self.call_format.decode(*completion)
        if not reply.calls and not reply.text.strip():
            raise BadReply("the reply was blank")
        if completion.was_cut:
            self._emit(Notice(text="The reply was cut at its length limit; llm.max_output_tokens sets that."))
        return reply
