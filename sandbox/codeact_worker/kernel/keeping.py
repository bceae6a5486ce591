"""The kernel's end of the worker's requests to save or restore its variables.

A request and its answer are files, since anything in the kernel may print.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from codeact_worker.kernel.restoring import restore
from codeact_worker.kernel.saved import KernelState, reason_for
from codeact_worker.kernel.saving import save

_ACTIONS: dict[str, Callable[..., Any]] = {"save": save, "restore": restore}
_state: KernelState


def begin(shell: Any) -> None:
    """Note what the kernel has before its first cell."""
    global _state
    _state = KernelState(shell)


def serve(action: str, path: str) -> None:
    folder = Path(path)
    try:
        answer = _ACTIONS[action](_state, folder, **json.loads((folder / "request.json").read_bytes()))
    except Exception as error:
        answer = {"error": reason_for(error)}
    (folder / "answer.json").write_text(json.dumps(answer))
