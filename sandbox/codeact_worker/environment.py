"""The variables and the Python that commands and cells find."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from pathlib import Path

_VERSION = f"python{sys.version_info[0]}.{sys.version_info[1]}"
_DEFAULTS = {
    "LANG": "C.UTF-8",
    "TERM": "xterm",
    "PYTHONUNBUFFERED": "1",
    "PYTHON_BASIC_REPL": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",  # The system in question is a container that we throw away.
}
# Nobody is there to leave a pager or an editor.
_PAGERS = dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat")
_EDITORS = dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true")


def set_variables(chosen: dict[str, str]) -> None:
    os.environ.update({**_DEFAULTS, **os.environ, **_PAGERS, **_EDITORS, **chosen})


def furnish_home() -> None:
    """Make the sandbox's own home folder fit for `git commit` and `pip install --user`."""
    home = Path.home()
    os.environ["PATH"] += f"{os.pathsep}{home}/.local/bin"
    with contextlib.suppress(OSError):
        home.mkdir(exist_ok=True)
        with (home / ".gitconfig").open("x") as file:
            file.write("[user]\n\tname = codeact\n\temail = codeact@localhost\n")


def layer_python(folder: Path, libraries: list[str]) -> str:
    """Put first on PATH a Python that sees the host's packages but installs into `folder`.

    It is a virtual environment made by hand, because `venv` takes seconds to add pip.
    """
    programs, packages = folder / "bin", folder / "lib" / _VERSION / "site-packages"
    programs.mkdir(parents=True)
    packages.mkdir(parents=True)
    (folder / "pyvenv.cfg").write_text(f"home = {Path(sys.executable).parent}\ninclude-system-site-packages = false\n")
    (packages / "host.pth").write_text("\n".join(libraries))
    for name in ("python", "python3", _VERSION):
        (programs / name).symlink_to(sys.executable)
    python = str(programs / "python")
    for name in ("pip", "pip3"):
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(python)} -m pip "$@"\n')
        (programs / name).chmod(0o755)
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return python


def put_on_python_path(folder: Path, python: str, has_own_home: bool) -> None:
    """The variable reaches every Python. The file is for the usual one, when a command sets the variable anew."""
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    is_layered = python != sys.executable
    if is_layered or has_own_home:
        prefix = Path(python).parents[1] if is_layered else Path.home() / ".local"
        with contextlib.suppress(OSError):
            (prefix / "lib" / _VERSION / "site-packages").mkdir(parents=True, exist_ok=True)
            (prefix / "lib" / _VERSION / "site-packages" / "codeact.pth").write_text(str(folder))


def is_offline() -> bool:
    """Also where a network was asked for, but the engine has none to give."""
    try:
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        with contextlib.suppress(FileNotFoundError):
            routes += Path("/proc/net/ipv6_route").read_text().splitlines()
    except OSError:
        return False
    return all("lo" in route.split() for route in routes)
