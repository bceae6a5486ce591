"""Puts saved variables in the place of the kernel's own, inside the kernel."""

from __future__ import annotations

import base64
import functools
import hashlib
import importlib
import io
import json
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from codeact_worker.kernel.pickling import Unpickler, forget_classes
from codeact_worker.kernel.saved import KernelState, OutOfTime, Unloaded, reason_for, time_limit


def restore(
    state: KernelState, folder: Path, workspace: str, index: str | None, spared: list[str], seconds: float
) -> Any:
    """Load the variables of this index, or none. Those in `spared` could not be saved, so they stay as they are."""
    saved: Any = json.loads(_read_part(folder, index)) if index else {"path": [], "copies": [], "groups": []}
    _clear(state, spared)
    entries = (os.path.normpath(os.path.join(workspace, each)) for each in saved["path"])
    sys.path[:0] = [each for each in entries if each not in sys.path]
    deadline = time.monotonic() + seconds
    failed: dict[str, str] = {}
    for group in saved["groups"]:
        try:
            data = base64.b64decode(group["inline"]) if "inline" in group else _read_part(folder, group["part"])
        except ValueError as error:
            failed.update(dict.fromkeys(group["names"], reason_for(error)))
        else:
            failed.update(_load(state, Unloaded(group["names"], data, saved["python"]), deadline))
    if state.unloaded:
        state.shell.push({"restore_variables": functools.partial(_try_again, state, seconds)}, interactive=False)
    left = [name for name in spared if name in state.shell.user_ns]
    copies = [name for name in saved["copies"] if name not in failed and name not in spared]
    return {"failed": failed, "left": left, "copies": copies, "can_retry": bool(state.unloaded)}


def _try_again(state: KernelState, seconds: float) -> None:
    """Load what could not be loaded before. A name that has been given another value since keeps that."""
    deadline = time.monotonic() + seconds
    importlib.invalidate_caches()
    groups = state.unloaded
    state.unloaded = []
    for group in groups:
        names = [name for name in group.names if name not in state.shell.user_ns]
        failed = _load(state, group._replace(names=names), deadline) if names else {}
        for name in names:
            print(f"{name}: {failed.get(name, 'restored')}")


def _clear(state: KernelState, spared: list[str]) -> None:
    namespace = state.shell.user_ns
    hidden = state.shell.user_ns_hidden
    for name in state.variables().keys() - set(spared):
        del namespace[name]
        if name in hidden:
            namespace[name] = hidden[name]
    state.unloaded = []
    forget_classes()


def _load(state: KernelState, group: Unloaded, deadline: float) -> dict[str, str]:
    """Set the group's variables, or else return the reason under each name."""
    try:
        with time_limit(deadline - time.monotonic()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            values = Unpickler(io.BytesIO(group.data), group.python).load()
    except (Exception, OutOfTime, SystemExit) as error:
        state.unloaded.append(group)
        return dict.fromkeys(group.names, reason_for(error))
    state.shell.user_ns.update({name: values[name] for name in group.names})
    return {}


def _read_part(folder: Path, digest: str) -> bytes:
    if not (folder / digest).exists():
        raise ValueError("its saved copy has been removed")
    data = (folder / digest).read_bytes()
    if hashlib.sha256(data).hexdigest() != digest:
        raise ValueError("its saved copy is damaged")
    return data
