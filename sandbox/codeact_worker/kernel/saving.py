"""Saves the kernel's variables, inside the kernel. Each one is either saved whole or named with the reason."""

from __future__ import annotations

import base64
import hashlib
import json
import mmap
import os
import sys
import time
import warnings
from pathlib import Path
from typing import IO, Any

from codeact_worker.kernel.imported import imported_among
from codeact_worker.kernel.pickling import PYTHON, Pickler, TooLarge, TrialPickler
from codeact_worker.kernel.saved import KernelState, OutOfTime, reason_for, time_limit

_MAX_INLINE_BYTES = 16 * 1024
_MIN_SECRET_CHARS = 8  # A shorter one occurs by chance.
_FAILURES = (Exception, OutOfTime, SystemExit)


class _Sink:
    """Counts the bytes of a pickle. If there is a file, it also hashes them and writes them there."""

    def __init__(self, room: int, file: IO[bytes] | None = None) -> None:
        self.size = 0
        self.hash = hashlib.sha256()
        self._room = room
        self._file = file

    def write(self, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)  # An array's buffer may be in Fortran order.
        self.size += view.nbytes
        if self.size > self._room:
            raise TooLarge
        if self._file is not None:
            self.hash.update(view)
            self._file.write(view)


def save(state: KernelState, folder: Path, workspace: str, max_bytes: int, seconds: float, secrets: list[str]) -> Any:
    """Write the parts into the folder, and return their digests with the names that were kept and lost."""
    values = state.variables()
    from_libraries, copies = imported_among(values)
    saver = _Saver({**values, **from_libraries}, folder, max_bytes, seconds, secrets)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for names in saver.grouped():
            saver.write_group(names)
    for unloaded in state.unloaded:
        if unloaded.python == PYTHON and (names := [name for name in unloaded.names if name not in saver.values]):
            saver.write_pickled(names, unloaded.data)
    added = [entry for entry in sys.path if isinstance(entry, str) and entry not in state.first_path]
    path = [os.path.relpath(each, workspace) if Path(each).is_relative_to(workspace) else each for each in added]
    index = json.dumps({"python": PYTHON, "path": path, "copies": copies, "groups": saver.groups}).encode()
    parts = [_write_part(folder, index), *(group["part"] for group in saver.groups if "part" in group)]
    return {"parts": parts, "kept": [name for group in saver.groups for name in group["names"]], "lost": saver.lost}


class _Saver:
    """Tries each variable by itself, and then writes together those that share an object."""

    def __init__(self, values: dict[str, Any], folder: Path, room: int, seconds: float, secrets: list[str]) -> None:
        self.values = values
        self.groups: list[dict[str, Any]] = []
        self.lost: dict[str, str] = {}
        self._folder = folder
        self._room = room
        self._deadline = time.monotonic() + seconds
        self._sizes: dict[str, int] = {}
        texts = (os.environ.get(name, "").strip() for name in secrets)
        self._secrets = [os.fsencode(text) for text in texts if len(text) >= _MIN_SECRET_CHARS]

    def grouped(self) -> list[list[str]]:
        """Return the groups of the variables that can be pickled, with the smallest first."""
        group_of: dict[str, list[str]] = {}
        holder_of: dict[int, str] = {}
        alive = []  # Otherwise another object could take the id of a temporary one.
        for name in self.values:
            shared = self._try(name)
            if shared is None:
                continue
            alive.append(shared)
            group = [name]
            group_of[name] = group
            for other in {holder_of.setdefault(key, name) for key in shared}:
                if group_of[other] is not group:
                    merged = group_of[other]
                    merged += group
                    group_of.update(dict.fromkeys(group, merged))
                    group = merged
        groups = {id(group): sorted(group, key=self._sizes.__getitem__) for group in group_of.values()}
        return sorted(groups.values(), key=lambda names: self._sizes[names[-1]])

    def write_group(self, names: list[str]) -> None:
        """Write the group. While it does not fit, leave out its largest variable, which is the last."""
        while names:
            try:
                self._write(names)
                return
            except TooLarge as error:
                self.lost[names.pop()] = reason_for(error)
            except _FAILURES as error:
                self.lost.update(dict.fromkeys(names, reason_for(error)))
                return

    def write_pickled(self, names: list[str], data: bytes) -> None:
        if len(data) > self._room:
            self.lost.update(dict.fromkeys(names, reason_for(TooLarge())))
            return
        self._room -= len(data)
        self.groups.append({"names": names, "part": _write_part(self._folder, data)})

    def _try(self, name: str) -> dict[int, Any] | None:
        """Pickle one variable for a trial, in a third of the time that is left, and return what it may share."""
        sink = _Sink(self._room)
        pickler = TrialPickler(sink, self._room)
        try:
            with time_limit((self._deadline - time.monotonic()) / 3):
                pickler.dump(self.values[name])
        except _FAILURES as error:
            self.lost[name] = reason_for(error)
            return None
        self._sizes[name] = sink.size
        return pickler.shared

    def _write(self, names: list[str]) -> None:
        if self._sizes[names[-1]] > self._room:
            raise TooLarge
        draft = self._folder / "draft"
        with draft.open("w+b") as file:
            sink = _Sink(self._room, file)
            with time_limit(self._deadline - time.monotonic()):
                Pickler(sink).dump({name: self.values[name] for name in names})
            file.flush()
            with mmap.mmap(file.fileno(), 0) as data:
                if any(data.find(secret) >= 0 for secret in self._secrets):
                    raise ValueError("it holds a listed secret, or shares an object with one that does")
        self._room -= sink.size
        if sink.size <= _MAX_INLINE_BYTES:
            self.groups.append({"names": names, "inline": base64.b64encode(draft.read_bytes()).decode()})
        else:
            draft.replace(self._folder / sink.hash.hexdigest())
            self.groups.append({"names": names, "part": sink.hash.hexdigest()})


def _write_part(folder: Path, data: bytes) -> str:
    digest = hashlib.sha256(data).hexdigest()
    (folder / digest).write_bytes(data)
    return digest
