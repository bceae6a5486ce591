"""Holds the files that are on their way to or from the host, such as saved variables. They travel in pieces."""

from __future__ import annotations

import asyncio
import shutil
from pathlib import Path
from typing import Any

from codeact_worker.protocol.channel import Handler


class Transfers:
    """Each transfer has a folder, which lasts until the host ends the transfer."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self.handlers: dict[str, Handler] = {
            "read_piece": self._read,
            "write_piece": self._write,
            "end_transfer": self._end,
        }

    def folder(self, transfer: str) -> Path:
        folder = self._parent / transfer
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    async def _read(self, transfer: str, name: str, offset: int, size: int) -> dict[str, Any]:
        with (self.folder(transfer) / name).open("rb") as file:
            file.seek(offset)
            return {"data": memoryview(file.read(size))}

    async def _write(self, transfer: str, name: str, data: bytearray) -> None:
        with (self.folder(transfer) / name).open("ab") as file:
            file.write(data)

    async def _end(self, transfer: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self._parent / transfer, ignore_errors=True)
