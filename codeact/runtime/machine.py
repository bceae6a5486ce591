"""What a sandbox takes over from the user's machine: its time zone, its certificates and its git identity."""

import base64
import contextlib
import os
import zoneinfo
from pathlib import Path

from codeact.runtime.certificates import host_certificates
from codeact.runtime.checkout.host_git import HostGit
from codeact_worker.protocol.startup import Host

_MAX_RULES_BYTES = 100_000
_UNNAMED_ZONE = "Host"  # A zone gets this name if the path of its file does not give one.


def describe_host(git: HostGit, workspace: Path) -> Host:
    name, rules = _time_zone()
    git_settings, git_ignored = git.users_settings(workspace)
    return Host(
        time_zone=name,
        time_zone_rules=base64.b64encode(rules).decode(),
        certificates=host_certificates(),
        git_settings=git_settings,
        git_ignored=git_ignored,
    )


def _time_zone() -> tuple[str, bytes]:
    """Return the zone's name and its file. A rule that is spelt out, such as `EST5EDT`, may have no file."""
    name = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    files = [Path(folder, name) for folder in zoneinfo.TZPATH]
    if name.startswith("/"):
        files = [Path(name)]
        _, is_named, name = os.path.realpath(name).rpartition("/zoneinfo/")
        name = name if is_named else _UNNAMED_ZONE
    for file in files:
        with contextlib.suppress(OSError), file.open("rb") as opened:
            rules = opened.read(_MAX_RULES_BYTES)
            if rules.startswith(b"TZif"):
                return name, rules
    return ("" if name == _UNNAMED_ZONE else name), b""
