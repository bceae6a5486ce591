"""Measure `codeact mcp` through the official client: its schemas, its start, and what a call costs."""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

import mcp

from codeact.llm.litellm_setup import load_litellm

from .figures import Figure

_TOOLS = 1000
_FILES = 20_000
_CALLS = 30


def measure(workspace: str) -> list[Figure]:
    async def collect() -> list[Figure]:
        return [figure async for figure in _figures(workspace)]

    return asyncio.run(collect())


async def _figures(workspace: str) -> AsyncIterator[Figure]:
    started = time.perf_counter()
    async with _client(workspace) as client:
        await client.list_tools()
        yield Figure("`codeact mcp`, from its launch to the list of tools", time.perf_counter() - started, "s")
        yield Figure("its schemas and instructions", await _tokens(client), "tokens")
        yield Figure("a trivial command in an empty workspace", await _call_seconds(client) * 1000, "ms")
        for number in range(_FILES):
            path = Path(workspace, str(number % 200), f"{number}.txt")
            path.parent.mkdir(exist_ok=True)
            path.write_text(str(number))
        yield Figure(f"the same among {_FILES:,} files", await _call_seconds(client) * 1000, "ms")
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder, "tools.py")
        tools.write_text("from codeact import tool\n" + "".join(map(_tool_source, range(_TOOLS))))
        async with _client(workspace, "--tools", str(tools)) as client:
            yield Figure(f"its schemas and instructions with {_TOOLS:,} tools", await _tokens(client), "tokens", 2500)


def _client(workspace: str, *flags: str) -> mcp.Client:
    arguments = ["-m", "codeact", "mcp", "--workspace", workspace, *flags]
    return mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)))


def _tool_source(number: int) -> str:
    """Each name has a made-up word of its own, which is the worst case for the index of names."""
    word = "".join(chr(ord("a") + number * factor // 26**place % 26) for place, factor in enumerate((1, 1, 1, 677)))
    return f'@tool\ndef get_{word}(key: str) -> int:\n    """Look a key up."""\n    return {number}\n'


async def _tokens(client: mcp.Client) -> int:
    tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in (await client.list_tools()).tools]
    return int(load_litellm().token_counter("gpt-4o", text=f"{client.instructions}{json.dumps(tools)}"))


async def _call_seconds(client: mcp.Client) -> float:
    times = []
    for _ in range(_CALLS):
        started = time.perf_counter()
        result = await client.call_tool("execute_bash", {"command": "true"})
        times.append(time.perf_counter() - started)
        assert not result.is_error, result
    return statistics.median(times)
