"""The `WebSearch` tool. It runs on the host, where the provider's key is."""

import asyncio
import html.parser
import http.client
import os
import re
from typing import Any

from pydantic import BaseModel, SecretStr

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
_KEY_VARIABLES = {"tavily": "TAVILY_API_KEY", "you": "YDC_API_KEY"}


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

    async def _arun(
        self, search_query: str, goals_to_browse: str = "", region: str = "en-US", num_results: int = 5
    ) -> list[SearchResult]:
        settings = current_scope().settings
        count = max(1, min(num_results, _MAX_RESULTS))
        own = self.model_dump(include={"provider", "api_key", "base_url"}, exclude_none=True)
        is_same_provider = own.get("provider", settings.search.provider) == settings.search.provider
        shared = dict(settings.search) if is_same_provider else {}
        found = await in_thread(_search, SearchSettings(**shared | own), search_query, region, count)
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
        reply = _request(settings, "https://api.tavily.com", "/search", {"query": query, "max_results": count})
        return [_result(each, "url", each.get("content")) for each in reply.get("results") or ()]
    request = {"query": query, "count": count, "country": country.upper() or "US"}
    found = (_request(settings, "https://ydc-index.io", "/v1/search", request).get("results") or {}).get("web") or ()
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
            return []
        raise ToolError(
            f"The search failed: {error}. A provider with a key is more reliable: set search.provider."
        ) from None


def _request(settings: SearchSettings, default_url: str, path: str, request: dict[str, Any]) -> Any:
    import httpx

    variable = _KEY_VARIABLES[settings.provider]
    url = (settings.base_url or default_url).rstrip("/") + path
    if not (key := settings.api_key.get_secret_value() if settings.api_key else os.environ.get(variable)):
        raise ToolError(f"The search provider {settings.provider} has no key. Set search.api_key or {variable}.")
    try:
        if settings.provider == "tavily":
            response = httpx.post(url, json=request, headers={"Authorization": f"Bearer {key}"}, timeout=30)
        else:
            response = httpx.get(url, params=request, headers={"X-API-Key": key}, timeout=30)
        if response.status_code in (401, 403):
            raise ToolError(f"{settings.provider} refused the key. Check search.api_key or {variable}.")
        return response.raise_for_status().json()
    except ToolError:
        raise
    except (httpx.HTTPError, ValueError) as error:
        cause = str(error).partition("\n")[0] or repr(error)
        raise ToolError(f"The search at {settings.provider} failed: {cause}") from None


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
