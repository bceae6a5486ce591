"""Knows where things are installed in this sandbox, and packs or unpacks them when the host asks."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import os
import shutil
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from codeact_worker.attachments import attachments_folder
from codeact_worker.processes.table import kill_session
from codeact_worker.protocol.channel import Handler
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.startup import FINGERPRINT, INSTALLED_ARCHIVE, MAIN_SESSION, Checkout
from codeact_worker.protocol.system_files import KEPT_PATTERN
from codeact_worker.session import WorkerConfig

if TYPE_CHECKING:  # The worker starts sooner without tarfile.
    from codeact_worker.installed.archive import Area

_PROGRAM = str(Path(__file__).with_name("archive.py"))
# Caches of downloads are left out, and so is what each worker writes for itself.
_IN_HOME = r"(?!/(\.codeact|\.gitconfig|\.config/git|\.npm/_cacache|\.cache/(pip|uv|go-build))(/|$)|.*/codeact\.pth$)"
_IN_LAYER = r"(?!/(pyvenv\.cfg|bin/(python|pip)[\d.]*|lib/[^/]+/site-packages/(host|codeact)\.pth)$)"
_ENGINES_FILES = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"]
_CLOCK_GRAIN_SECONDS = 0.02


class InstalledService:
    """Serves the system's folders, the home folder, the Python that pip installs into, environments and attachments."""

    def __init__(
        self, config: WorkerConfig, checkout: Checkout, uncopied: list[str], has_own_home: bool, is_home_kept: bool
    ) -> None:
        self._config = config
        self._checkout = checkout
        self._environments = [cover["path"] for cover in checkout["covers"]]
        self._environments += [os.path.join(config.workspace, name) for name in uncopied]
        self._has_own_home = has_own_home
        self._is_home_kept = is_home_kept
        self._has_own_system = config.python == sys.executable
        self._started = time.time()
        self.handlers: dict[str, Handler] = {"pack_installed": self._pack, "unpack_installed": self._unpack}

    async def _pack(self, transfer: str, since: float | None, with_system: bool) -> float:
        """Pack what changed after `since`, or else all that a new sandbox would lack. Return when that began."""
        now = time.time()
        areas = self._areas(since)
        if not with_system:
            areas.pop("system", None)
        await self._run("pack", transfer, areas, math.inf)
        return now

    async def _unpack(self, transfer: str, older_than: float | None) -> float:
        """Unpack the archive, and return a time that lies after all that it wrote and before any later change."""
        await self._run("unpack", transfer, self._areas(None), older_than or math.inf)
        now = time.time()
        await asyncio.sleep(_CLOCK_GRAIN_SECONDS)  # A file's time lags behind the clock.
        return now

    def _areas(self, since: float | None) -> dict[str, Area]:
        areas: dict[str, Area] = {}
        if self._has_own_system:
            areas["system"] = {"root": "/", "since": since or self._started, "wanted": KEPT_PATTERN}
        else:
            areas["layer"] = {
                "root": str(Path(self._config.python).parents[1]),
                "since": since or 0,
                "wanted": _IN_LAYER,
            }
        if self._has_own_home:
            first = 0 if self._is_home_kept else self._started
            areas["home"] = {"root": str(Path.home()), "since": since or first, "wanted": _IN_HOME}
        attachments = attachments_folder(self._config.scratch / MAIN_SESSION)
        attachments.mkdir(parents=True, exist_ok=True)  # Otherwise root would make it.
        areas["attachments"] = {"root": str(attachments), "since": since or 0, "wanted": ""}
        for path in self._environments:
            label = os.fsencode(os.path.relpath(path, self._config.workspace)).hex()
            areas[label] = {"root": path, "since": since or _filled_at(path), "wanted": ""}
        return areas

    async def _run(self, action: str, transfer: str, areas: dict[str, Area], older_than: float) -> None:
        archive = self._config.transfers.folder(transfer) / INSTALLED_ARCHIVE
        needs_sudo = self._has_own_system and os.getuid() != 0 and shutil.which("sudo")
        skipped = [*self._checkout["mounted"], *self._checkout["links"], *_ENGINES_FILES]
        process = await asyncio.create_subprocess_exec(
            *(["sudo", "-n"] if needs_sudo else []),
            *(sys.executable, "-I", "-S", "-B", _PROGRAM, action, str(archive)),
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd="/",
            start_new_session=True,
        )
        try:
            request = {"areas": areas, "skipped": skipped, "older_than": older_than}
            _, errors = await process.communicate(json.dumps(request).encode())
        finally:
            if process.returncode is None:
                kill_session(process.pid)
        if process.returncode:
            raise Refusal(errors.decode(errors="replace").strip().rpartition("\n")[2])


def _filled_at(cover: str) -> float:
    """Return when a cover was filled from the user's environment, as a new sandbox's will be, or else 0."""
    with contextlib.suppress(OSError):
        return os.lstat(os.path.join(cover, FINGERPRINT)).st_ctime
    return 0
