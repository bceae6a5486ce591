"""Sorts a failed request into retry, condense, change the request, repair the history, or stop."""

import contextlib
import email.utils
import re
import ssl
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from codeact.events import Repair
from codeact.installation import how_to_add_package
from codeact.llm.causes import cause_in, chain_of
from codeact.llm.quirks import Demand
from codeact.llm.repairs import repairs_for


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_MISSING_KEY = _pattern(r"missing.{0,30}(api.key|credentials)|api.key.{0,40}(must be set|not valid|invalid)")
_ABOUT_THE_KEY = _pattern(r"\bkey\b|api.key|credential|token|authenticat")
_MODERATION = _pattern(r"moderation|flagged|content.(management.)?(policy|filter)|usage polic|guardrail")
_MISSING_LIBRARY = _pattern(r"No module named|pip install")
_OUT_OF_CREDIT = _pattern(
    r"insufficient.(quota|credits|balance|funds)|credit balance|billing.hard.limit|exceeded your current quota"
)
_OVERFLOW = _pattern(
    r"context.?(window|length|size|limit)|(prompt|input|request) (is )?too (long|large)|too many (input )?tokens"
    r"|input token count.{0,40}exceeds|maximum (prompt|model) length|reduce the length|n_keep.{0,20}n_ctx"
)
# Gemini limits the input tokens in a minute. Waiting does not help if a single prompt is over that limit.
_INPUT_QUOTA = _pattern(r"input_token_count, limit: (\d+)")
_SUGGESTED_DELAY = _pattern(r"(?:retry|try again) in (\d+(?:\.\d+)?)s")
_UNSUPPORTED = _pattern(
    r"unsupported|not.{0,12}(support|allow|permit|accept|enabled|available)|n't support|unknown|unrecogni[sz]ed"
    r"|unexpected|deprecated|requires --|no endpoints|cannot both|may only|only the default"
)
_DEMANDS: dict[Demand, re.Pattern[str]] = {
    "reasoning_content": _pattern(r"missing.{0,5}reasoning_content|reasoning_content.{0,40}(missing|must be passed)"),
    "alternating roles": _pattern(r"alternat|unexpected role"),
    "content": _pattern(
        r"\bcontent.{0,60}(empty|required|missing|null)|(missing|must (have|contain)).{0,40}\bcontent|not be empty"
    ),
}
_MALFORMED_CALL = _pattern(r"tool_use_failed|failed to (call a function|parse tool call)|error parsing tool call")
_SCHEMA = _pattern(r"schema|grammar")
_RETRY_STATUSES = {408, 409, 425, 429}
_KEY_ADVICE = "Set LLM_API_KEY, or the provider's own variable, in the environment: no .env file is read."


class BadReply(Exception):
    """The request went through, but what came back is of no use."""

    is_retryable = True
    advice = "Try again, or choose another model."


class RefusedReply(BadReply):
    """The model or its provider declined to answer."""

    is_retryable = False
    advice = "Nothing of it ran. Reword the request, undo the turn that led to it, or choose another model."


class EndlessReply(BadReply):
    """The reply went on past any real length."""

    is_retryable = False
    advice = "Nothing of it ran. Set llm.max_output_tokens, or choose another model."

    def __init__(self, limit: int) -> None:
        super().__init__(f"the reply did not end within the limit of {limit:,} characters")


@dataclass(frozen=True)
class Attempt:
    """An attempt holds what is known of the request that failed."""

    secrets: Collection[str]
    optional: Collection[str]
    """The parts of the request that we can do without."""
    demands: Collection[Demand]
    """The server's demands that the request met already."""
    prompt_tokens: int
    proxy_variable: str
    """The variable that sent it to a proxy, though the model is on this machine."""


@dataclass(frozen=True)
class Failure:
    """A failure says why a request failed, and what to do about it."""

    action: Literal["retry", "condense", "omit", "adapt", "stop"]
    cause: str
    advice: str = ""
    parameter: str = ""
    """The parameter to leave out, if the action is `omit`."""
    demand: Demand | None = None
    """The demand to meet, if the action is `adapt`."""
    repairs: tuple[Repair, ...] = ()
    """Changes to the history that are worth a try before the action."""
    status: int = 0
    retry_after: float = 0
    """The wait that the server demands."""
    suggested_wait: float = 0


