"""The variables and the Python that commands and cells find."""

from __future__ import annotations

import contextlib
import json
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
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",  # The system in question is a container that we throw away.
}
# Nobody is there to leave a pager or an editor.
_PAGERS = dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat")
_EDITORS = dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true")


def set_variables(chosen: dict[str, str]) -> None:
    os.environ.update({**_DEFAULTS, **os.environ, **_PAGERS, **_EDITORS, **chosen})


def prepare_home(is_system_read_only: bool) -> None:
    """Make the sandbox's own home folder a place to install programs in."""
    home = Path.home()
    os.environ["PATH"] += f"{os.pathsep}{home}/.local/bin"
    os.environ.setdefault("UV_LINK_MODE", "copy")  # Otherwise uv warns that it cannot link across mounts.
    if is_system_read_only:
        os.environ["NPM_CONFIG_PREFIX"] = f"{home}/.local"
    with contextlib.suppress(OSError):
        home.mkdir(exist_ok=True)
        # Seeing that home is another mount, pnpm would put its store into the workspace. Version 11 has a new file.
        store = pnpm_store()
        folder = home / ".config" / "pnpm"
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in {"rc": f"store-dir={store}\n", "config.yaml": f"storeDir: {store}\n"}.items():
            if not (folder / name).exists():
                replace_file(folder / name, text)


def pnpm_store() -> Path:
    return Path.home() / ".local" / "share" / "pnpm" / "store"


def layer_python(parent: Path, package_folders: list[str]) -> str:
    """Put first on PATH a Python that sees the host's packages but installs into a folder under `parent`.

    It is a virtual environment made by hand, because `venv` takes seconds to add pip. The folder may be
    a kept one, which was made for an interpreter that has since moved, or which another sandbox is using.
    """
    folder = parent / _VERSION
    programs = folder / "bin"
    packages = folder / "lib" / _VERSION / "site-packages"
    programs.mkdir(parents=True, exist_ok=True)
    packages.mkdir(parents=True, exist_ok=True)
    replace_file(folder / "pyvenv.cfg", f"home = {Path(sys.executable).parent}\ninclude-system-site-packages = false\n")
    replace_file(packages / "host.pth", "\n".join(package_folders))
    for name in ("python", "python3", _VERSION):
        temporary = _temporary_beside(programs / name)
        temporary.symlink_to(sys.executable)
        temporary.replace(programs / name)
    python = str(programs / "python")
    for name in ("pip", "pip3"):
        replace_file(programs / name, f'#!/bin/sh\nexec {shlex.quote(python)} -m pip "$@"\n', 0o755)
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return python


def replace_file(path: Path, text: str, mode: int = 0o644) -> None:
    """Write a file all at once, since another conversation may share a kept home folder."""
    temporary = _temporary_beside(path)
    temporary.write_bytes(os.fsencode(text))
    temporary.chmod(mode)
    temporary.replace(path)


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".codeact-{os.urandom(6).hex()}")


def hide_node_proxy_warning() -> None:
    """Hide the warning that our proxy variables cause."""
    script = json.dumps(str(Path(__file__).with_name("quiet_proxy.js")), ensure_ascii=False)
    os.environ["NODE_OPTIONS"] = f"--require {script} {os.environ.get('NODE_OPTIONS', '')}".strip()


def put_on_python_path(folder: Path, python: str, has_own_home: bool) -> None:
    """Make `folder` importable.

    PYTHONPATH reaches every Python. A `.pth` file covers the default one, in case a command overrides the variable.
    """
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    is_layered = python != sys.executable
    if is_layered or has_own_home:
        prefix = Path(python).parents[1] if is_layered else Path.home() / ".local"
        with contextlib.suppress(OSError):
            (prefix / "lib" / _VERSION / "site-packages").mkdir(parents=True, exist_ok=True)
            (prefix / "lib" / _VERSION / "site-packages" / "codeact.pth").write_text(str(folder))


def is_offline() -> bool:
    """Tell whether loopback is the only route. That is also so if a network was asked for but the engine has none."""
    try:
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        with contextlib.suppress(FileNotFoundError):
            routes += Path("/proc/net/ipv6_route").read_text().splitlines()
    except OSError:
        return False
    return all("lo" in route.split() for route in routes)
