"""Clients for `codeact mcp` and `codeact acp`: the protocols' official ones, and one that writes any line."""

import asyncio
import contextlib
import itertools
import json
import os
import subprocess

import acp
import mcp
from acp import schema
from anyio.from_thread import start_blocking_portal

from tests.support.commands import COMMAND


def mcp_client(*flags, cwd=None, env=None, **options):
    arguments = [*COMMAND[1:], "mcp", *map(str, flags)]
    server = mcp.StdioServerParameters(command=COMMAND[0], args=arguments, env={**os.environ, **(env or {})}, cwd=cwd)
    return mcp.Client(server, **options)


class Editor:
    """The official ACP client, which keeps all that it is sent, behind methods that block."""

    def __init__(self, portal):
        self.portal = portal
        self.connection = None
        self.updates = []
        self.permissions = []
        self.choices = []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.permissions.append((tool_call, options))
        kind = self.choices.pop(0)
        if kind is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        [option] = [each for each in options if each.kind == kind]
        outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    def begin(self, method, **parameters):
        async def request():
            try:
                return await getattr(self.connection, method)(**parameters)
            finally:
                await asyncio.sleep(0)  # The library hands each update to us in a task of its own.

        return self.portal.start_task_soon(request)

    def ask(self, method, **parameters):
        return self.begin(method, **parameters).result()

    def new_session(self, folder, mcp_servers=(), **more):
        return self.ask("new_session", cwd=str(folder), mcp_servers=list(mcp_servers), **more).session_id

    def begin_prompt(self, session, *parts):
        self.updates.clear()
        blocks = [schema.TextContentBlock(text=part) if isinstance(part, str) else part for part in parts]
        return self.begin("prompt", session_id=session, prompt=blocks)

    def prompt(self, session, *parts):
        return self.begin_prompt(session, *parts).result().stop_reason

    def of_kind(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of_kind(kind) if update.content.type == "text")

    def calls(self):
        """Return each call as the editor shows it by now."""
        calls = {update.tool_call_id: update for update in self.of_kind("tool_call")}
        for update in self.of_kind("tool_call_update"):
            changes = {name: value for name, value in update if value is not None}
            calls[update.tool_call_id] = calls[update.tool_call_id].model_copy(update=changes)
        return list(calls.values())


@contextlib.contextmanager
def running_editor(*flags, env=None):
    with start_blocking_portal() as portal:
        editor = Editor(portal)
        options = {"env": {**os.environ, **(env or {})}, "transport_kwargs": {"stderr": None}}
        process = acp.spawn_agent_process(editor, *COMMAND, "acp", *map(str, flags), **options)
        with portal.wrap_async_context_manager(process) as (editor.connection, _):
            editor.initialized = editor.ask("initialize", protocol_version=acp.PROTOCOL_VERSION)
            yield editor


class RawClient:
    """It fails on any line of the server's that is not JSON-RPC."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.received = []
        self._ids = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def begin(self, method, **params):
        number = next(self._ids)
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())
        return number

    def read(self):
        message = json.loads(self.process.stdout.readline(), parse_constant=_refuse)
        assert message["jsonrpc"] == "2.0"
        self.received.append(message)
        return message

    def response_to(self, number):
        return next(each for each in iter(self.read, None) if each.get("id") == number and "method" not in each)

    def ask(self, method, **params):
        return self.response_to(self.begin(method, **params))


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
