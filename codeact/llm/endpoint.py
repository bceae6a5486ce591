"""One request to one model, streamed through litellm."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from codeact.config.schema import ModelSettings
from codeact.errors import ConfigError
from codeact.events import Listener, Notice, Progress
from codeact.llm import llama_cpp, pricing, provider_options, streamed_calls
from codeact.llm.defaults import LOCAL_PREFIX
from codeact.llm.failures import EndlessReply
from codeact.llm.garbage import free_old_requests
from codeact.llm.litellm_setup import fields_of_responses, is_exhausted, lean_logging, load_litellm
from codeact.llm.prompt import Completion, Message, Stop
from codeact.llm.providers import FIRST_TRY_MODEL, FIRST_TRY_WINDOW
from codeact.llm.quirks import Demand, adapted
from codeact.llm.wire import Wire
from codeact.portal import in_thread

# The run can go on without any of these, if the server refuses it.
_OPTIONAL = ("temperature", "top_p", "reasoning_effort", "max_tokens", "stream_options", "store", "include")
_OPTIONAL_IN_MESSAGES = (
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
    "provider_specific_fields",
    "cache_control",
)
# This is twice what the longest replies hold. Each piece counts as at least one token, since each takes memory.
_MAX_REPLY_CHARS = 1_000_000
_MIN_PIECE_CHARS = 4

OnPiece = Callable[[str], None]


class Listeners(NamedTuple):
    """The callbacks that receive each piece of a reply as it arrives."""

    on_text: OnPiece
    on_thinking: OnPiece
    on_call: Callable[[str, str], None]
    """It gets a piece of a call's arguments, and the tool's name if the piece came with one."""


class Endpoint:
    """One model on one server, and what has been learnt of that server."""

    def __init__(self, name: str, settings: ModelSettings, emit: Listener, extra: dict[str, Any] | None = None) -> None:
        """Make an endpoint whose requests also pass the arguments in `extra` to litellm."""
        self.name = name
        self.settings = settings
        self.is_local = name.startswith(LOCAL_PREFIX)
        self.facts: dict[str, Any] = {}
        """What litellm or the server knows about the model, which may be nothing."""
        self.refused: set[str] = set()
        self.demands: set[Demand] = set()
        self.uses_responses = False
        """Whether we chose the Responses API, which a gateway may lack."""
        self._has_asked_server = False
        self._emit = emit
        self._extra = extra or {}

    @property
    def omissible(self) -> list[str]:
        """Return the optional parts of a request that the server has not refused yet."""
        options = self._options()
        sent = [key for key in _OPTIONAL if key in options]
        return [key for key in (*sent, "prompt_cache_key", *_OPTIONAL_IN_MESSAGES) if key not in self.refused]

    @property
    def lacks_native_calls(self) -> bool:
        """Tell whether the model is known to make no native calls, or its server to read none."""
        return self.facts.get("supports_function_calling") is False or self.facts.get("reads_calls") is False

    @property
    def _requested_name(self) -> str:
        return provider_options.requested_name(self.name, self.uses_responses)

    async def load(self) -> None:
        """Import litellm, and learn what it knows of the model."""
        self._litellm = await in_thread(load_litellm)
        if self.is_local:
            self._emit(Progress(text=f"Loading {self.name}"))
            window = await in_thread(_load_embedded, self.name.removeprefix(LOCAL_PREFIX))
            self.facts["max_input_tokens"] = FIRST_TRY_WINDOW if self.name == FIRST_TRY_MODEL else window
            return
        try:
            self._litellm.get_llm_provider(self.name, api_base=self.settings.base_url)
        except self._litellm.BadRequestError:
            raise ConfigError(
                f"litellm knows no provider for the model {self.name}. Name it as provider/model; "
                f"on a server that speaks OpenAI's API, that is openai/{self.name}."
            ) from None
        is_ollama = provider_options.is_ollama(self.name)
        look_up = functools.partial(
            self._litellm.get_model_info, api_base=self.settings.base_url if is_ollama else None
        )
        with contextlib.suppress(Exception):  # litellm raises a bare Exception for a model that it does not know.
            self.facts = dict(await in_thread(look_up, provider_options.listed_name(self.name)))
        if is_ollama:
            self.facts["max_input_tokens"] = provider_options.ollama_window(self.facts)
            self.facts["supports_function_calling"] = None  # litellm guesses from the template, which newer ones lack.
        await self._protect_reasoning_effort()
        if not self.facts and self.name.startswith("openai/"):
            await self._ask_llama_cpp()
        self.uses_responses = provider_options.prefers_responses(self.name, self.facts)
        self._protect_extra_body()
        if warning := provider_options.warning_about(self.name, self.settings.base_url):
            self._emit(Notice(text=warning))

    async def _protect_reasoning_effort(self) -> None:
        """litellm drops the setting for a model that it does not know to reason. Send it if it knows nothing."""
        if self.settings.reasoning_effort is None:
            return
        listed_name = provider_options.listed_name(self.name)
        model, provider, *_ = self._litellm.get_llm_provider(listed_name, api_base=self.settings.base_url)
        supported = await in_thread(self._litellm.get_supported_openai_params, model, provider)
        if "reasoning_effort" in (supported or ()):
            return
        if self.facts.get("max_input_tokens"):
            self._emit(Notice(text=f"{self.name} is not known to reason, so llm.reasoning_effort is not sent."))
        else:
            self._extra = {"allowed_openai_params": ["reasoning_effort"], **self._extra}

    def _protect_extra_body(self) -> None:
        """Warn if the Responses API would drop part of `llm.extra_body`, and use the chat API if we may choose."""
        if "/responses/" not in self._requested_name:
            return
        if unsendable := ", ".join(self.settings.extra_body.keys() - fields_of_responses()):
            outcome = "the chat API is used" if self.uses_responses else "that is left out"
            self.uses_responses = False
            self._emit(Notice(text=f"The Responses API cannot be sent {unsendable} of llm.extra_body, so {outcome}."))

    async def complete(self, request: dict[str, Any], listeners: Listeners) -> Completion:
        """Send one request. `llm.timeout` bounds each wait for the next piece, so a long reply is not cut short."""
        free_old_requests(request["messages"])
        messages = adapted(request["messages"], self._requested_name, self.settings.caching_prompt, self.demands)
        if self.refused.intersection(_OPTIONAL_IN_MESSAGES):
            messages = [{key: value for key, value in each.items() if key not in self.refused} for each in messages]
        arguments = {key: value for key, value in (self._options() | request).items() if key not in self.refused}
        arguments["messages"] = messages
        if log := lean_logging(self.name, messages):
            arguments["litellm_logging_obj"] = log
        wire = Wire()
        chunks = []
        size = 0
        async with asyncio.timeout(self.settings.timeout) as deadline:
            stream = await self._litellm.acompletion(**arguments)
            async with contextlib.aclosing(stream):
                await wire.tap(stream)
                await self._learn_from_server(wire.server, has_tools="tools" in request)
                async for chunk in stream:
                    deadline.reschedule(asyncio.get_running_loop().time() + self.settings.timeout)
                    chunks.append(chunk)
                    size += max(_MIN_PIECE_CHARS, _notify_listeners(chunk, listeners))
                    if size > _MAX_REPLY_CHARS:
                        raise EndlessReply(_MAX_REPLY_CHARS)
                    if log and is_exhausted(stream):
                        break
        wire.note_end(stream)
        response = self._litellm.stream_chunk_builder(chunks, messages=messages, logging_obj=log)
        return self._completion(response, chunks, wire, arguments.get("max_tokens"))

    def _completion(self, response: Any, chunks: list[Any], wire: Wire, max_tokens: int | None) -> Completion:
        message: Message = response.choices[0].message.model_dump(warnings=False) if response.choices else {}
        message |= wire.signed
        message["tool_calls"] = streamed_calls.joined(piece for chunk in chunks for piece in _call_pieces(chunk))
        usage = pricing.usage_of(response.usage)
        cost = pricing.at_own_prices(usage, self.settings, self.facts)
        if cost is None:
            is_free = self.is_local or provider_options.is_ollama(self.name)
            cost = 0.0 if is_free else wire.cost
        if cost is None:
            cost = pricing.at_listed_prices(response.usage, provider_options.listed_name(self.name), self.facts)
        stop = Stop(wire.reasons, wire.refusal, is_at_limit=usage.output_tokens == max_tokens)
        return Completion(message, stop, usage, cost)

    async def _learn_from_server(self, server: str, has_tools: bool) -> None:
        """Ask a server that turns out to be llama.cpp. It may serve its model under a name that litellm lists."""
        if server != llama_cpp.NAME:
            return
        if not self._has_asked_server:
            await self._ask_llama_cpp()
            self._has_asked_server = True
        if has_tools and self.facts.get("supports_function_calling") is False:
            raise ValueError("the model's template does not support tools")

    async def _ask_llama_cpp(self) -> None:
        if self.settings.base_url:
            facts = await in_thread(llama_cpp.ask_for_facts, self.settings.base_url, self._api_key())
            self.facts |= facts
            self._has_asked_server = bool(facts)

    def _options(self) -> dict[str, Any]:
        settings = self.settings
        name = self._requested_name
        chosen = {
            "api_key": self._api_key(),
            "api_base": settings.base_url,
            "api_version": settings.api_version,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "reasoning_effort": settings.reasoning_effort,
            "max_tokens": settings.max_output_tokens,
            "extra_headers": {key: value.get_secret_value() for key, value in settings.extra_headers.items()} or None,
            "extra_body": settings.model_dump(include={"extra_body"})["extra_body"] or None,  # litellm mutates it.
        }
        return {
            **provider_options.provider_options(name, settings, self.facts),
            **{key: value for key, value in chosen.items() if value is not None},
            **self._extra,
            "model": name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "timeout": settings.timeout,
            "drop_params": True,
            "num_retries": 0,  # Its retries would multiply with the provider SDK's, and with ours.
            "max_retries": 0,
        }

    def _api_key(self) -> str | None:
        if self.settings.api_key:
            return self.settings.api_key.get_secret_value()
        # OpenAI's client wants a key even for a server of one's own that checks none.
        needs_placeholder = (
            self.settings.base_url and self.name.startswith("openai/") and "OPENAI_API_KEY" not in os.environ
        )
        return "none" if needs_placeholder else None


def _notify_listeners(chunk: Any, listeners: Listeners) -> int:
    """Hand a chunk's thinking, text and calls to their listeners, and return how many characters it holds."""
    if not chunk.choices:
        return 0
    delta = chunk.choices[0].delta
    if thought := getattr(delta, "reasoning_content", None) or "":
        listeners.on_thinking(thought)
    if text := delta.content or "":
        listeners.on_text(text)
    size = len(thought) + len(text)
    for call in delta.tool_calls or ():
        arguments = call.function.arguments or ""
        listeners.on_call(call.function.name or "", arguments)
        size += len(arguments)
    return size


def _call_pieces(chunk: Any) -> list[dict[str, Any]]:
    if not chunk.choices:
        return []
    delta = chunk.choices[0].delta
    if delta.function_call:  # This is the API's older form, from before parallel calls.
        return [{"function": delta.function_call.model_dump(warnings=False)}]
    return [call.model_dump(warnings=False) for call in delta.tool_calls or ()]


def _load_embedded(source: str) -> int:
    from codeact.llm import embedded  # It imports torch.

    return embedded.load(source)
