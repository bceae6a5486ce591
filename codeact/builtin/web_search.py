"""The `WebSearch` tool. It runs on the host, where the provider's key is."""

import asyncio
import html.parser
import http.client
import logging
import re
from typing import Any, Self

from pydantic import BaseModel, Field, SecretStr, model_validator

from codeact.builtin.search_providers import ask_provider, with_own_settings
from codeact.config.schema import SearchSettings
from codeact.errors import ToolError
from codeact.portal import in_thread
from codeact.runtime.network.fetch import fetch_text
from codeact.runtime.network.policy import Policy
from codeact.tools.classes import ArgSchema, BaseTool
from codeact.tools.registry import registry
from codeact.tools.scope import current_scope

_MAX_RESULTS = 20
_PAGES_READ = 3
_PAGE_CHARS = 3000
_USE_A_KEY = "A provider with a key is more reliable: set search.provider."


# One hit of a search. It has no docstring, since that would be sent to the model with the tool's signature.
class SearchResult(BaseModel):  # noqa: D101
    title: str
    url: str
    snippet: str
    content: str | None = None


@registry.register_tool()
class WebSearch(BaseTool):
    """A tool that searches the web. Its settings default to those of `[search]`."""

    description: str = "Search the web."
    args_schema: ArgSchema = ArgSchema(
        search_query={},
        goals_to_browse={"description": "What to find out. Fills `content` from the top pages.", "required": False},
        region={"description": "Such as en-US.", "required": False},
        num_results={"type": "integer", "required": False},
    )
    provider: str | None = None
    api_key: SecretStr | None = None
    base_url: str | None = None
    # These are OmAgent's settings. They are accepted, so that its files load.
    bing_api_key: SecretStr | None = None
    bing_endpoint: str | None = None
    llm: Any = Field(default=None, repr=False)
    prompts: Any = None

    @model_validator(mode="after")
    def _log_ignored_settings(self) -> Self:
        if ignored := [key for key in ("bing_api_key", "bing_endpoint", "llm", "prompts") if getattr(self, key)]:
            logging.getLogger("codeact").warning(
                "WebSearch ignores %s: it asks the provider of [search], and picks passages without a model.",
                ", ".join(ignored),
            )
        return self

    async def _arun(
        self, search_query: str, goals_to_browse: str = "", region: str = "en-US", num_results: int = 5
    ) -> list[SearchResult]:
        settings = current_scope().settings
        count = max(1, min(num_results, _MAX_RESULTS))
        own = self.model_dump(include={"provider", "api_key", "base_url"})
        found = await in_thread(_search, with_own_settings(settings.search, own), search_query, region, count)
        results = found[:count]
        if goals_to_browse.strip():
            policy = Policy(True, settings.sandbox.allow_hosts)
            await asyncio.gather(
                *(in_thread(_fill_content, each, goals_to_browse, policy) for each in results[:_PAGES_READ])
            )
        return results


def _search(settings: SearchSettings, query: str, region: str, count: int) -> list[SearchResult]:
    first, _, second = region.replace("_", "-").partition("-")
    # Both en-US and DuckDuckGo's us-en are in use.
    if second.isupper() or first == "en":
        language = first
        country = second
    else:
        language = second or "en"
        country = first
    if settings.provider == "ddgs":
        return _search_ddgs(query, f"{country or 'us'}-{language}".lower(), count)
    if settings.provider == "tavily":
        reply = ask_provider(settings, {"query": query, "max_results": count})
        return [_result(each, "url", each.get("content")) for each in reply["results"] or ()]
    request = {"query": query, "count": count, "country": country.upper() or "US"}
    found = (ask_provider(settings, request)["results"] or {}).get("web") or ()
    return [_result(each, "url", " ".join(each.get("snippets") or ()) or each.get("description")) for each in found]


def _search_ddgs(query: str, region: str, count: int) -> list[SearchResult]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        return [
            _result(each, "href", each.get("body")) for each in DDGS().text(query, region=region, max_results=count)
        ]
    except DDGSException as error:
        if "no results" in str(error).lower():
            # ddgs says this of an HTTP error or a captcha too, so an empty list could be a false answer.
            raise ToolError(
                "The search failed: no engine gave a result, so they may be blocking this machine. "
                f"Try other words, or try later. {_USE_A_KEY}"
            ) from None
        raise ToolError(f"The search failed: {error}. {_USE_A_KEY}") from None


def _result(found: dict[str, Any], url_key: str, snippet: str | None) -> SearchResult:
    return SearchResult(title=found.get("title") or "", url=found.get(url_key) or "", snippet=snippet or "")


def _fill_content(result: SearchResult, goals: str, policy: Policy) -> None:
    """Fetch the page, and keep the passages that share the most words with the goals, in the page's order."""
    page = _PassageParser()
    try:
        page.feed(fetch_text(policy, result.url))
        page.close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        result.content = f"[The page could not be read: {error}]"
        return
    wanted = set(re.findall(r"\w{3,}", goals.lower()))
    passages = [text[:_PAGE_CHARS] for each in page.passages if (text := " ".join(each.split()))]
    kept = set()
    room = _PAGE_CHARS
    for passage in sorted(passages, key=lambda each: -len(wanted.intersection(re.findall(r"\w+", each.lower())))):
        if len(passage) <= room:
            kept.add(passage)
            room -= len(passage)
    result.content = "\n".join(dict.fromkeys(each for each in passages if each in kept))


class _PassageParser(html.parser.HTMLParser):
    """An HTML parser that splits a page's text at block elements, and leaves out scripts and navigation."""

    _SKIPPED = frozenset({"script", "style", "nav", "footer", "template", "noscript", "svg"})
    _BLOCKS = frozenset({"p", "div", "li", "tr", "br", "pre", "title", "section", "h1", "h2", "h3", "h4", "dt", "dd"})

    def __init__(self) -> None:
        super().__init__()
        self.passages = [""]
        self._skip_depth = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._SKIPPED:
            self._skip_depth += 1
        if tag in self._BLOCKS:
            self.passages.append("")
        elif tag in ("td", "th"):
            self.passages[-1] += " "

    def handle_endtag(self, tag: str) -> None:
        if tag in self._SKIPPED and self._skip_depth > 0:
            self._skip_depth -= 1

    def handle_data(self, data: str) -> None:
        if not self._skip_depth:
            self.passages[-1] += data
