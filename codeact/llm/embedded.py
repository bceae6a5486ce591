"""`local/<hub name or folder>`: a model in this process, as a litellm provider."""

import asyncio
import contextlib
import itertools
import operator
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

import torch
import transformers

from codeact.errors import ModelError
from codeact.llm.defaults import LOCAL_PREFIX
from codeact.llm.litellm_setup import load_litellm
from codeact.llm.prompt import Message
from codeact.portal import in_thread

_DEFAULT_MAX_TOKENS = 1024
_FLOAT32_SHARE_OF_MEMORY = 0.65

_litellm = load_litellm()
_loaded: dict[str, "_Generator"] = {}
_loading = threading.Lock()


def load(source: str) -> int:
    """Load a model unless it is loaded already, and return the size of its context window."""
    with _loading:
        if not _loaded:
            _litellm.custom_provider_map.append({"provider": LOCAL_PREFIX.rstrip("/"), "custom_handler": _Provider()})
            _litellm.utils.custom_llm_setup()
        if source not in _loaded:
            try:
                _loaded[source] = _Generator(os.path.expanduser(source))
            except Exception as error:  # The hub, the disk and the model's own code each raise their own types.
                cause = str(error).strip().partition("\n")[0].rstrip(".")
                raise ModelError(f"Could not load {source}: {cause}. Give a chat model's hub name or folder.") from None
        return _loaded[source].window


def _fits_as_float32(model: Any) -> bool:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    size: int = model.num_parameters() * torch.float32.itemsize
    return size <= memory * _FLOAT32_SHARE_OF_MEMORY


class _Generator:
    """A generator runs one loaded model.

    It keeps the last turn's attention cache, so that a turn costs only its new tokens.
    """

    def __init__(self, source: str) -> None:
        transformers.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not self._tokenizer.chat_template:
            raise ValueError("it has no chat template")
        device = torch.accelerator.current_accelerator(check_available=True)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(source, dtype="auto", trust_remote_code=False)
        if device is None and _fits_as_float32(model):
            model = model.float()  # On most processors that is several times faster than the stored type.
        self._model = model.to(device or "cpu")
        self.window: int = getattr(model.config, "max_position_embeddings", 8192)
        self._cache: Any = None
        self._cached_tokens: list[int] = []
        self._lock = threading.Lock()

    def generate(
        self, messages: list[Message], options: dict[str, Any], write: Callable[[str], object], stop: threading.Event
    ) -> tuple[str, dict[str, Any]]:
        """Generate a reply, passing each piece to `write`. Return the reason for finishing, and the usage."""
        prompt = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        if len(prompt) >= self.window:
            message = f"The prompt's {len(prompt)} tokens exceed the context window of {self.window}"
            raise _litellm.ContextWindowExceededError(message, model="", llm_provider="local")
        limit = min(options.get("max_tokens") or _DEFAULT_MAX_TOKENS, self.window - len(prompt))
        sampling = {key: options[key] for key in ("temperature", "top_p") if options.get(key)}
        with self._lock:
            cache, reused = self._take_cache(prompt)
            tokens = self._model.generate(
                torch.tensor([prompt], device=self._model.device),
                attention_mask=torch.ones(1, len(prompt), dtype=torch.long, device=self._model.device),
                cache=cache,
                max_new_tokens=limit,
                do_sample="temperature" in sampling,
                streamer=_Streamer(self._tokenizer, write),
                stopping_criteria=[lambda *_, **__: stop.is_set()],
                **sampling,
            )[0].tolist()
            cached_tokens = tokens[: cache.get_seq_length()]
            self._cache = cache
            self._cached_tokens = cached_tokens
        written = len(tokens) - len(prompt)
        usage = {"prompt_tokens": len(prompt), "completion_tokens": written, "total_tokens": len(tokens)}
        return "length" if written >= limit else "stop", usage | {"prompt_tokens_details": {"cached_tokens": reused}}

    def _take_cache(self, prompt: list[int]) -> tuple[Any, int]:
        """Return a cache for this prompt, and how many of the prompt's tokens it already holds.

        The generator gives the cache up meanwhile, because a turn that fails leaves it in an unknown state.
        """
        cache = self._cache
        cached = self._cached_tokens
        self._cache = None
        self._cached_tokens = []
        is_same_token = map(operator.eq, cached, prompt[:-1])
        shared = len(list(itertools.takewhile(bool, is_same_token)))
        if shared:
            with contextlib.suppress(ValueError, RuntimeError):  # A sliding window cannot be wound back.
                if shared < len(cached):
                    cache.crop(shared - len(cached))
                return cache, shared
        return transformers.DynamicCache(config=self._model.config), 0


class _Streamer(transformers.TextStreamer):
    """The streamer passes each piece of generated text to a callback, instead of printing it."""

    def __init__(self, tokenizer: Any, write: Callable[[str], object]) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self._write = write

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self._write(text)


class _Provider(_litellm.CustomLLM):  # type: ignore[name-defined]
    """This is the handler through which litellm streams a reply from a model in this process."""

    async def astreaming(
        self, model: str, messages: list[Message], optional_params: dict[str, Any], **_: Any
    ) -> AsyncIterator[dict[str, Any]]:
        loop = asyncio.get_running_loop()
        stop = threading.Event()
        pieces: asyncio.Queue[str | None] = asyncio.Queue()

        def write(text: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, text)

        job = asyncio.ensure_future(in_thread(_loaded[model].generate, messages, optional_params, write, stop))
        job.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (text := await pieces.get()) is not None:
                yield {"text": text, "is_finished": False, "finish_reason": "", "usage": None}
            reason, usage = job.result()
            yield {"text": "", "is_finished": True, "finish_reason": reason, "usage": usage}
        finally:
            stop.set()
