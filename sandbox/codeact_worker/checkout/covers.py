"""Fills the folders that cover the user's virtual environments and node_modules, so that they work at once."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from codeact_worker.environment.variables import pnpm_store
from codeact_worker.protocol.startup import FINGERPRINT, Cover, Kind

_MAX_COPIED_BYTES = 2 * 1024**3
_MAX_SCRIPT_BYTES = 100_000
_UNFINISHED = ".codeact-unfinished"
# npm, pnpm and Yarn write these files into node_modules to record what is installed.
_NODE_RECORDS = (".package-lock.json", ".pnpm/lock.yaml", ".yarn-integrity", ".yarn-state.yml")
_PNPM_STORE = re.compile(rb'(?m)(?<=storeDir)("?: "?).*(?=/v\d+"?,?$)')
# This matches the shebang of a script that pip or uv wrote. A path with a space in it takes the long form.
_PYTHON_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*python.*\n' '''\n|#!.*python.*\n")
_PIP = b"import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())\n"


def fill(cover: Cover, python: str) -> bool:
    """Fill the cover, unless an earlier sandbox has. Raises OSError if that fails, and leaves it empty.

    Return True if earlier contents were replaced, because the user's packages have changed since.
    """
    folder = Path(cover["path"])
    original = Path(cover["original"]) if cover["original"] else None
    if not os.access(folder, os.W_OK):  # A read-only sandbox uses a kept cover as it is.
        return False
    with _locked(folder):
        lost_its_python = (folder / "pyvenv.cfg").exists() and not (folder / "bin" / "python").exists()
        fingerprint = _fingerprint(original, cover["kind"])
        is_outdated = (folder / FINGERPRINT).exists() and (folder / FINGERPRINT).read_text() != fingerprint
        if lost_its_python or is_outdated or (folder / _UNFINISHED).exists():
            _empty(folder)
        if any(folder.iterdir()):
            return False
        (folder / _UNFINISHED).touch()
        try:
            if _populate(folder, cover["kind"], original, python):
                (folder / FINGERPRINT).write_text(fingerprint)
        except OSError:
            _empty(folder)
            raise
        (folder / _UNFINISHED).unlink()
    return is_outdated


def _populate(folder: Path, kind: Kind, original: Path | None, python: str) -> bool:
    """Fill an empty cover, and tell whether the original's packages went into it."""
    if kind == "venv":
        return _make_venv(folder, original, python)
    if kind == "node_modules" and original:
        _copy_node_modules(original, folder)
        return True
    return False


def _fingerprint(original: Path | None, kind: Kind) -> str:
    """Return a text that changes when packages are installed or removed, but not when they are merely used."""
    if original is None:
        return ""
    pattern = "lib/*/site-packages/*-info" if kind == "venv" else "[!.]*"
    names = sorted(os.fsencode(each.relative_to(original)) for each in original.glob(pattern))
    records = [(original / name).read_bytes() for name in _NODE_RECORDS if (original / name).is_file()]
    return hashlib.sha256(b"\0".join([*names, *records])).hexdigest()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder, since two conversations may start on one kept cover at the same time."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _empty(folder: Path) -> None:
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _is_too_large(original: Path) -> bool:
    sizes = (os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(original) for name in names)
    return sum(sizes) > _MAX_COPIED_BYTES


def _copy(original: Path, folder: Path) -> None:
    _run("cp", "-RPp", f"{original}/.", str(folder))


def _copy_node_modules(original: Path, folder: Path) -> None:
    if _is_too_large(original):
        raise OSError(f"the original is over the limit of {_MAX_COPIED_BYTES >> 30} GiB")
    _copy(original, folder)
    state = folder / ".modules.yaml"
    if state.is_file():  # pnpm refuses packages that came from another store.
        store = os.fsencode(pnpm_store())
        state.write_bytes(_PNPM_STORE.sub(lambda match: match[1] + store, state.read_bytes()))


def _make_venv(folder: Path, original: Path | None, python: str) -> bool:
    """Make a virtual environment, and tell whether it has the original's packages, which need the same Python."""
    original_packages = next(original.glob("lib/python3.*/site-packages"), None) if original else None
    same_version = shutil.which(original_packages.parent.name) if original_packages else None
    _run(same_version or python, "-I", "-m", "venv", "--without-pip", str(folder))
    (folder / ".gitignore").write_text("*\n")
    packages = next(folder.glob("lib/*/site-packages"))
    is_compatible = original_packages is not None and original_packages.parent.name == packages.parent.name
    if original and original_packages and is_compatible:
        _reuse_packages(original_packages, packages)
        _copy_scripts(original / "bin", folder / "bin")
    # ensurepip would take seconds at every start, so the environment borrows the sandbox's pip.
    pip = "" if (packages / "pip").exists() else _pip_package(python)
    if pip:
        (folder / "share" / "pip").mkdir(parents=True)
        (folder / "share" / "pip" / "pip").symlink_to(pip)
        (packages / "codeact-pip.pth").write_text(f"{folder}/share/pip\n", encoding="utf-8")
        for name in ("pip", "pip3"):
            _write_script(folder / "bin" / name, _PIP)
    return is_compatible


def _reuse_packages(source: Path, target: Path) -> None:
    """Copy the packages, or put them on the path if they are too large.

    Only a copy can be upgraded or removed. Given links, some versions of pip report a removal that they skipped.
    """
    if _is_too_large(source):
        (target / "codeact-original.pth").write_text(f"import site; site.addsitedir({str(source)!a})\n")
    else:
        _copy(source, target)


def _pip_package(python: str) -> str:
    query = [python, "-c", "import pip; print(*pip.__path__)"]
    process = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", check=False)
    return os.fsdecode(process.stdout).strip()


def _copy_scripts(source: Path, target: Path) -> None:
    """Give each of the original's commands a counterpart. Its Python scripts name an interpreter that is not here."""
    for script in source.iterdir():
        if os.path.lexists(target / script.name) or not script.is_file() or not os.access(script, os.X_OK):
            continue
        if script.name.startswith(("python", "pypy")):
            continue
        text = script.read_bytes() if script.stat().st_size <= _MAX_SCRIPT_BYTES else b""
        if shebang := _PYTHON_SHEBANG.match(text):
            _write_script(target / script.name, text[shebang.end() :])
        else:
            (target / script.name).symlink_to(script)


def _write_script(path: Path, code: bytes) -> None:
    python = os.fsencode(shlex.quote(str(path.with_name("python"))))
    path.unlink(missing_ok=True)
    path.write_bytes(b"#!/bin/sh\n'''exec' " + python + b" \"$0\" \"$@\"\n' '''\n" + code)
    path.chmod(0o755)


def _run(*argv: str) -> None:
    process = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", check=False)
    if process.returncode:
        raise OSError(process.stderr.decode(errors="replace").strip().rpartition("\n")[2])
