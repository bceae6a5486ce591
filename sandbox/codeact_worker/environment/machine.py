"""Carries the time zone and the certificates of the user's machine into the sandbox."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
from pathlib import Path

_ZONES = Path("/usr/share/zoneinfo")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")
_CHROMIUM_POLICY = Path("/etc/chromium/policies/managed/codeact.json")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")


def set_time_zone(name: str, rules: str, scratch: Path) -> None:
    """Set TZ. `rules` is the zone's file in base64, for an image that has none.

    Node needs the zone's name, so installing the file under that name is tried first.
    """
    if rules and not (_ZONES / name).is_file():
        try:
            _write(_ZONES / name, base64.b64decode(rules))
        except OSError:
            name = str(_write(scratch / "localtime", base64.b64decode(rules)))
    if name:
        os.environ["TZ"] = name


def trust(certificates: str, scratch: Path) -> None:
    """Trust these authorities beside the sandbox's own. Nearly every client has a variable of its own for that."""
    if not certificates:
        return
    system = next((Path(each) for each in _SYSTEM_BUNDLES if os.path.isfile(each)), None)
    trusted = _read(system)
    missing = "".join(f"{each[0]}\n" for each in _CERTIFICATE.finditer(certificates) if each[1] not in trusted)
    image_bundles = {_read(Path(os.environ[name])) for name in _BUNDLE_VARIABLES if os.environ.get(name)} - {trusted}
    bundle = _write(scratch / "certificates.pem", "\n".join([trusted, *image_bundles, missing]).encode())
    os.environ.update(dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)))
    os.environ["NODE_EXTRA_CA_CERTS"] = str(_write(scratch / "added-certificates.pem", certificates.encode()))

    # apt and Chromium read none of these variables. Under bubblewrap the system's bundle is the host's, and read-only.
    with contextlib.suppress(OSError):
        if system and missing:
            system.write_text(f"{trusted}\n{missing}", encoding="utf-8")
    with contextlib.suppress(OSError):
        bodies = ["".join(each.split()) for each in _CERTIFICATE.findall(certificates)]
        _write(_CHROMIUM_POLICY, json.dumps({"CACertificates": bodies}).encode())


def _read(path: Path | None) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path and path.is_file() else ""


def _write(path: Path, data: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path
