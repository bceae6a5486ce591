"""One request to one model, streamed through litellm."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from codeact.config.schema import ModelSettings
from codeact.errors import ConfigError
from codeact.events import Listener, Progress, Usage
from codeact.llm import llama_cpp
from codeact.llm.defaults import INSTALL_LOCAL, LOCAL_PREFIX, lacks_local_extra
from codeact.llm.failures import BadReply
from codeact.llm.library import lean_logging, load_litellm
from codeact.llm.prompt import Message
from codeact.llm.quirks import adapted
from codeact.portal import in_thread

# The run can go on without any of these, if the server refuses it.
_OPTIONAL = ("temperature", "top_p", "reasoning_effort", "max_tokens", "stream_options")
_OPTIONAL_IN_MESSAGES = ("reasoning_content", "thinking_blocks", "provider_specific_fields", "cache_control")


class Completion(NamedTuple):
    message: Message
    was_cut: bool
    usage: Usage
    cost: float | None


class Endpoint:
    def __init__(self, name: str, settings: ModelSettings, emit: Listener, extra: dict[str, Any] | None = None) -> None:
        """`extra` holds more arguments for litellm."""
        if lacks_local_extra(name):
            raise ConfigError(f"The model {name} needs codeact's `local` extra. {INSTALL_LOCAL}")
        self.name = name
        self.settings = settings
        self.is_local = name.startswith(LOCAL_PREFIX)
        self.facts: dict[str, Any] = {}
        """What litellm or the server knows about the model, which may be nothing."""
        self.refused: set[str] = set()
        self._has_asked_server = False
        self._emit = emit
        self._extra = extra or {}

    @property
    def omissible(self) -> list[str]:
        sent = self._options()
        return [
            key for key in (*filter(sent.__contains__, _OPTIONAL), *_OPTIONAL_IN_MESSAGES) if key not in self.refused
        ]

    async def load(self) -> None:
        self._litellm = await in_thread(load_litellm)
        if self.is_local:
            self._emit(Progress(text=f"Loading {self.name}"))
            self.facts["max_input_tokens"] = await in_thread(_load_embedded, self.name.removeprefix(LOCAL_PREFIX))
            return
        try:
            self._litellm.get_llm_provider(self.name, api_base=self.settings.base_url)
        except self._litellm.BadRequestError:
            raise ConfigError(
                f"litellm knows no provider for the model {self.name}. Name it as provider/model; "
                f"on a server that speaks OpenAI's API, that is openai/{self.name}."
            ) from None
        with contextlib.suppress(Exception):  # It raises a bare one for a model that it does not know.
            self.facts = dict(await in_thread(self._litellm.get_model_info, self.name))

    async def complete(self, request: dict[str, Any], on_text: Callable[[str], None]) -> Completion:
        """`timeout` bounds each wait for the next piece, so that a long reply is not cut short."""
        messages = adapted(request["messages"], self.name, self.settings.caching_prompt)
        if self.refused.intersection(_OPTIONAL_IN_MESSAGES):
            messages = [{key: value for key, value in each.items() if key not in self.refused} for each in messages]
        arguments = {key: value for key, value in (self._options() | request).items() if key not in self.refused}
        loop, chunks, log = asyncio.get_running_loop(), [], lean_logging(self.name, messages)
        arguments |= {"litellm_logging_obj": log} if log else {}
        async with asyncio.timeout(self.settings.timeout) as deadline:
            stream = await self._litellm.acompletion(**arguments | {"messages": messages})
            async with contextlib.aclosing(stream):
                await self._learn_from_server(stream, has_tools="tools" in request)
                async for chunk in stream:
                    deadline.reschedule(loop.time() + self.settings.timeout)
                    chunks.append(chunk)
                    if chunk.choices and (text := chunk.choices[0].delta.content):
                        on_text(text)
                    if log and stream.sent_last_chunk and stream.sent_stream_usage:
                        break  # All that is left is to assemble the reply once more, for that log.
        # For most providers litellm reports a stream that just ends as one that finished.
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise BadReply("the reply broke off")
        response = self._litellm.stream_chunk_builder(chunks, messages=messages, logging_obj=log) if chunks else None
        if response is None or not response.choices:
            raise BadReply("the reply was empty")
        choice, usage = response.choices[0], _usage(response.usage)
        was_cut = choice.finish_reason == "length"
        return Completion(choice.message.model_dump(warnings=False), was_cut, usage, self._cost(usage, response.usage))

    async def _learn_from_server(self, stream: Any, has_tools: bool) -> None:
        if not self._has_asked_server and self.settings.base_url and llama_cpp.is_served_by_it(stream):
            self._has_asked_server = True
            self.facts |= await in_thread(llama_cpp.ask_for_facts, self.settings.base_url, self._api_key())
        if self._has_asked_server and has_tools and self.facts.get("supports_function_calling") is False:
            raise ValueError("the model's template does not support tools")

    def _options(self) -> dict[str, Any]:
        settings = self.settings
        chosen = {
            "api_key": self._api_key(),
            "api_base": settings.base_url,
            "api_version": settings.api_version,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "reasoning_effort": settings.reasoning_effort,
            "max_tokens": settings.max_output_tokens,
        }
        return {key: value for key, value in chosen.items() if value is not None} | {
            **self._extra,
            "model": self.name,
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
        needs_none = self.settings.base_url and self.name.startswith("openai/") and "OPENAI_API_KEY" not in os.environ
        return "none" if needs_none else None

    def _cost(self, usage: Usage, reported: Any) -> float | None:
        per_input, per_output = self.settings.input_cost_per_token, self.settings.output_cost_per_token
        if per_input is not None or per_output is not None or self.is_local:
            return usage.input_tokens * (per_input or 0.0) + usage.output_tokens * (per_output or 0.0)
        if self.facts.get("input_cost_per_token"):
            return float(sum(self._litellm.cost_per_token(model=self.name, usage_object=reported)))
        return None


def _usage(reported: Any) -> Usage:
    return Usage(
        input_tokens=reported.prompt_tokens,
        output_tokens=reported.completion_tokens,
        cache_read_tokens=getattr(reported.prompt_tokens_details, "cached_tokens", None) or 0,
        cache_write_tokens=getattr(reported, "cache_creation_input_tokens", None) or 0,
    )


def _load_embedded(source: str) -> int:
    from codeact.llm import embedded  # It imports torch.

    return embedded.load(source)
