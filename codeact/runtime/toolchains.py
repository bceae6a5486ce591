"""The user's uv and Node, for a bubblewrap sandbox. People install both in their home folder, which it does not see."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

_PROGRAMS = ("uv", "uvx", "node", "npm", "npx", "corepack")


class Toolchains(NamedTuple):
    """These are the user's programs by name, and all that must be mounted for them to run."""

    programs: dict[str, Path]
    paths: list[Path]


def users_toolchains(workspace: Path) -> Toolchains:
    """Find uv and Node on PATH. A program in the workspace could be a link to any file, and is left out."""
    folders = [
        each
        for each in os.get_exec_path()
        if os.path.isabs(each) and not Path(os.path.realpath(each)).is_relative_to(workspace)
    ]
    toolchains = Toolchains({}, [])
    for name in _PROGRAMS:
        if not (found := shutil.which(name, path=os.pathsep.join(folders))):
            continue
        program = Path(found).resolve()
        if program.is_relative_to(workspace):
            continue
        package = next((each for each in program.parents if each.parent.name == "node_modules"), None)
        if package is not None:
            toolchains.paths.append(package)
        elif program.name == name and _is_compiled(program):  # A version manager's shim needs all of that manager.
            toolchains.paths.append(program)
            if name == "node":  # conda's build has its libraries beside it.
                toolchains.paths.extend(each.parent for each in program.parents[1].glob("lib/libnode.so*"))
        else:
            continue
        toolchains.programs[name] = program
    return toolchains


def _is_compiled(program: Path) -> bool:
    with program.open("rb") as file:
        return file.read(4) == b"\x7fELF"
