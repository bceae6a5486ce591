"""Against loopback servers that answer as the providers' docs say."""

import json

import pytest
from ddgs.engines import ENGINES
from ddgs.engines.duckduckgo import Duckduckgo

from codeact import ToolError, ToolManager
from tests.support.web import Site

PAGE = "<script>tides()</script>" + "".join(f"<p>Filler number {n}.</p>" for n in range(999)) + "<p>Tides peak at six"


@pytest.fixture
def site(workspace):
    with Site({"/page": PAGE}) as site:
        hit = {"title": "Sea", "url": f"{site.url}/page"}
        site.pages["/search"] = json.dumps({"results": [hit | {"content": "About the sea", "score": 0.9}]})
        site.pages["/v1/search"] = json.dumps({"results": {"web": [hit | {"snippets": ["About the sea"]}]}})
        yield site


def search(site, provider="tavily", **arguments):
    manager = ToolManager([{"name": "WebSearch", "provider": provider, "api_key": "key", "base_url": site.url}])
    return manager.execute("WebSearch", {"search_query": "sea", **arguments})


def test_tavily(site):
    assert [(each.title, each.snippet) for each in search(site, num_results=2)] == [("Sea", "About the sea")]
    assert site.requests[0].headers["Authorization"] == "Bearer key"
    assert json.loads(site.requests[0].body) == {"query": "sea", "max_results": 2}


def test_you(site):
    assert search(site, "you", region="en-GB")[0].snippet == "About the sea"
    assert site.requests[0].headers["X-API-Key"] == "key"
    assert site.requests[0].path == "/v1/search?query=sea&count=5&country=GB"


def test_goals_read_the_top_pages_where_the_filter_allows(site, monkeypatch):
    assert "--allow-host" in search(site, goals_to_browse="when tides peak")[0].content
    monkeypatch.setenv("SANDBOX_ALLOW_HOSTS", f"127.0.0.1:{site.port}")
    content = search(site, goals_to_browse="when tides peak")[0].content
    assert content.endswith("Tides peak at six")
    assert "tides()" not in content


def test_refused_key_is_named(site):
    site.pages["/search"] = (401, {}, "{}")
    with pytest.raises(ToolError, match="TAVILY_API_KEY"):
        search(site)


def test_reply_without_results_is_an_error_and_an_empty_list_is_not(site):
    site.pages["/search"] = '{"results": []}'
    assert search(site) == []
    site.pages["/search"] = '{"detail": "Over the quota"}'
    with pytest.raises(ToolError, match="Over the quota"):
        search(site)


@pytest.mark.parametrize(
    "refusal", [(403, {}, "Forbidden"), "<p>Prove that you are a person</p>"], ids=["403", "captcha"]
)
def test_blocked_keyless_search_is_an_error(site, monkeypatch, refusal):
    """The real library asks a single engine, which is at the stub's address."""
    engine = type("Stub", (Duckduckgo,), {"search_url": f"{site.url}/engine"})
    monkeypatch.setitem(ENGINES, "text", {"stub": engine})
    monkeypatch.setenv("HTTPS_PROXY", site.url)  # If a version of ddgs passes the stub by, it still stays on loopback.
    site.pages["/engine"] = refusal
    with pytest.raises(ToolError, match=r"may be blocking this machine.*search\.provider"):
        ToolManager(["WebSearch"]).execute("WebSearch", {"search_query": "sea"})
    assert len(site.requests) == 1
