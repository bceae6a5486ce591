"""Serves the host on stdin and stdout, and exits when the host closes them or dies."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from codeact_worker.checkout.git_settings import write_git_settings
from codeact_worker.checkout.service import CheckoutService
from codeact_worker.environment import account, fonts, machine, variables
from codeact_worker.environment.limits import Limits
from codeact_worker.environment.network import Network
from codeact_worker.installed.service import InstalledService
from codeact_worker.processes.jobs import running_jobs
from codeact_worker.protocol.channel import Channel, Handler, connect_stdio
from codeact_worker.protocol.mirror import Mirror, is_under
from codeact_worker.protocol.startup import MAIN_SESSION, UNREACHED_HOSTS, Checkout, Host
from codeact_worker.protocol.system_files import last_install
from codeact_worker.session import WorkerConfig
from codeact_worker.session_tools import SessionTools
from codeact_worker.transfers import Transfers


class Worker:
    """The sandbox's end of the channel. It sets the sandbox up, and passes each action to its session."""

    def __init__(self, package_folders: list[str]) -> None:
        self._package_folders = package_folders
        self._sessions: dict[str, SessionTools] = {}
        self._handlers: dict[str, Handler] = {"start": self._start, "act": self._act, "leave": self._leave}
        self.host = Channel(self._handlers)
        self.cleanup = contextlib.ExitStack()

    async def _start(
        self,
        workspace: str,
        user: dict[str, int] | None,
        scratch_folder: str | None,
        layer_python: bool,
        is_copy: bool,
        limits: dict[str, str],
        own_limits: dict[str, int],
        host_ports: list[int] | None,
        env: dict[str, str],
        max_chars: int,
        lints: bool,
        tools_module: str,
        warm_kernel: bool,
        checkout: Checkout,
        uncopied: list[str],
        kept_home: str | None,
        host: Host | None,
    ) -> dict[str, Any]:
        """Set the sandbox up, and return what the host needs to know about it.

        `user` and `host` are None without isolation, where the account and its home are the user's own. `host_ports`
        is None where the sandbox has an ordinary network, and so needs no proxy.
        """
        scratch = Path(scratch_folder or tempfile.mkdtemp(prefix=".codeact-", dir="/tmp"))
        scratch.mkdir(parents=True, exist_ok=True)
        self.cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        self.cleanup.callback(self._close_sessions)
        os.makedirs(workspace, exist_ok=True)
        if is_copy and user is not None:
            os.chown(workspace, user["uid"], user["gid"])
            user["workspace_uid"] = user["uid"]
            self._mirror = Mirror(Path(workspace), is_under([os.fsencode(each) for each in uncopied]))
            self._handlers.update(changes=self._changes, apply=self._apply)

        checkout_service = CheckoutService(checkout, workspace, self.host)
        unlinked = await checkout_service.link(checkout["links"])
        home = Path(kept_home) if kept_home else None
        if user is not None and host is not None:
            machine.set_time_zone(host["time_zone"], host["time_zone_rules"], scratch)
            machine.trust(host["certificates"], scratch)
            uid, gid = account.identity(**user, workspace=workspace)
            account.become(uid, gid, scratch, home, checkout_service.cover_paths)
            variables.prepare_home(is_system_read_only=layer_python)
            write_git_settings(host["git_settings"], host["git_ignored"])

        self._limits = Limits(limits, own_limits)
        network = Network(self.host, scratch / UNREACHED_HOSTS)
        self._handlers.update(reach=network.reach_own_port, ports=network.programs_ports, jobs=self._jobs)
        if host_ports is None:
            variables.set_variables(env)
        else:
            variables.set_variables({**network.start_proxy(host_ports), **env})
            variables.hide_node_proxy_warning()
        if user is not None:
            fonts.add_fallback_font(scratch)
        python = sys.executable
        if layer_python:
            python = variables.layer_python(home / ".codeact" if home else scratch, self._package_folders)
        self._handlers.update(await checkout_service.serve(scratch, python), last_install=self._last_install)
        transfers = Transfers(scratch / "transfers")
        self._config = WorkerConfig(
            workspace, scratch, python, self._package_folders, max_chars, lints, tools_module, transfers
        )
        self._config.install_tools_module()
        self._handlers["replace_tools"] = self._replace_tools
        variables.put_on_python_path(scratch / "modules", python, has_own_home=user is not None)
        installed = InstalledService(self._config, checkout, uncopied, user is not None, home is not None)
        self._handlers.update(installed.handlers, **transfers.handlers)
        if warm_kernel:
            self._session(MAIN_SESSION).kernel.warm_up()
        return {"is_offline": variables.is_offline(), "unlinked": unlinked, "time": time.time()}

    async def _last_install(self) -> tuple[float, float]:
        """Return the time of the last install and the present time, since the host's clock may differ from ours."""
        return await asyncio.to_thread(last_install), time.time()

    async def _jobs(self) -> list[str]:
        return await asyncio.to_thread(running_jobs)

    async def _replace_tools(self, source: str) -> None:
        self._config.replace_tools_module(source)

    async def _act(self, session_id: str, method: str, params: dict[str, Any], **data: bytearray) -> Any:
        if not self._session(session_id).bridge.done():
            await asyncio.shield(self._session(session_id).bridge)
        return self._limits.explain(await self._session(session_id).handlers[method](**params, **data))

    async def _changes(self) -> dict[str, Any]:
        batch = await asyncio.to_thread(self._mirror.next_batch)
        problems: list[str] = []
        if not batch:  # Problems are reported with the last batch of a round.
            problems = self._mirror.problems
            self._mirror.problems = []
        return {"batch": batch, "problems": problems}

    async def _apply(self, batch: list[Any]) -> dict[str, Any]:
        await asyncio.to_thread(self._mirror.apply, batch)
        return {}

    async def _leave(self, session_id: str) -> None:
        if session_id in self._sessions:
            self._sessions.pop(session_id).close()

    def _close_sessions(self) -> None:
        for tools in self._sessions.values():
            tools.close()

    def _session(self, name: str) -> SessionTools:
        if name not in self._sessions:
            self._sessions[name] = SessionTools(name, self._config, self.host)
        return self._sessions[name]


async def _serve_host(package_folders: list[str]) -> None:
    worker = Worker(package_folders)
    with worker.cleanup:
        await connect_stdio(worker.host)
        await worker.host.closed.wait()
    os._exit(0)  # An orderly exit would wait for threads, and one may be stuck.


def main(package_folders: list[str]) -> None:
    # A handler, unlike "ignore", is not passed on: commands get the default, whatever we inherited,
    # and we survive the `pkill python` that was meant for a server.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Podman's init leaves some blocked.
    asyncio.run(_serve_host(package_folders))
