"""Makes a cell behave as the same code would in a script, where IPython's own habits would surprise its author."""

from __future__ import annotations

import contextlib
import io
import itertools
import sys
from typing import Any

_PASTED_STARTS = (" ", "\t", ">>>", "In [")


class _LastingFile(io.FileIO):
    """A file that stays open. Code that wraps `sys.stdout.buffer` would close it when the wrapper is collected."""

    def close(self) -> None:
        pass


class _LastingStream(io.TextIOWrapper):
    """A stream that still works after code has taken its buffer away."""

    def detach(self) -> Any:
        return self.buffer


def install(shell: Any) -> None:
    del sys.argv[1:]  # argparse would refuse the kernel's own arguments.
    _keep_strings_as_written(shell.input_transformer_manager)
    _keep_streams_open(shell)


def _keep_strings_as_written(manager: Any) -> None:
    """Have IPython strip prompts and indentation only from a cell that begins like pasted text.

    It does not tell code from strings, so it would spoil a doctest, a conflict marker or a patch that a cell writes.
    """
    cleanups = list(manager.cleanup_transforms)

    def clean_up(lines: list[str]) -> list[str]:
        lines = list(itertools.dropwhile(str.isspace, lines)) or lines
        if lines and lines[0].startswith(_PASTED_STARTS):
            for cleanup in cleanups:
                lines = cleanup(lines)
        return lines

    manager.cleanup_transforms[:] = [clean_up]


def _keep_streams_open(shell: Any) -> None:
    """Give every cell working streams, whatever an earlier one has done to `sys.stdout` and `sys.stderr`."""
    streams = {}
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        file = _LastingFile(descriptor, "w", closefd=False)
        streams[name] = _LastingStream(file, "utf-8", "replace", write_through=True)

    def restore() -> None:
        for name, stream in streams.items():
            with contextlib.suppress(AttributeError, OSError, ValueError):
                getattr(sys, name).flush()
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)

    restore()
    shell.events.register("post_execute", restore)
