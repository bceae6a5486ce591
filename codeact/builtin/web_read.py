"""The tool that reads a page without acting on it."""

from codeact.builtin.browser import in_browser
from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin
from codeact.errors import ToolError


async def web_read(context: Context, url: str) -> str:
    """Read a web page or PDF as Markdown."""
    result = await in_browser(context, "read", url)
    if result.is_error:
        raise ToolError(result.text)
    return result.text


TOOL = Builtin(web_read, is_switched_on=lambda agent: agent.codeact_enable_browsing)
