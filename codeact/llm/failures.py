"""Sorts a failed request into retry, condense, leave something out, or stop."""

import contextlib
import email.utils
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_WRAPPERS = _pattern(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)(?:: | - | -?\s*)|Error code: \d+ - )+")
_MISSING_KEY = _pattern(r"missing.{0,30}(api.key|credentials)|api.key.{0,40}(must be set|not valid|invalid)")
_NO_MONEY = _pattern(
    r"insufficient.(quota|credits|balance|funds)|credit balance|billing.hard.limit|exceeded your current quota"
)
_OVERFLOW = _pattern(
    r"context.?(window|length|size|limit)|(prompt|input|request) (is )?too (long|large)|too many (input )?tokens"
    r"|input token count.{0,40}exceeds|maximum (prompt|model) length|reduce the length"
)
# Gemini's limit on input tokens a minute, which no wait helps if one prompt is over it.
_INPUT_QUOTA = _pattern(r"input_token_count, limit: (\d+)")
_SUGGESTED_DELAY = _pattern(r"(?:retry|try again) in (\d+(?:\.\d+)?)s")
_UNWANTED = _pattern(
    r"unsupported|not.{0,12}(support|allow|permit|accept|enabled|available)|n't support|unknown|unrecogni[sz]ed"
    r"|unexpected|deprecated|requires --|no endpoints|cannot both|may only|only the default"
)
_MALFORMED_CALL = _pattern(r"tool_use_failed|failed to (call a function|parse tool call)")
_SCHEMA = _pattern(r"schema|grammar")
_RETRY_STATUSES = {408, 409, 425, 429}


class BadReply(Exception):
    """The request went through, but what came back is of no use. Asking again may help."""


@dataclass(frozen=True)
class Failure:
    action: Literal["retry", "condense", "omit", "stop"]
    cause: str
    advice: str = ""
    parameter: str = ""
    """What to omit."""
    retry_after: float = 0
    """The wait that the server demands."""
    suggested_wait: float = 0


def diagnose(error: Exception, key: str | None, optional: Collection[str], prompt_tokens: int) -> Failure:
    """`optional` names the parts of the request that we can do without."""
    if isinstance(error, BadReply):
        return Failure("retry", str(error), "Try again, or choose another model.")
    if isinstance(error, TimeoutError):
        return Failure("retry", "it did not answer in time", "Check the server, or raise llm.timeout.")
    error = getattr(error, "original_exception", None) or error
    status = getattr(error, "status_code", None) or 500
    text = str(error).partition("Traceback (most recent")[0].strip()
    text = text.replace(key, "***") if key and len(key) > 7 else text
    cause = " ".join(_WRAPPERS.sub("", text).split())[:400].rstrip(".")
    is_per_minute = "RESOURCE_EXHAUSTED" in text and "PerDay" not in text

    if status in (401, 403) or _MISSING_KEY.search(text):
        return Failure(
            "stop",
            f"the API key was refused or is missing ({cause})",
            "Set LLM_API_KEY, or the provider's own variable.",
        )
    if (quota := _INPUT_QUOTA.search(text)) and prompt_tokens > int(quota[1]) > 0:
        return Failure("condense", cause)
    if status == 402 or (_NO_MONEY.search(text) and not is_per_minute):
        return Failure("stop", f"the account is exhausted ({cause})", "Add credit, or choose another model.")
    # litellm gives 500 to what it cannot place, so that may still be about the request.
    is_about_request = status <= 500 and status not in _RETRY_STATUSES
    if status == 413 or (_OVERFLOW.search(text) and (is_about_request or "too large" in text)):
        return Failure("condense", cause)
    if is_about_request and _UNWANTED.search(text) and (parameter := _named_in(text, optional)):
        return Failure("omit", cause, parameter=parameter)
    if "response_format" in optional and (status in (400, 422) or (is_about_request and _SCHEMA.search(text))):
        return Failure("omit", cause, parameter="response_format")  # Each provider refuses other schemas.
    if status == 404:
        return Failure("stop", cause, "Check llm.model and llm.base_url.")
    if status in _RETRY_STATUSES or status >= 500 or _MALFORMED_CALL.search(text):
        delay = _SUGGESTED_DELAY.search(text)
        advice = "Check llm.base_url and the provider's status."
        return Failure(
            "retry", cause, advice, retry_after=_retry_after(error), suggested_wait=float(delay[1]) if delay else 0
        )
    return Failure("stop", cause, "Check the settings under [llm].")


def _named_in(text: str, parameters: Collection[str]) -> str | None:
    patterns = {"tools": r"tools|tool.(choice|use|call(ing|s\b(?!\.)))|function.calling"}
    return next(
        (name for name in parameters if re.search(rf"\b({patterns.get(name, name)})\b", text, re.IGNORECASE)), None
    )


def _retry_after(error: Exception) -> float:
    for headers in (
        getattr(error, "litellm_response_headers", None),
        getattr(getattr(error, "response", None), "headers", None),
    ):
        if value := (headers or {}).get("retry-after"):
            with contextlib.suppress(ValueError):
                return float(value)
            with contextlib.suppress(ValueError):
                return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    return 0
