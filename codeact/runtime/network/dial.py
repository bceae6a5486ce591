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
    def __init__(self, name: str, port: int) -> None:
        host = "localhost" if name == HOST_ALIAS else f"[{name}]" if ":" in name else name
        super().__init__(f"The network filter refused {host}:{port}. The user can allow it: --allow-host {host}:{port}")


class Dialled(NamedTuple):
    connection: socket.socket
    proxy_headers: str | None = None
    """Set if the other end is a proxy, which wants a whole URL and these lines in a request."""


def dial(policy: Policy, name: str, port: int, *, is_plain_http: bool = False) -> Dialled:
    """It connects to the very address that was judged, so a name cannot change its meaning in between."""
    if (name := canonical(name)).endswith(".invalid"):  # Where the browser's own traffic is sent.
        raise OSError("there is no such name")
    proxy, addresses = _proxy_for(name, port, is_plain_http), known_addresses(name)
    if not addresses:
        if not policy.may_resolve(name, port):
            raise Refused(name, port)
        try:
            addresses = _resolved(name, port)
        except OSError:
            if proxy is None:  # Else only the proxy may know the name.
                raise
    allowed = [address for address in addresses if policy.allows(name, address, port)]
    if addresses and not allowed:
        raise Refused(name, port)
    if proxy is not None and not any(map(is_guarded, addresses)):
        return _through(proxy, name, port, is_plain_http)
    for address in allowed[:-1]:
        try:
            return Dialled(socket.create_connection((str(address), port), _CONNECT_SECONDS))
        except OSError:
            continue
    return Dialled(socket.create_connection((str(allowed[-1]), port), _CONNECT_SECONDS))


def _resolved(name: str, port: int) -> list[Address]:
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


def _through(proxy: urllib.parse.SplitResult, name: str, port: int, is_plain_http: bool) -> Dialled:
    if proxy.scheme != "http":
        raise OSError(f"the host's proxy is {proxy.scheme}://, and only http:// is supported; try --network direct")
    account = urllib.parse.unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    headers = f"Proxy-Authorization: Basic {base64.b64encode(account).decode()}\r\n" if proxy.username else ""
    connection = socket.create_connection((proxy.hostname, proxy.port or 80), _CONNECT_SECONDS)
    if is_plain_http:  # Many proxies refuse a tunnel to port 80.
        return Dialled(connection, f"{headers}Connection: close\r\n")  # A second request would not be judged.
    try:
        target = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{headers}\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n") and len(head) < _MAX_HEAD_BYTES and (byte := connection.recv(1)):
            head += byte  # One at a time, since what follows is not ours to read.
        if head.split()[1:2] != [b"200"]:
            raise OSError(f"the host's proxy answered {head.partition(b' ')[2][:60].splitlines()[:1]}")
    except OSError:
        connection.close()
        raise
    return Dialled(connection)
