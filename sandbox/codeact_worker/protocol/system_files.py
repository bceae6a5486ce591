"""Helps the host to keep what was installed in a container's system folders.

As a program, run as root, it packs files: python system_files.py SINCE MOUNTED...
It writes to stdout a tar archive of the system files that changed after the time SINCE, leaving out what is mounted.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import stat
import sys
from collections.abc import Iterator

_NOT_KEPT = r"/(opt/codeact|var/(tmp|run|lock|cache/apt)|root/\.cache)(/|$)|/var/log/.*\.log$"
KEPT_PATTERN = rf"(?!{_NOT_KEPT})/(usr|opt|etc|var|bin|sbin|lib\w*|root|srv|nix)(/|$)"
_KEPT = re.compile(KEPT_PATTERN)
# Installing anything changes one of these.
_WATCHED = """
    /var/lib/dpkg /var/lib/rpm/* /usr/lib/sysimage/rpm/* /lib/apk/db /var/lib/pacman/local
    /etc /opt /usr/bin /usr/local /usr/local/* /usr/local/lib/node_modules /usr/lib/node_modules
    /usr/local/lib/python3*/*-packages /opt/*/lib/python3*/site-packages
""".split()  # noqa: SIM905


def is_kept(path: str) -> bool:
    return bool(_KEPT.match(path))


def last_install() -> float:
    """Return when a package was last installed or removed. This is a quick check, which may miss other changes."""
    times = [0.0]
    for pattern in _WATCHED:
        for path in glob.glob(pattern):
            with contextlib.suppress(OSError):
                times.append(os.lstat(path).st_mtime)
    return max(times)


def _changed(folder: str, since: float, mounted: set[str]) -> Iterator[str]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:  # It may have just been removed.
        for entry in entries:
            if entry.path in mounted or not is_kept(entry.path):
                continue
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if status.st_ctime > since:
                    yield entry.path
                if stat.S_ISDIR(status.st_mode):
                    yield from _changed(entry.path, since, mounted)


def _pack(since: float, mounted: set[str]) -> None:
    import tarfile  # The worker itself starts sooner without it.

    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for path in _changed("/", since, mounted):
            with contextlib.suppress(FileNotFoundError):
                archive.inodes.clear()  # type: ignore[attr-defined]  # Each hard link must stand on its own.
                archive.add(path, recursive=False)


if __name__ == "__main__":
    _pack(float(sys.argv[1]), {*sys.argv[2:], "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"})
