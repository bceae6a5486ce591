"""Keeps the files that come with a task, outside the workspace."""

from __future__ import annotations

import asyncio
import itertools
from pathlib import Path

from codeact_worker.protocol.result import Result
from codeact_worker.session import Session


def attachments_folder(scratch: Path) -> Path:
    return scratch / "attachments"


async def save_attachment(session: Session, name: str, data: bytearray) -> Result:
    """Save the file, and return its path as the output. A second one of the same name gets a folder of its own."""
    root = attachments_folder(session.scratch)
    folders = itertools.chain([root], (root / str(number) for number in itertools.count(2)))
    path = next(folder / name for folder in folders if not (folder / name).exists())
    path.parent.mkdir(parents=True, exist_ok=True)
    await asyncio.to_thread(path.write_bytes, data)
    return Result(output=str(path))
