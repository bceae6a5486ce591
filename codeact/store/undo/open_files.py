"""Finds the programs that still write to a file which an undo replaces. Their later writes would vanish with it."""

import contextlib
import glob
import os
import stat
from pathlib import Path

from codeact.store.undo.plan import Plan
from codeact.store.undo.report import listed


def open_file_warnings(plan: Plan) -> list[str]:
    """Return a warning for each such program that we may see. Only Linux tells what is open."""
    replaced = {}
    for step in plan.steps.values():
        if step.current is not None and not step.current.is_folder:
            with contextlib.suppress(OSError):
                status = os.lstat(step.path)
                replaced[status.st_dev, status.st_ino] = plan.now.extent.shown(step.path)
    by_program: dict[str, list[str]] = {}
    for link in glob.iglob("/proc/[0-9]*/fd/*") if replaced else ():
        with contextlib.suppress(OSError):
            if os.lstat(link).st_mode & stat.S_IWUSR:  # The link's mode says how the file was opened.
                status = os.stat(link)
                if name := replaced.get((status.st_dev, status.st_ino)):
                    by_program.setdefault(_program(Path(link).parents[1]), []).append(name)
    return [
        f"The program {program} has {listed(sorted(names))} open. After an undo it keeps its own version, "
        "and what it writes there is lost. Restart it, or have it open its files again."
        for program, names in by_program.items()
    ]


def _program(folder: Path) -> str:
    name = (folder / "comm").read_text(errors="replace").strip()
    return f"{name} (process {folder.name})"
