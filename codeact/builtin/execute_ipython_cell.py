"""The tool that runs Python in the lasting kernel."""

from codeact.actions import code_reader
from codeact.builtin.context import Context, Timeout
from codeact.builtin.definition import Builtin
from codeact.events import ToolResult

_SPARE_SECONDS = 75  # The kernel may have to start first.


async def execute_ipython_cell(context: Context, code: str, timeout: Timeout | None = None) -> ToolResult:
    """Run Python in a lasting Jupyter kernel, in the shell's directory.

    Variables persist; magics, `!cmd` and top-level await work; plots are shown.
    Preloaded helpers, which print: open_file(path, line_number=1, context_lines=100), goto_line(n),
    scroll_down(), scroll_up(), search_dir(term, dir_path), search_file(term, file_path), find_file(name, dir_path),
    file_editor (as str_replace_editor), parse_pdf(path), parse_docx, parse_pptx, parse_latex.

    Args:
        timeout: Seconds until the cell is interrupted.
    """
    seconds = timeout or context.settings.sandbox.timeout
    variables = context.runtime.callers.variables.versions
    return await context.runtime.call("cell", seconds + _SPARE_SECONDS, code=code, timeout=seconds, variables=variables)


TOOL = Builtin(
    execute_ipython_cell,
    code_reader("kernel", "python", ">>> ", "code"),
    is_switched_on=lambda agent: agent.codeact_enable_jupyter,
)
