"""Opens a connection that the policy allows, through the host's own proxy if it has one. This blocks."""

import base64
import ipaddress
import socket
import urllib.parse
import urllib.request
from typing import NamedTuple

from codeact.config.hosts import canonical
from codeact.runtime.network.policy import HOST_ALIAS, Address, Policy, is_guarded, known_addresses

_CONNECT_SECONDS = 15
_MAX_HEAD_BYTES = 16 * 1024


class Refused(OSError):
    """The network policy does not allow this connection."""

    def __init__(self, name: str, port: int) -> None:
        host = "localhost" if name == HOST_ALIAS else url_host(name)
        super().__init__(f"The network filter refused {host}:{port}. The user can allow it: --allow-host {host}:{port}")


class DialResult(NamedTuple):
    """This is an open connection, either to the server itself or to the host's proxy."""

    connection: socket.socket
    proxy_headers: str | None = None
    """This is set if the other end is a proxy, which wants a whole URL and these lines in a request."""


def dial(policy: Policy, name: str, port: int, *, is_plain_http: bool = False) -> DialResult:
    """Connect to a host, or raise `Refused` if the policy forbids it.

    The connection goes to the very address that was checked, so a name cannot change its meaning in between.
    """
    name = canonical(name)
    if name.endswith(".invalid"):  # The browser's own background traffic is sent to such a name.
        raise OSError("there is no such name")
    proxy = _proxy_for(name, port, is_plain_http)
    addresses = known_addresses(name)
    if not addresses:
        if not policy.may_resolve(name, port):
            raise Refused(name, port)
        try:
            addresses = _resolve(name, port)
        except OSError:
            if proxy is None:  # A proxy may know a name that this machine does not.
                raise
    allowed = [address for address in addresses if policy.allows(name, address, port)]
    if addresses and not allowed:
        raise Refused(name, port)
    if proxy is not None and not any(map(is_guarded, addresses)):
        return _connect_through_proxy(proxy, name, port, is_plain_http)
    for address in allowed[:-1]:
        try:
            return DialResult(socket.create_connection((str(address), port), _CONNECT_SECONDS))
        except OSError:
            continue
    return DialResult(socket.create_connection((str(allowed[-1]), port), _CONNECT_SECONDS))


def url_host(name: str) -> str:
    """Return a host as a URL spells it, which puts an IPv6 address in brackets."""
    return f"[{name}]" if ":" in name else name


def _resolve(name: str, port: int) -> list[Address]:
    try:
        found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise OSError("that is not a valid name") from None
    return [ipaddress.ip_address(each[4][0]) for each in found]


def _proxy_for(name: str, port: int, is_plain_http: bool) -> urllib.parse.SplitResult | None:
    proxies = urllib.request.getproxies()
    url = proxies.get("http" if is_plain_http else "https") or proxies.get("all")
    if not url or urllib.request.proxy_bypass(f"{name}:{port}"):
        return None
    return urllib.parse.urlsplit(url if "://" in url else f"http://{url}")


def _connect_through_proxy(proxy: urllib.parse.SplitResult, name: str, port: int, is_plain_http: bool) -> DialResult:
    if proxy.scheme != "http":
        raise OSError(f"the host's proxy is {proxy.scheme}://, and only http:// is supported; try --network direct")
    account = urllib.parse.unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    headers = f"Proxy-Authorization: Basic {base64.b64encode(account).decode()}\r\n" if proxy.username else ""
    connection = socket.create_connection((proxy.hostname, proxy.port or 80), _CONNECT_SECONDS)
    if is_plain_http:  # Many proxies refuse a tunnel to port 80.
        return DialResult(connection, f"{headers}Connection: close\r\n")  # A second request would not be checked.
    try:
        target = f"{url_host(name)}:{port}"
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{headers}\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n") and len(head) < _MAX_HEAD_BYTES:
            byte = connection.recv(1)  # Read one at a time, since what follows the headers belongs to the tunnel.
            if not byte:
                break
            head += byte
        if head.split()[1:2] != [b"200"]:
            raise OSError(f"the host's proxy answered {head.partition(b' ')[2][:60].splitlines()[:1]}")
    except OSError:
        connection.close()
        raise
    return DialResult(connection)
