"""One model with its call format, and the one retry loop."""

import asyncio
import copy
import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any

from codeact.errors import CodeactError, ContextOverflow, ModelError
from codeact.events import Delta, Listener, Notice, Repair, Repaired, Reply, Spend, Thinking, ThinkingDelta
from codeact.llm import ending
from codeact.llm.answer_stream import AnswerStream
from codeact.llm.endpoint import Endpoint, Listeners, OnPiece
from codeact.llm.failures import Attempt, BadReply, Failure, diagnose
from codeact.llm.formats.base import CallFormat, Reader
from codeact.llm.formats.code import CodeFormat
from codeact.llm.formats.native import NativeFormat
from codeact.llm.formats.text import TextFormat
from codeact.llm.prompt import Completion, Prompt
from codeact.llm.provider_options import proxy_variable
from codeact.llm.repairs import DONE, Repairs
from codeact.llm.thinking import Sorter
from codeact.tracing.spans import span

_SMALL_WINDOW_TOKENS = 8192
_LONGEST_WAIT_SECONDS = 600
_NO_SUCH_API = (404, 405, 501)


class Route:
    """Gets a usable reply from one endpoint, changing the format, the request or the history where that helps."""

    def __init__(self, endpoint: Endpoint, emit: Listener, check_budget: Callable[[], None]) -> None:
        self.endpoint = endpoint
        self.format: CallFormat = NativeFormat()
        self._settings = endpoint.settings
        self._emit = emit
        self._check_budget = check_budget
        self._is_loaded = False
        self._makes_native_calls = False
        self._has_leaked = False

    @property
    def window(self) -> int | None:
        return self._settings.max_input_tokens or self.endpoint.facts.get("max_input_tokens")

    @property
    def can_see(self) -> bool:
        chosen = self._settings.supports_vision
        return bool(self.endpoint.facts.get("supports_vision")) if chosen is None else chosen

    async def load(self) -> None:
        """Load the endpoint, and choose the format to begin with."""
        if self._is_loaded:
            return
        await self.endpoint.load()
        chosen = self._settings.tool_calling
        if chosen == "code" or (self.endpoint.is_local and chosen != "text"):
            self.format = CodeFormat()
        elif chosen == "text":
            self.format = TextFormat()
        elif chosen == "auto" and self.endpoint.lacks_native_calls:
            self.format = self._fallback_format()
        self._is_loaded = True

    async def reply(self, prompt: Prompt) -> Reply:
        """Return the model's reply. A repair of the history is recorded only once the provider has accepted it."""
        await self.load()
        repairs = Repairs(prompt.items)
        retries = 0
        while True:
            self._check_budget()
            try:
                answer = AnswerStream(self._emit, prompt)
                completion = await self._send(dataclasses.replace(prompt, items=repairs.items), answer)
                for repair, cause in repairs.accepted():
                    self._report_repair(repair, cause, prompt)
                reply = self._read(completion, prompt)
                answer.complete(reply)
                return reply
            except CodeactError:
                raise
            except Exception as error:  # litellm's errors have no base class of their own.
                failure = self._diagnose(error, prompt)
            if self._adapt_to(failure) or repairs.try_next(failure.repairs, failure.cause):
                continue
            repairs.give_up()
            if failure.action == "condense":
                raise ContextOverflow(f"{self.endpoint.name}: {failure.cause}.")
            retries += 1
            await self._wait_to_retry(failure, retries)
            prompt = dataclasses.replace(prompt, max_tokens=None)  # Reasoning may have used up the cap.

    async def _wait_to_retry(self, failure: Failure, retry: int) -> None:
        settings = self._settings
        what = f"{self.endpoint.name}: {failure.cause}."
        backoff = max(settings.retry_min_wait * 2 ** min(retry - 1, 30), failure.suggested_wait)
        wait = max(min(backoff, settings.retry_max_wait), failure.retry_after)
        if failure.action == "stop" or retry > settings.num_retries:
            raise ModelError(f"{what} {failure.advice}")
        if failure.retry_after > _LONGEST_WAIT_SECONDS:
            raise ModelError(f"{what} It asks for a wait of {wait:.0f} s; resume after that.")
        self._emit(Notice(text=f"{what} Retry {retry} of {settings.num_retries} in {wait:.3g} s.", retry_in=wait))
        await asyncio.sleep(wait)

    async def _send(self, prompt: Prompt, answer: AnswerStream) -> Completion:
        name = self.endpoint.name
        request = self._request(prompt)
        on_text, on_thinking = self._listeners(prompt)
        with span("model", {"model": name, "purpose": prompt.purpose, "messages": request["messages"]}) as traced:
            listeners = Listeners(Sorter(on_text, on_thinking).feed, on_thinking, answer.feed)
            completion = await self.endpoint.complete(request, listeners)
            traced.output = {"message": completion.message, "usage": completion.usage, "cost": completion.cost}
        if completion.stop.reasons:  # A stream that broke off has no true count.
            self._emit(Spend(model=name, purpose=prompt.purpose, usage=completion.usage, cost=completion.cost))
        return completion

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        facts = self.endpoint.facts
        request = self._format_for(prompt).encode(prompt, Reader(self.endpoint.name, self.can_see))
        if prompt.max_tokens:
            request["max_tokens"] = min(prompt.max_tokens, self._settings.max_output_tokens or prompt.max_tokens)
        if self._enforces_schema(prompt):
            schema = {"name": prompt.purpose, "schema": copy.deepcopy(prompt.schema)}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if facts.get("litellm_provider") == "openai" and prompt.purpose == "step":
            # OpenAI sends requests with the same key to the same cache. The first item stays the same across them.
            request["prompt_cache_key"] = hashlib.sha256(repr(prompt.items[0].time).encode()).hexdigest()[:32]
        return request

    def _listeners(self, prompt: Prompt) -> tuple[OnPiece, OnPiece]:
        """Return the callbacks for the pieces of the text and for the pieces of the thinking."""
        if prompt.purpose == "step":
            return lambda text: self._emit(Delta(text=text)), lambda text: self._emit(ThinkingDelta(text=text))
        on_text = prompt.follow() if prompt.follow else _ignore
        return on_text, _ignore

    def _read(self, completion: Completion, prompt: Prompt) -> Reply:
        tools = [tool.name for tool in prompt.tools]
        reply, thinking, leak = ending.read(completion, self._format_for(prompt), tools, self._habit(prompt))
        is_step = prompt.purpose == "step"
        if reply.ending == "empty" and not prompt.may_be_empty:
            raise BadReply("the reply was blank")
        if not (is_step or reply.text.strip() or (reply.calls and tools)):
            raise BadReply("the reply had no text")
        if is_step and thinking:
            self._emit(Thinking(text=thinking))
        if completion.message.get("tool_calls"):
            self._makes_native_calls = True
        if leak and is_step:
            self._note_leak(leak.is_doubtful)
        return reply.model_copy(update={"model": self.endpoint.name})

    @property
    def _may_leave_native(self) -> bool:
        """Tell whether `auto` is still on native calls, and none of them has worked."""
        is_native = isinstance(self.format, NativeFormat)
        return self._settings.tool_calling == "auto" and is_native and not self._makes_native_calls

    def _habit(self, prompt: Prompt) -> ending.Habit:
        if self._makes_native_calls:
            return "makes calls"
        is_small = isinstance(self._fallback_format(), CodeFormat)
        return "may write code" if self._may_leave_native and is_small and prompt.purpose == "step" else "unknown"

    def _note_leak(self, is_doubtful: bool) -> None:
        """Leave native calls if that is allowed. A server that cannot read them rarely shows them again."""
        if self._may_leave_native and (self._has_leaked or not is_doubtful):
            self.format = self._fallback_format()
            self._notify("the server left a call in the reply's text", f"Going on in the {self.format.name} format.")
        self._has_leaked = True

    def _enforces_schema(self, prompt: Prompt) -> bool:
        is_unable = self.endpoint.is_local or self.endpoint.facts.get("supports_response_schema") is False
        return prompt.schema is not None and not is_unable and "response_format" not in self.endpoint.refused

    def _format_for(self, prompt: Prompt) -> CallFormat:
        """Return the format for a prompt. Code counts as a call only in a step.

        Other prompts get a new instance, since a format keeps what it has encoded.
        """
        if prompt.purpose == "step":
            return self.format
        return TextFormat() if prompt.tools and not isinstance(self.format, NativeFormat) else NativeFormat()

    def _fallback_format(self) -> CallFormat:
        """Return the format to use in place of native calls: code for a small model, and otherwise text.

        The size is judged by the model's own window, not by a limit that the user set.
        """
        window = self.endpoint.facts.get("max_input_tokens")
        return CodeFormat() if window and window <= _SMALL_WINDOW_TOKENS else TextFormat()

    def _diagnose(self, error: Exception, prompt: Prompt) -> Failure:
        optional = self.endpoint.omissible
        if prompt.tools and isinstance(self.format, NativeFormat):
            optional.append("tools")
        if self._enforces_schema(prompt):
            optional.append("response_format")
        attempt = Attempt(
            secrets=self._settings.secrets().values(),
            optional=optional,
            demands=self.endpoint.demands,
            prompt_tokens=prompt.tokens,
            proxy_variable=proxy_variable(self.endpoint.name, self._settings.base_url),
        )
        return diagnose(error, attempt)

    def _adapt_to(self, failure: Failure) -> bool:
        """Change all later requests to suit the server. Return False if the failure is not of that kind."""
        if self.endpoint.uses_responses and failure.status in _NO_SUCH_API:
            self.endpoint.uses_responses = False
            self._notify(failure.cause, "Going on without the Responses API.")
        elif failure.demand:
            self.endpoint.demands.add(failure.demand)
            self._notify(failure.cause, f"Going on with {failure.demand} in every reply that is sent back.")
        elif failure.parameter == "tools":
            if self._settings.tool_calling == "native":
                raise ModelError(f"{self.endpoint.name}: {failure.cause}. Set llm.tool_calling to auto, text or code.")
            self.format = self._fallback_format()
            self._notify(failure.cause, f"Going on in the {self.format.name} format.")
        elif failure.parameter:
            self.endpoint.refused.add(failure.parameter)
            self._notify(failure.cause, f"Going on without {failure.parameter}.")
        else:
            return False
        return True

    def _report_repair(self, repair: Repair, cause: str, prompt: Prompt) -> None:
        if prompt.purpose == "step":
            self._emit(Repaired(repair=repair))
        self._notify(cause, f"The history was repaired: {DONE[repair]}.")

    def _notify(self, cause: str, outcome: str) -> None:
        self._emit(Notice(text=f"{self.endpoint.name}: {cause}. {outcome}"))


def _ignore(text: str) -> None:
    pass