def diagnose(error: Exception, attempt: Attempt) -> Failure:
    """Return what an error from litellm, or a `BadReply`, calls for."""
    chain = list(chain_of(error))
    if bad := next((each for each in chain if isinstance(each, BadReply)), None):
        return Failure("retry" if bad.is_retryable else "stop", str(bad), bad.advice)
    if isinstance(error, TimeoutError):
        failure = Failure("retry", "it did not answer in time", "Check the server, or raise llm.timeout.")
        return _with_proxy_advice(failure, attempt)
    if untrusted := next((each for each in chain if isinstance(each, ssl.SSLCertVerificationError)), None):
        advice = "Set SSL_CERT_FILE to a file with the certificate of the authority that signed it."
        return Failure("stop", f"the server's certificate is not trusted ({cause_in(str(untrusted))})", advice)
    error = getattr(error, "original_exception", None) or error
    status = getattr(error, "status_code", None) or 500
    text = str(error).partition("Traceback (most recent")[0].strip()
    for secret in attempt.secrets:
        text = text.replace(secret, "***")
    if _MISSING_LIBRARY.search(text) and any(isinstance(each, ImportError) for each in chain):
        if re.search("google|vertex", text):
            advice = how_to_add_package("google-cloud-aiplatform")
        else:
            advice = f"{how_to_add_package('NAME')} Replace NAME with the library's package."
        return Failure("stop", f"a library for this provider is missing ({cause_in(text)})", advice)
    failure = (
        _diagnose_access(status, text, attempt)
        or _diagnose_request(status, text, attempt)
        or _diagnose_server(status, text, error)
    )
    return _with_proxy_advice(replace(failure, status=status), attempt)


def _diagnose_access(status: int, text: str, attempt: Attempt) -> Failure | None:
    cause = cause_in(text)
    if status < 500 and _MODERATION.search(text):
        return Failure("stop", f"the provider's moderation refused the request ({cause})", RefusedReply.advice)
    if status == 401 or _MISSING_KEY.search(text):
        return Failure("stop", f"the API key was refused or is missing ({cause})", _KEY_ADVICE)
    quota = _INPUT_QUOTA.search(text)
    if quota and attempt.prompt_tokens > int(quota[1]) > 0:
        return Failure("condense", cause)
    is_per_minute = "RESOURCE_EXHAUSTED" in text and "PerDay" not in text
    if status == 402 or (_OUT_OF_CREDIT.search(text) and not is_per_minute):
        return Failure("stop", f"the account is exhausted ({cause})", "Add credit, or choose another model.")
    if status == 403:
        advice = _KEY_ADVICE if _ABOUT_THE_KEY.search(cause) else "Check what the account may use, and from where."
        return Failure("stop", f"access was refused ({cause})", advice)
    return None


def _diagnose_request(status: int, text: str, attempt: Attempt) -> Failure | None:
    cause = cause_in(text)
    if status == 413 or ("too large" in text and _OVERFLOW.search(text)):
        return Failure("condense", cause, repairs=("old_images", "new_images") if status == 413 else ())
    # litellm gives 500 to an error that it cannot classify, so that may still be about the request.
    if status > 500 or status in _RETRY_STATUSES:
        return None
    if _OVERFLOW.search(text) and "string too long" not in text:  # litellm takes a long id for an overflow.
        return Failure("condense", cause)
    for demand, pattern in _DEMANDS.items():
        if demand not in attempt.demands and pattern.search(text):
            return Failure("adapt", cause, demand=demand)
    if _UNSUPPORTED.search(text) and (parameter := _parameter_named_in(text, attempt.optional)):
        return Failure("omit", cause, parameter=parameter)
    if "response_format" in attempt.optional and (status in (400, 422) or _SCHEMA.search(text)):
        return Failure("omit", cause, parameter="response_format")  # Each provider refuses other schemas.
    return None


def _diagnose_server(status: int, text: str, error: Exception) -> Failure:
    cause = cause_in(text)
    if _MALFORMED_CALL.search(text):
        return Failure("retry", cause, "Set llm.tool_calling to text, or choose another model.")
    repairs = repairs_for(cause)
    if status in _RETRY_STATUSES or status >= 500:
        delay = _SUGGESTED_DELAY.search(text)
        return Failure(
            "retry",
            cause,
            "Check llm.base_url and the provider's status.",
            repairs=repairs if status == 500 else (),
            retry_after=_retry_after(error),
            suggested_wait=float(delay[1]) if delay else 0,
        )
    advice = "Check llm.model and llm.base_url." if status == 404 else "Check the settings under [llm]."
    return Failure("stop", cause, advice, repairs=repairs)


def _with_proxy_advice(failure: Failure, attempt: Attempt) -> Failure:
    if not attempt.proxy_variable or failure.action not in ("retry", "stop"):
        return failure
    cause = f"{failure.cause}; the request went to the proxy in {attempt.proxy_variable}, not straight to this machine"
    return replace(failure, cause=cause, advice="Add the model's host to NO_PROXY.")


def _parameter_named_in(text: str, parameters: Collection[str]) -> str | None:
    patterns = {
        "tools": r"tools|tool.(choice|use|call(ing|s\b(?![.\[])))(?![._])|function.calling",
        "reasoning_effort": r"reasoning.effort|support thinking",
    }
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
