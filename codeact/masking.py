"""Takes listed secrets and provider keys out of events, before anything stores, shows or sends them."""

import copy
import dataclasses
import json
import os
import re
from typing import Any, TypeVar

from pydantic import BaseModel

from codeact.config.mcp_secrets import secret_variables, written_secrets
from codeact.config.schema import SHORTEST_KEY, Settings
from codeact.events import Delta, Event, LiveOutput, Observation, Reply, Result, Thinking, ThinkingDelta, ToolResult
from codeact_worker.protocol.values.previews import CUT

T = TypeVar("T")

_SHORTEST_SECRET = 4
_SHORTEST_PART = 3
_MASK_START = "<secret "
_CUT = re.compile(r"(\n\[\.\.\. [^\n]{0,300} \.\.\.\]\n)")
_KEY_VARIABLE = re.compile(r".*_API_KEY|AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN|HF_TOKEN")


class Masker:
    """Replaces secrets in text and events, and also what a cut has left of one.

    It runs on the host, so that keys never enter the sandbox.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self._masks = _masks_for(settings) if settings else {}
        self._whole = re.compile("|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))) or "(?!)")
        self._begun = ""
        """How a running command's last output ended, if a secret may go on in the next."""

    def masked(self, value: T) -> T:
        """Return a text, an event or any part of one, with each secret replaced."""
        if not self._masks:
            return value
        result: Any = value
        if isinstance(value, ToolResult) and value.exit_code is not None:
            result = value.model_copy(update={"output": self._stream(value.output, goes_on=value.exit_code == -1)})
        elif isinstance(value, LiveOutput):
            result = value.model_copy(update={"text": self._without_start(self._without_end(self._text(value.text)))})
        result = self._within(result)
        return result if isinstance(value, Result) or result != value else value  # An answer may be a frame.

    def mask_in(self, text: str) -> str | None:
        """Return a mask of one of the secrets that the text holds, if there is one."""
        return next((mask for mask in self._masks.values() if mask in text), None)

    def split_before_secret(self, text: str) -> tuple[str, str]:
        """Split a text that will go on into the part that can be shown now, and an end that may begin a secret."""
        cut = len(text) - max((_overlap(text, secret[:-1]) for secret in self._masks), default=0)
        for found in self._whole.finditer(text):
            if found.start() < cut < found.end():
                cut = found.start()
        return text[:cut], text[cut:]

    def masked_broken_off(self, text: str) -> str:
        """Mask a text that may have stopped in the middle of a secret."""
        return self._without_end(self._text(text)) if self._masks else text

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, BaseModel):
            fields = {
                name: self._within(each) for name, each in vars(value).items() if name not in ("type", "verbatim")
            }
            return value.model_copy(update=fields)
        if type(value) is dict:
            return {self._within(key): self._within(each) for key, each in value.items()}
        if dataclasses.is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, type):
            masked = copy.copy(value)
            vars(masked).update(self._within(vars(value)))
            return masked
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self._within, value))
        return type(value)(map(self._within, value)) if type(value) in (list, tuple, set, frozenset) else value

    def _text(self, text: str) -> str:
        text = self._whole.sub(lambda found: self._masks[found[0]], text)
        if CUT in text:
            *cut, last = text.split(CUT)
            text = CUT.join([*map(self._without_end, cut), last])
        if "\n[... " not in text:
            return text
        parts = _CUT.split(text)
        for index in range(1, len(parts), 2):
            parts[index - 1] = self._without_end(parts[index - 1])
            parts[index + 1] = self._without_start(parts[index + 1])
        return "".join(parts)

    def _stream(self, text: str, goes_on: bool) -> str:
        begun = self._begun
        joined = begun + text
        self._begun = ""
        if goes_on:
            self._begun = max((joined[len(joined) - _overlap(joined, each) :] for each in self._masks), key=len)
        for secret, mask in self._masks.items():
            if begun and text and (joined.startswith(secret) or secret.startswith(joined)):
                text = mask + joined[len(secret) :]
                break
        return self._without_end(self._text(text)) if goes_on else text

    def _without_end(self, text: str) -> str:
        size, mask = max((_overlap(text, secret), mask) for secret, mask in self._masks.items())
        return text[:-size] + mask if size >= _SHORTEST_PART else text

    def _without_start(self, text: str) -> str:
        size, mask = max((_overlap(secret, text), mask) for secret, mask in self._masks.items())
        return mask + text[size:] if size >= _SHORTEST_PART else text


class DeltaBuffer:
    """Holds back the end of a streamed text while that may be the start of a secret, which would escape masking."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held: Delta | ThinkingDelta | None = None

    def release(self, event: Event) -> list[Event]:
        """Return the events to pass on in the place of this one."""
        held = self._held
        if isinstance(event, Delta | ThinkingDelta):
            if held is None:
                return self._hold_end(event, event.text)
            if _kind_of(held) == _kind_of(event):
                return self._hold_end(event, held.text + event.text)
            return [held, *self._hold_end(event, event.text)]
        if held is None or not isinstance(event, Thinking | Reply | Observation | Result):
            return [event]
        self._held = None
        if isinstance(event, Result):  # The reply never came, so the text broke off.
            held = held.model_copy(update={"text": self._masker.masked_broken_off(held.text)})
        return [held, event]

    def _hold_end(self, delta: Delta | ThinkingDelta, text: str) -> list[Event]:
        shown, end = self._masker.split_before_secret(text)
        self._held = delta.model_copy(update={"text": end}) if end else None
        return [delta.model_copy(update={"text": shown})] if shown else []


def _kind_of(delta: Delta | ThinkingDelta) -> tuple[str, bool]:
    return delta.type, isinstance(delta, Delta) and delta.is_answer


def has_mask(text: str) -> bool:
    """Tell whether a secret has been taken out of a stored text."""
    return _MASK_START in text


def key_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _KEY_VARIABLE.fullmatch(name)}


def _overlap(first: str, second: str) -> int:
    """Return how many characters at the start of `second` are the end of `first`."""
    return next((size for size in range(min(len(first), len(second)), 0, -1) if first.endswith(second[:size])), 0)


def _masks_for(settings: Settings) -> dict[str, str]:
    models = {"llm": settings.llm, **{f"llm.{name}": each for name, each in settings.profiles.items()}}
    keys = {f"{section}.{name}": value for section, each in models.items() for name, value in each.secrets().items()}
    if settings.search.api_key:
        keys["search.api_key"] = settings.search.api_key.get_secret_value()
    for name, server in settings.mcp.servers.items():
        keys |= {f"{name}.{key}": value for key, value in written_secrets(server).items()}
        keys |= secret_variables(server)
    keys |= key_variables()
    masks: dict[str, str] = {}
    for name, value in (keys | {name: os.environ.get(name, "") for name in settings.sandbox.secrets}).items():
        if len(value := value.strip()) >= (_SHORTEST_SECRET if name in settings.sandbox.secrets else SHORTEST_KEY):
            lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= SHORTEST_KEY]
            masks |= dict.fromkeys([value, json.dumps(value)[1:-1], *lines], f"{_MASK_START}{name}>")
    return masks
