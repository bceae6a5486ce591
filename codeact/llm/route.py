"""One model with its call format, and the one retry loop."""

import asyncio
import copy
import dataclasses
from collections.abc import Callable

from codeact.errors import CodeactError, ContextOverflow, ModelError
from codeact.events import Delta, Listener, Notice, Reply, Spend
from codeact.llm.endpoint import Endpoint
from codeact.llm.failures import BadReply, Failure, diagnose
from codeact.llm.formats.base import CallFormat, Reader
from codeact.llm.formats.code import CodeFormat
from codeact.llm.formats.native import NativeFormat
from codeact.llm.formats.text import TextFormat
from codeact.llm.prompt import Prompt
from codeact.tracing.spans import span

_SMALL_WINDOW_TOKENS = 8192
_LONGEST_WAIT_SECONDS = 600


class Route:
    def __init__(self, endpoint: Endpoint, emit: Listener, check_budget: Callable[[], None]) -> None:
        self.endpoint = endpoint
        self._settings = endpoint.settings
        self._emit = emit
        self._check_budget = check_budget
        self._format: CallFormat = NativeFormat()
        self._is_loaded = False

    @property
    def window(self) -> int | None:
        return self._settings.max_input_tokens or self.endpoint.facts.get("max_input_tokens")

    async def load(self) -> None:
        if self._is_loaded:
            return
        await self.endpoint.load()
        chosen, facts = self._settings.tool_calling, self.endpoint.facts
        if chosen == "code" or (self.endpoint.is_local and chosen != "text"):
            self._format = CodeFormat()
        elif chosen == "text":
            self._format = TextFormat()
        elif chosen == "auto" and facts.get("supports_function_calling") is False:
            self._format = self._stand_in_format()
        self._is_loaded = True

    async def reply(self, prompt: Prompt) -> Reply:
        await self.load()
        settings, name, retries = self._settings, self.endpoint.name, 0
        while True:
            self._check_budget()
            try:
                return await self._ask(prompt)
            except CodeactError:
                raise
            except Exception as error:  # litellm's errors have no base class of their own.
                failure = self._diagnose(error, prompt)
            if failure.action == "condense":
                raise ContextOverflow(f"{name}: {failure.cause}.")
            if failure.action == "omit":
                self._omit(failure)
                continue
            backoff = max(settings.retry_min_wait * 2 ** min(retries, 30), failure.suggested_wait)
            wait = max(min(backoff, settings.retry_max_wait), failure.retry_after)
            if failure.action == "stop" or retries == settings.num_retries:
                raise ModelError(f"{name}: {failure.cause}. {failure.advice}")
            if failure.retry_after > _LONGEST_WAIT_SECONDS:
                raise ModelError(f"{name}: {failure.cause}. It asks for a wait of {wait:.0f} s; resume after that.")
            retries += 1
            prompt = dataclasses.replace(prompt, max_tokens=None)  # Reasoning may have used up the cap.
            self._emit(
                Notice(text=f"{name}: {failure.cause}. Retry {retries} of {settings.num_retries} in {wait:.3g} s.")
            )
            await asyncio.sleep(wait)

    async def _ask(self, prompt: Prompt) -> Reply:
        is_step, name = prompt.purpose == "step", self.endpoint.name
        call_format = self._format_for(prompt)
        can_see = self._settings.supports_vision
        request = call_format.encode(
            prompt, Reader(name, bool(self.endpoint.facts.get("supports_vision")) if can_see is None else can_see)
        )
        if prompt.max_tokens:
            request["max_tokens"] = min(prompt.max_tokens, self._settings.max_output_tokens or prompt.max_tokens)
        if self._constrains(prompt):
            schema = {"name": prompt.purpose, "schema": copy.deepcopy(prompt.schema)}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        on_text = prompt.follow() if prompt.follow else self._show_text if is_step else lambda _: None
        with span("model", {"model": name, "purpose": prompt.purpose, "messages": request["messages"]}) as traced:
            completion = await self.endpoint.complete(request, on_text)
            traced.output = {"message": completion.message, "usage": completion.usage, "cost": completion.cost}
        self._emit(Spend(model=name, purpose=prompt.purpose, usage=completion.usage, cost=completion.cost))
        reply = call_format.decode(completion.message, completion.was_cut)
        if not reply.text.strip() and not (reply.calls and (is_step or prompt.tools)):
            raise BadReply("the reply was blank")
        return reply.model_copy(update={"model": name, "was_cut": completion.was_cut})

    def _constrains(self, prompt: Prompt) -> bool:
        is_unable = self.endpoint.is_local or self.endpoint.facts.get("supports_response_schema") is False
        return prompt.schema is not None and not is_unable and "response_format" not in self.endpoint.refused

    def _format_for(self, prompt: Prompt) -> CallFormat:
        """Only in a step is code a call. Other prompts get a format of their own, as it keeps what it encoded."""
        if prompt.purpose == "step":
            return self._format
        return TextFormat() if prompt.tools and not isinstance(self._format, NativeFormat) else NativeFormat()

    def _stand_in_format(self) -> CallFormat:
        """The model's own window, not a limit that the user set, tells that it is a small one."""
        window = self.endpoint.facts.get("max_input_tokens")
        return CodeFormat() if window and window <= _SMALL_WINDOW_TOKENS else TextFormat()

    def _show_text(self, text: str) -> None:
        self._emit(Delta(text=text))

    def _diagnose(self, error: Exception, prompt: Prompt) -> Failure:
        key = self._settings.api_key
        sends_tools = bool(prompt.tools) and isinstance(self._format, NativeFormat)
        omissible = [*self.endpoint.omissible, *(["tools"] if sends_tools else [])]
        omissible += ["response_format"] if self._constrains(prompt) else []
        return diagnose(error, key.get_secret_value() if key else None, omissible, prompt.tokens)

    def _omit(self, failure: Failure) -> None:
        if failure.parameter != "tools":
            self.endpoint.refused.add(failure.parameter)
            outcome = f"Going on without {failure.parameter}."
        elif self._settings.tool_calling == "native":
            raise ModelError(f"{self.endpoint.name}: {failure.cause}. Set llm.tool_calling to auto, text or code.")
        else:
            self._format = self._stand_in_format()
            outcome = f"Going on in the {self._format.name} format."
        self._emit(Notice(text=f"{self.endpoint.name}: {failure.cause}. {outcome}"))
