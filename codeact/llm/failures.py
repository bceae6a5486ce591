"""Sorts a failed request into what to do about it."""

import re
from dataclasses import dataclass

from codeact.llm.endpoint import BadReply

_WRAPPERS = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)(?:: | - )|Error code: \d+ - )+")
_MISSING_KEY = re.compile(
    r"missing.{0,30}(api.key|credentials)|api.key.{0,40}(must be set|not valid|invalid)", re.IGNORECASE
)
_RETRY_STATUSES = {408, 409, 425, 429}


@dataclass(frozen=True)
class Failure:
    cause: str
    advice: str
    may_pass: bool


def diagnose(error: Exception, key: str | None) -> Failure:
    if isinstance(error, BadReply):
        return Failure(str(error), "Try again, or choose another model.", may_pass=True)
    if isinstance(error, TimeoutError):
        return Failure("it did not answer in time", "Check the server, or raise llm.timeout.", may_pass=True)
    status = getattr(error, "status_code", None) or 0
    cause = _WRAPPERS.sub("", str(error).partition("Traceback (most recent")[0].strip())
    cause = " ".join((cause.replace(key, "***") if key and len(key) > 7 else cause).split())[:500].rstrip(".")
    if status in (401, 403) or _MISSING_KEY.search(cause):
        return Failure(
            f"the API key was refused or is missing ({cause})",
            "Set LLM_API_KEY, or the provider's own variable.",
            False,
        )
    if status == 404:
        return Failure(cause, "Check llm.model and llm.base_url.", may_pass=False)
    if status in _RETRY_STATUSES or status >= 500:
        return Failure(cause, "Check llm.base_url and the provider's status.", may_pass=True)
    return Failure(cause, "Check the settings under [llm].", may_pass=False)
