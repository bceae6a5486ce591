"""ipykernel, set up so that all text leaves through the process's own standard output.

Prints, results, tracebacks and the output of child processes then arrive in their true order,
survive a crash, and cannot pile up in memory. Only images travel as Jupyter messages.
"""

from __future__ import annotations

import asyncio
import contextlib
import dis
import os
import re
import signal
import sys
from types import CodeType
from typing import Any

from ipykernel.displayhook import ZMQShellDisplayHook
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from ipykernel.zmqshell import ZMQDisplayPublisher, ZMQInteractiveShell
from IPython.core import page
from IPython.core.error import StdinNotImplementedError
from traitlets import Type
from traitlets.config import Config

from codeact_worker.client import calls
from codeact_worker.client.bridge import ToolError
from codeact_worker.kernel import keeping, scripts
from codeact_worker.kernel.follow import ShellFollower
from codeact_worker.kernel.modules import ProjectModules
from codeact_worker.kernel.namespace import ToolsFollower, preloaded_names
from codeact_worker.kernel.variables import NotSet

_IMAGE_TYPES = ("image/png", "image/jpeg")
_LOOP_IS_RUNNING = re.compile("from a running event loop|event loop is already running")
_NO_INPUT = "input() cannot work in a cell: nobody can type there. Put the value in the code, or use the shell."


class _Publisher(ZMQDisplayPublisher):
    """Sends a display's image as a Jupyter message, and prints its text."""

    def publish(self, data: dict[str, Any], *_: Any, **__: Any) -> None:
        for media_type in _IMAGE_TYPES:
            if media_type in data:
                super().publish({media_type: data[media_type]})
                break
        if text := data.get("text/markdown") or data.get("text/plain"):
            print(text, file=sys.__stdout__)

    def clear_output(self, wait: bool = False) -> None:
        pass


class _ResultHook(ZMQShellDisplayHook):
    """Shows the value of a cell's last expression like any other display."""

    def write_format_data(self, format_dict: dict[str, Any], md_dict: Any = None) -> None:
        self.shell.display_pub.publish(format_dict)


class _Shell(ZMQInteractiveShell):
    """An IPython shell that prints its tracebacks, and keeps the project's modules up to date."""

    modules: ProjectModules
    displayhook_class = Type(_ResultHook)
    display_pub_class = Type(_Publisher)
    _refreshes_modules = False

    async def run_code(self, code_obj: CodeType, *args: Any, **kwargs: Any) -> Any:
        """Run one statement. An earlier one of the same cell may have edited what this one imports."""
        if self._refreshes_modules and _may_import(code_obj):
            self.modules.drop_edited()
        return await super().run_code(code_obj, *args, **kwargs)

    def system(self, cmd: str) -> None:
        """Run a `!command`. IPython says nothing of its failure."""
        super().system(cmd)
        if exit_code := self.user_ns.get("_exit_code"):
            print(f"[The command ended with exit code {exit_code}]")

    def before_cell(self, cell: Any) -> None:
        calls.finished.clear()
        # Code that reloads modules in its own way expects to find them loaded.
        self._refreshes_modules = (
            "sys.modules" not in cell.raw_cell and "autoreload" not in self.extension_manager.loaded
        )
        if self._refreshes_modules:
            self.modules.drop_edited()

    def after_cell(self, result: Any) -> None:
        if result is not None and not result.error_before_exec:
            for warning in self.modules.warnings_for(result.info.raw_cell):
                print(f"[{warning}]")

    def _showtraceback(self, etype: type, evalue: BaseException, stb: list[str]) -> None:
        if issubclass(etype, StdinNotImplementedError):
            text = _NO_INPUT
        elif issubclass(etype, NotSet):
            text = str(evalue)
        else:
            text = "\n".join(_without_our_frames(stb))
        if issubclass(etype, RuntimeError) and _LOOP_IS_RUNNING.search(str(evalue)):
            text += "\n[A cell already runs in an event loop, so write `await main()` instead]"
        if issubclass(etype, ToolError) and calls.finished:
            counts = ", ".join(f"{count} of {name}" for name, count in calls.finished.items())
            text += f"\n[These calls in this cell did run, and are not taken back: {counts}]"
        print(text, file=sys.__stdout__)
        super()._showtraceback(etype, "", [])

    def _tee(self, channel: str) -> Any:
        return contextlib.nullcontext()  # IPython 9 would keep everything ever printed.


def _may_import(code: CodeType) -> bool:
    return "import_module" in code.co_names or dis.opmap["IMPORT_NAME"] in code.co_code[::2]


def _without_our_frames(traceback: list[str]) -> list[str]:
    *frames, message = traceback or [""]
    kept = [frame for frame in frames if "/codeact_worker/" not in frame.split("\n")[0]]
    return [each.rstrip() for each in (*kept, message)]


class _Kernel(IPythonKernel):
    """An IPython kernel that runs cells in `_Shell`."""

    shell_class = Type(_Shell)


def prepare(connection_file: str) -> IPKernelApp:
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.xmode = "Plain"
    config.Kernel._execute_sleep = 0.0  # It gives stream messages a head start, and we send none.
    app = IPKernelApp.instance(
        config=config,
        connection_file=connection_file,
        kernel_class=_Kernel,
        outstream_class=None,
        parent_handle=os.getppid(),
    )
    app.initialize([f"--ipython-dir={os.path.dirname(connection_file)}"])
    return app


def serve(app: IPKernelApp, ready_descriptor: int, package_folders: list[str]) -> None:
    shell = app.shell
    follower = ShellFollower()
    app.init_path()
    shell.set_hook("show_in_pager", page.as_hook(page.display_page), 0)
    shell.events.register("pre_run_cell", lambda _: follower.follow(**app.kernel.get_parent()["metadata"]))
    tools = ToolsFollower()
    shell.push(preloaded_names(), interactive=False)
    shell.events.register("pre_run_cell", lambda _: tools.follow(shell))
    shell.events.register("post_run_cell", lambda _: tools.warn_of_hidden(shell))
    shell.modules = ProjectModules(shell.user_ns, package_folders)
    shell.modules.install()
    shell.events.register("pre_run_cell", shell.before_cell)
    shell.events.register("post_run_cell", shell.after_cell)
    scripts.install(shell)
    keeping.begin(shell)
    # matplotlib in a cell still finds this in `os.environ`. Child processes lack the backend it names.
    os.unsetenv("MPLBACKEND")
    # With any handler set, every signal wakes the loop. Otherwise an interrupt cannot reach a cell's `await`.
    asyncio.get_event_loop().add_signal_handler(signal.SIGWINCH, lambda: None)
    os.close(ready_descriptor)
    app.start()
