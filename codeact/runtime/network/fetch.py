"""Downloads a page on the host, every hop of it under the policy. This blocks."""

import http.client
import ssl
import time
import urllib.parse

from codeact.runtime.network.dial import dial
from codeact.runtime.network.policy import Policy

_MAX_BYTES = 2 * 1024 * 1024
_MAX_REDIRECTS = 5
_TIMEOUT_SECONDS = 20


def fetch_text(policy: Policy, url: str) -> str:
    """Return the first 2 MiB of a page as text. Raise `OSError`, `ValueError` or `HTTPException` if that fails."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    for _ in range(_MAX_REDIRECTS + 1):
        with _get(policy, url) as response:
            if response.status in (301, 302, 303, 307, 308):
                url = urllib.parse.urljoin(url, response.headers.get("Location", ""))
                continue
            if response.status != 200:
                raise OSError(f"HTTP {response.status}")
            if response.headers.get_content_maintype() != "text" and "xml" not in response.headers.get_content_type():
                raise OSError(f"it is {response.headers.get_content_type()}, not text")
            body = b""
            while len(body) < _MAX_BYTES and time.monotonic() < deadline:
                data = response.read1(65536)
                if not data:
                    break
                body += data
            try:
                return body.decode(response.headers.get_content_charset("utf-8"), "replace")
            except LookupError:
                return body.decode(errors="replace")
    raise OSError("too many redirects")


def _get(policy: Policy, url: str) -> http.client.HTTPResponse:
    parts = urllib.parse.urlsplit(urllib.parse.quote(url, safe="%/:?#[]@!$&'()*+,;="))
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise OSError("it is not a web address")
    is_plain = parts.scheme == "http"
    connection, proxy_headers = dial(
        policy, parts.hostname, parts.port or (80 if is_plain else 443), is_plain_http=is_plain
    )
    if not is_plain:
        connection = ssl.create_default_context().wrap_socket(connection, server_hostname=parts.hostname)
    host = parts.netloc.rpartition("@")[2]
    origin = "" if proxy_headers is None else f"http://{host}"
    query = f"?{parts.query}" if parts.query else ""
    target = f"{origin}{parts.path or '/'}{query}"
    headers = (
        f"Host: {host}\r\nUser-Agent: Mozilla/5.0 (compatible; codeact)\r\nConnection: close\r\n{proxy_headers or ''}"
    )
    with connection:  # The response keeps it open.
        connection.sendall(f"GET {target} HTTP/1.1\r\n{headers}\r\n".encode())
        response = http.client.HTTPResponse(connection)
        response.begin()
    return response
