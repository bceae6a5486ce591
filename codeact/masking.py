"""Takes listed secrets and provider keys out of events, before anything stores, shows or sends them."""

import json
import os
import re
from typing import Any, TypeVar

from pydantic import BaseModel

from codeact.config.schema import SHORTEST_KEY, Settings
from codeact.events import LiveOutput, ToolResult

T = TypeVar("T")

_SHORTEST_SECRET = 4
_SHORTEST_PART = 3
_CUT = re.compile(r"(\n\[\.\.\. [^\n]{0,300} \.\.\.\]\n)")
_KEY_VARIABLE = re.compile(r".*_API_KEY|AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN|HF_TOKEN")


class Masker:
    """It runs on the host, so that keys never enter the sandbox. What a cut has left of a secret is masked too."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._masks = _masks_for(settings) if settings else {}
        self._whole = re.compile("|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))) or "(?!)")
        self._begun = ""
        """How a running command's last output ended, if a secret may go on in the next."""

    def masked(self, value: T) -> T:
        """Text, an event, or any part of one."""
        if not self._masks:
            return value
        result: Any = value
        if isinstance(value, ToolResult) and value.exit_code is not None:
            result = value.model_copy(update={"output": self._stream(value.output, goes_on=value.exit_code == -1)})
        elif isinstance(value, LiveOutput):
            result = value.model_copy(update={"text": self._without_start(self._without_end(self._text(value.text)))})
        result = self._within(result)
        return value if result == value else result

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
        return type(value)(map(self._within, value)) if type(value) in (list, tuple) else value

    def _text(self, text: str) -> str:
        text = self._whole.sub(lambda found: self._masks[found[0]], text)
        if "\n[... " not in text:
            return text
        parts = _CUT.split(text)
        for index in range(1, len(parts), 2):
            parts[index - 1], parts[index + 1] = (
                self._without_end(parts[index - 1]),
                self._without_start(parts[index + 1]),
            )
        return "".join(parts)

    def _stream(self, text: str, goes_on: bool) -> str:
        begun, joined = self._begun, self._begun + text
        self._begun = max((joined[len(joined) - _overlap(joined, each) :] for each in self._masks), key=len) * goes_on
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


def key_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _KEY_VARIABLE.fullmatch(name)}


def _overlap(first: str, second: str) -> int:
    """How much of the start of `second` is the end of `first`."""
    return next((size for size in range(min(len(first), len(second)), 0, -1) if first.endswith(second[:size])), 0)


def _masks_for(settings: Settings) -> dict[str, str]:
    models = {"llm": settings.llm, **{f"llm.{name}": each for name, each in settings.profiles.items()}}
    keys = {f"{section}.{name}": value for section, each in models.items() for name, value in each.secrets().items()}
    if settings.search.api_key:
        keys["search.api_key"] = settings.search.api_key.get_secret_value()
    keys |= key_variables()
    masks: dict[str, str] = {}
    for name, value in (keys | {name: os.environ.get(name, "") for name in settings.sandbox.secrets}).items():
        if len(value := value.strip()) >= (_SHORTEST_SECRET if name in settings.sandbox.secrets else SHORTEST_KEY):
            lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= SHORTEST_KEY]
            masks |= dict.fromkeys([value, json.dumps(value)[1:-1], *lines], f"<secret {name}>")
    return masks
