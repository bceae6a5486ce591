"""`codeact mcp`, through the official client."""

import asyncio
import base64
import io
import json

import PIL.Image
import pytest
from mcp import MCPError

from codeact.llm.litellm_setup import load_litellm
from tests.support.commands import COMMAND, ROOT, codeact, wait_until
from tests.support.needs import need_backend
from tests.support.servers import mcp_client

TOOLS = '''
import os
from codeact import tool

print("loading")

@tool
def price(item: str) -> float:
    """Return an item's price."""
    print("printed by a tool")
    os.system("echo printed by its child; cat")
    return 2.5
'''
PLAIN_SERVER = {"command": COMMAND[0], "args": [str(ROOT / "tests/support/mcp_plain_server.py"), "main"]}


async def cell(client, code, **options):
    return await client.call_tool("execute_ipython_cell", {"code": code}, **options)


def text_of(result):
    return result.content[0].text


def servers_file(folder, **servers):
    (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    return folder / "servers.json"


def test_client_works_in_the_sandbox_with_the_users_tools_and_no_model(workspace, tmp_path):
    need_backend("docker")
    (tmp_path / "tools.py").write_text(TOOLS)
    flags = ["--sandbox", "docker", "--tools", tmp_path / "tools.py"]
    flags += ["--mcp-config", servers_file(tmp_path, plain=PLAIN_SERVER | {"env": {"INSTRUCTIONS": "Use metres."}})]
    PIL.Image.new("RGB", (30, 20), "red").save(workspace / "red.png")

    async def scenario():
        async with mcp_client(*flags) as client:
            assert str(workspace) in client.instructions
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            served = {"execute_bash", "execute_ipython_cell", "str_replace_editor", "browser", "web_read", "undo"}
            assert set(tools) == served
            assert "price" in tools["execute_ipython_cell"].description

            first = await cell(client, "total = price('tea') * by_reference(x=4)['x']")
            assert "Use metres." in text_of(first)
            assert text_of(await cell(client, "total")) == "10.0"
            await client.call_tool("execute_bash", {"command": "export KEPT=yes"})
            where = await client.call_tool("execute_bash", {"command": "echo $KEPT $PWD"})
            assert "yes /workspace" in text_of(where)

            _, image = (await client.call_tool("str_replace_editor", {"command": "view", "path": "red.png"})).content
            assert PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).size == (30, 20)

            await cell(client, "import os; os.remove('red.png'); total = 0")
            assert "Restore red.png" in text_of(await client.call_tool("undo", {"dry_run": True}))
            assert not (workspace / "red.png").exists()
            assert "Restored: red.png" in text_of(await client.call_tool("undo", {}))
            assert (workspace / "red.png").exists()
            await client.call_tool("undo", {"redo": True})
            assert not (workspace / "red.png").exists()
            await client.call_tool("undo", {"to": None})
            assert text_of(await cell(client, "total")).startswith("10.0")

            assert "none is set" in text_of(await cell(client, "ask_model('Hello')"))
            for name, arguments in [("undo", {"to": "first"}), ("undo", {"to": 99}), ("execute_bash", {})]:
                assert (await client.call_tool(name, arguments)).is_error
            with pytest.raises(MCPError, match="There is no tool 'finish'"):
                await client.call_tool("finish", {})

    asyncio.run(scenario())


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_cancelling_interrupts_and_keeps_the_state(unisolated, workspace, mode):
    async def scenario():
        has_progress = asyncio.Event()

        async def note(progress, total, message):
            if message == "waiting":
                has_progress.set()

        async with mcp_client(mode=mode) as client:
            code = "import time; kept = 7; print('waiting', flush=True); time.sleep(600)"
            running = asyncio.create_task(cell(client, code, progress_callback=note))
            queued = asyncio.create_task(client.call_tool("execute_bash", {"command": "touch queued"}))
            await has_progress.wait()
            queued.cancel()
            await asyncio.wait([queued])
            running.cancel()
            assert text_of(await cell(client, "kept")).startswith("7")

    asyncio.run(scenario())
    assert not (workspace / "queued").exists()


def test_schemas_stay_small_with_a_thousand_tools_and_each_can_be_found(unisolated, tmp_path):
    words = [f"{first}{second}{third}" for first in "bcdfghjklm" for second in "aeiouaeiou" for third in "nprstvwxyz"]
    source = "from codeact import tool\n" + "".join(
        f'@tool\ndef get_{word}_{number}(key: str) -> int:\n    """Look up ledger{number}."""\n    return {number}\n'
        for number, word in enumerate(words)
    )
    (tmp_path / "many.py").write_text(source)

    async def scenario():
        async with mcp_client("--tools", tmp_path / "many.py") as client:
            tools = (await client.list_tools()).tools
            assert "get_mus_993(key: str)" in text_of(await cell(client, "find_tools('ledger993')"))
            return client.instructions, [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]

    instructions, tools = asyncio.run(scenario())
    assert load_litellm().token_counter(text=instructions + json.dumps(tools)) < 2500
    assert max(len(tool["description"]) for tool in tools) <= 2048


def test_tool_that_asks_a_model_gets_the_users_and_changed_tools_are_announced(model, tmp_path):
    model.always("Paris")
    notifications = []

    async def note(message):
        notifications.append(getattr(message, "method", None))

    async def scenario():
        config = servers_file(tmp_path, plain=PLAIN_SERVER)
        async with mcp_client("--mcp-config", config, mode="legacy", message_handler=note) as client:
            await client.list_tools()
            assert "Paris" in text_of(await cell(client, "ask_model('The capital of France?')"))
            await cell(client, "unlock()")
            while "def unlocked(x: int)" not in text_of(await cell(client, "pass")):
                await asyncio.sleep(0.05)
            await asyncio.to_thread(wait_until, lambda: "notifications/tools/list_changed" in notifications)

    asyncio.run(scenario())
    assert len(model.requests) == 1


def test_server_that_is_in_its_own_list_does_not_start_itself_for_ever(unisolated, tmp_path):
    itself = {"command": COMMAND[0], "args": [*COMMAND[1:], "mcp", "--mcp-config", str(tmp_path / "servers.json")]}

    async def scenario():
        async with mcp_client("--mcp-config", servers_file(tmp_path, codeact=itself)) as client:
            return text_of(await client.call_tool("execute_bash", {"command": "echo alive"}))

    text = asyncio.run(scenario())
    assert text.startswith("alive")
    assert "among its own MCP servers" in text


def test_without_a_sandbox_calls_are_denied_until_the_user_says_otherwise(unisolated, workspace, monkeypatch):
    monkeypatch.delenv("SECURITY_CONFIRMATION_MODE")

    async def scenario():
        async with mcp_client() as client:
            return await client.call_tool("execute_bash", {"command": "touch made"})

    result = asyncio.run(scenario())
    assert result.is_error
    assert "security.confirmation_mode=false" in text_of(result)
    assert not (workspace / "made").exists()


def test_root_folder_is_no_workspace_unless_it_is_named(unisolated):
    done = codeact("mcp", cwd="/")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Add --workspace" in done.stderr
