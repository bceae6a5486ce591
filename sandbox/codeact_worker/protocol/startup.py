"""What the host tells the worker as a sandbox starts."""

from __future__ import annotations

from typing import Literal, TypedDict

Kind = Literal["venv", "node_modules", "other"]

MAIN_SESSION = "main"
"""This is the id of the session that the sandbox was started for. Each sub-agent has another."""
FINGERPRINT = ".codeact-original"
"""In a cover that was filled from the user's environment, this file tells which packages that had then."""
INSTALLED_ARCHIVE = "installed.tar"
"""In a transfer, this file holds what was installed in a sandbox."""
UNREACHED_HOSTS = "unreached-hosts"
"""In the scratch folder, this file has a line for each host that the proxy was asked for and did not connect to."""


class Cover(TypedDict):
    """One covered folder. `original` is where the user's own is mounted read-only, if its contents may work here."""

    path: str
    kind: Kind
    original: str | None


class Checkout(TypedDict):
    """What the host has mounted, and what the worker must add. All paths are the sandbox's."""

    mounted: list[str]
    links: dict[str, str]
    covers: list[Cover]
    guarded_configs: list[str]


class Host(TypedDict):
    """What the sandbox takes over from the user's machine."""

    time_zone: str
    time_zone_rules: str
    certificates: str
    git_settings: dict[str, str]
    git_ignored: str
