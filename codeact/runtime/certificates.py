"""The certificate authorities that the user has added to their machine, such as that of a company's proxy."""

import contextlib
import os
import re
from pathlib import Path

CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)
# Systems of the Debian and Red Hat families keep the certificates that an administrator added in these folders.
_FOLDERS = ("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def host_certificates() -> str:
    """Return the added certificates as one PEM text, which is empty if there are none.

    Only the certificates are taken from each file, since a private key may lie beside them.
    """
    files = [Path(os.environ[name]) for name in CERTIFICATE_VARIABLES if os.environ.get(name)]
    for folder in _FOLDERS:
        files += sorted(Path(folder).rglob("*"))
    found: dict[bytes, None] = {}
    for file in dict.fromkeys(files):
        with contextlib.suppress(OSError):  # The host's own programs get nothing from such a file either.
            found |= dict.fromkeys(_CERTIFICATE.findall(file.read_bytes().replace(b"\r", b"")))
    return "".join(f"{certificate.decode()}\n" for certificate in found)
