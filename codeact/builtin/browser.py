"""The tool that drives the browser."""

from codeact.actions import code_reader
from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin
from codeact.events import ToolResult

_START_SECONDS = 60
_TIMEOUTS_A_CALL = 6


async def browser(context: Context, code: str) -> ToolResult:
    """Use a browser in the sandbox. Gives the page as lines of `[bid] role 'name'`.

    A bid lasts as long as its element, and is never reused.

    Args:
        code: Calls with literal arguments, one a line, run until one fails: goto(url), go_back(), go_forward(),
            reload(), click(bid, button='left', modifiers=[]), dblclick(bid), hover(bid), focus(bid), fill(bid, value),
            clear(bid), select_option(bid, options), press(bid, key_comb), drag_and_drop(from_bid, to_bid),
            upload_file(bid, file), scroll(delta_x, delta_y), noop(wait_ms), new_tab(), tab_focus(index), tab_close(),
            screenshot().
    """
    return await in_browser(context, "act", code)


async def in_browser(context: Context, action: str, text: str) -> ToolResult:
    timeout = context.settings.sandbox.browser_timeout
    deadline = _START_SECONDS + _TIMEOUTS_A_CALL * timeout
    return await context.runtime.call(
        "browser", deadline + 10, action=action, text=text, timeout=timeout, patience=deadline
    )


TOOL = Builtin(
    browser,
    code_reader("browser", "python", "browser ", "code"),
    is_switched_on=lambda agent: agent.codeact_enable_browsing,
    outdates_earlier_results=True,
)
