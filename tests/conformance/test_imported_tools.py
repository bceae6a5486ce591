"""The user's tools, called from code in the sandbox."""

import asyncio
import datetime
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from pydantic import BaseModel, FilePath

from codeact import Sandbox, ToolManager

everyone, began, cancelled = threading.Barrier(8, timeout=30), threading.Event(), threading.Event()
boxes = []


class Price(BaseModel):
    amount: float
    day: datetime.date


class Quote(BaseModel):
    ticker: str
    prices: list[Price]


def quote(ticker: str) -> Quote:
    """Latest quote for a ticker."""
    return Quote(ticker=ticker, prices=[Price(amount=1.5, day=datetime.date(2026, 1, 2))])


def total(of: Quote, times: int = 2) -> float:
    return of.prices[0].amount * times


def fail() -> None:
    raise KeyError("no such row")


def meet() -> int:
    return everyone.wait()


def slow(seconds: float) -> str:
    time.sleep(seconds)
    return "done"


async def forever() -> None:
    began.set()
    try:
        await asyncio.Event().wait()
    finally:
        cancelled.set()


def echo(data: bytes, times: int = 1) -> bytes:
    return data * times


def copy_beside(path: Path) -> Path:
    return Path(shutil.copy(path, path.with_suffix(".copy")))


def sizes(groups: dict[str, list[FilePath]]) -> list[int]:
    return [path.stat().st_size for paths in groups.values() for path in paths]


def is_file(anything: Any) -> bool | None:
    return anything.is_file() if isinstance(anything, Path) else None


def as_written(text: str) -> str:
    return text


def glob(folder: Path) -> Iterator[Path]:
    return folder.glob("*")


def elsewhere() -> Path:
    return Path("/etc/hostname")


def reenter(tool: str, arguments: dict[str, str]) -> str:
    return boxes[-1].call(tool, **arguments).text


@pytest.fixture(scope="module")
def box(backend, tmp_path_factory):
    registered = ToolManager(["Calculator", "CodeInterpreter", "ShellTool", "ReadFileContent", "WriteFileContent"])
    tools = [quote, total, fail, meet, slow, forever, echo, reenter, registered]
    tools += [copy_beside, sizes, is_file, as_written, glob, elsewhere]
    settings = {"sandbox.network": "none"}
    folder = tmp_path_factory.mktemp("tools")
    config = folder / "settings.toml"
    config.touch()
    with Sandbox(folder, tools=tools, backend=backend, config=config, settings=settings) as sandbox:
        boxes.append(sandbox)
        yield sandbox


def test_results_have_attributes_and_feed_the_next_tool(box):
    assert box.python("q = quote('X'); q.prices[0].day.year, total(q)").output == "(2026, 3.0)\n"
    shown = box.python("help(quote)").output
    assert "Latest quote for a ticker." in shown
    assert "ticker: 'str'" in shown


def test_any_python_in_the_shell_imports_them(box):
    code = "from codeact_tools import *; print(total(Quote('X', [Price(2, '2026-01-01')]), times=3))"
    assert box.bash(f'cd /tmp; python -S -c "{code}"; cd - >/dev/null').output == "6.0\n"


def test_failures_are_exceptions_that_name_their_cause(box):
    assert box.python("try: fail()\nexcept ToolError as e: print(e)").output == "KeyError: 'no such row'\n"
    assert "of.prices: Field required" in box.python("total({'ticker': 'X'})").output
    assert "'ticker'" in box.python("quote()").output
    unlisted = "from codeact_worker.client import bridge; bridge.call('tool', name='WebSearch', arguments='{}')"
    assert "is not available" in box.python(unlisted).output


def test_threads_call_at_once(box):
    code = "from concurrent.futures import *\nsorted(ThreadPoolExecutor(8).map(lambda _: meet(), range(8)))"
    assert box.python(code).output == f"{list(range(8))}\n"


def test_time_on_the_host_is_not_the_cells(box):
    assert box.python("slow(1.5)", timeout=1).text == "'done'"


def test_interrupting_the_cell_cancels_the_call(box):
    async def main():
        running = asyncio.ensure_future(box.acall("execute_ipython_cell", code="kept = 1; forever()"))
        assert await asyncio.to_thread(began.wait, 60)
        running.cancel()
        await asyncio.wait([running])
        assert await asyncio.to_thread(cancelled.wait, 60)

    began.clear()
    cancelled.clear()
    asyncio.run(main())
    assert box.python("kept").output == "1\n"


def test_tool_that_uses_the_sandbox_works_or_is_refused(box):
    assert "hi" in box.python("reenter('execute_bash', {'command': 'echo hi'})").output
    assert "cannot use the kernel" in box.python("reenter('execute_ipython_cell', {'code': '1'})").output


def test_bytes_travel_also_when_they_are_larger_than_a_frame(box):
    assert box.python("echo(b'\\xff\\0', 2)").output == "b'\\xff\\x00\\xff\\x00'\n"
    assert box.python("data = bytes(range(256)) * 270_000; echo(data) == data").output == "True\n"


def test_paths_are_translated_both_ways(box):
    code = """
import os, pathlib
os.makedirs('notes', exist_ok=True); os.chdir('notes'); pathlib.Path('a.txt').write_text('one')
copies = [copy_beside(each) for each in ('a.txt', pathlib.Path('a.txt'), os.path.abspath('a.txt'))]
print([(str(each) == os.path.abspath('a.copy'), each.read_text()) for each in copies])
print(sizes({'all': ['a.txt']}), is_file(pathlib.Path('a.txt')), is_file('a.txt'), as_written(pathlib.Path('a.txt')))
print(sorted(each.read_text() for each in glob('.'))); os.chdir('..')
"""
    assert box.python(code).text == f"{[(True, 'one')] * 3}\n[3] True None a.txt\n['one', 'one']"


@pytest.mark.parametrize("path", ["/etc/passwd", "../../etc/passwd", "way-out/passwd", "~/.ssh/config"])
def test_path_never_leads_out_of_the_workspace(box, path):
    box.bash("ln -sfn /etc way-out")
    for call in (f"copy_beside({path!r})", f"sizes({{'all': [{path!r}]}})", f"is_file(pathlib.Path({path!r}))"):
        assert f"Nothing ran: {path} leads out of the workspace" in box.python(f"import pathlib; {call}").text


def test_path_that_the_sandbox_cannot_see_or_change_is_refused(box, isolating):
    assert "is guarded" in box.python("copy_beside('settings.toml')").text
    assert "/etc/hostname is outside the workspace" in box.python("elsewhere()").text


def test_registered_tools_run_in_the_sandbox(box):
    code = """
WriteFileContent('a/b.txt', 'one'); WriteFileContent('a/b.txt', 'two', 'a')
ReadFileContent('a/b.txt'), ShellTool('cat a/b.txt'), Calculator(formula='sqrt(16)')
"""
    assert box.python(code).output == "('onetwo', 'onetwo', '4.0')\n"
    assert box.call("CodeInterpreter", code="import os; 'CODEACT_BRIDGE' in os.environ").output == "True\n"
