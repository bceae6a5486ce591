"""Makes paths of the host resolve in the sandbox, with symbolic links outside every mounted folder."""

from __future__ import annotations

import os
from pathlib import Path


def make_links(links: dict[str, str], mounted: list[str]) -> list[str]:
    """Link each key to its value, and return the keys for which that is impossible.

    Nothing is made inside a `mounted` folder, since it would appear among the user's own files.
    """
    failed = []
    for name, target in links.items():
        try:
            _make_link(Path(name), target, mounted)
        except OSError:
            failed.append(name)
    return failed


def _make_link(link: Path, target: str, mounted: list[str]) -> None:
    if os.path.realpath(link) == os.path.realpath(target):
        return
    real = Path(os.path.realpath(link.parent), link.name)
    if any(real.is_relative_to(folder) for folder in mounted):
        raise FileExistsError(real)
    for folder in reversed(real.parents):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o777)  # More links may be added here after root is given up.
    if real.is_dir() and not real.is_symlink():
        real.rmdir()  # An image may have an empty folder there, such as /app.
    real.symlink_to(target)
