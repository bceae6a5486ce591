"""The `TavilyWebSearch` tool, which has Tavily's own options. It runs on the host, where the key is."""

from typing import Any

from pydantic import SecretStr

from codeact.builtin.search_providers import ask_provider, with_own_settings
from codeact.portal import in_thread
from codeact.tools.classes import ArgSchema, BaseTool
from codeact.tools.registry import registry
from codeact.tools.scope import current_scope


@registry.register_tool()
class TavilyWebSearch(BaseTool):
    """A tool that searches with Tavily. Its key defaults to that of `[search]`, or to `TAVILY_API_KEY`."""

    description: str = "Search the web with Tavily, which needs a key. Gives `answer`, `images` and `results`."
    args_schema: ArgSchema = ArgSchema(
        search_query={},
        topic={"enum": ["general", "news"], "required": False},
        include_answer={"type": "boolean", "description": "On unless false.", "required": False},
        include_images={"type": "boolean", "required": False},
        include_raw_content={"type": "boolean", "description": "Add each page's whole text.", "required": False},
        days={"type": "integer", "description": "How old news may be; 3 unless given.", "required": False},
        max_results={"type": "integer", "required": False},
    )
    tavily_api_key: SecretStr | None = None
    base_url: str | None = None

    async def _arun(self, search_query: str, **options: Any) -> dict[str, Any]:
        own = {"provider": "tavily", "api_key": self.tavily_api_key, "base_url": self.base_url}
        settings = with_own_settings(current_scope().settings.search, own)
        request = {"query": search_query, "include_answer": True, **options}
        if options.get("topic") == "news":
            request.setdefault("days", 3)
        reply = await in_thread(ask_provider, settings, request)
        return {
            "answer": reply.get("answer") or "",
            "images": reply.get("images") or [],
            "results": reply["results"] or [],
        }
