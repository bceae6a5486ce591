"""Which connections are allowed, as a function of a name, an address and a port."""

import fnmatch
import ipaddress
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address

from codeact.config.hosts import HostRule

Address = IPv4Address | IPv6Address
HOST_ALIAS = "host.docker.internal"
"""How a sandbox names the host's loopback, since `localhost` is its own."""

_LOOPBACK = [ipaddress.ip_address("127.0.0.1"), ipaddress.ip_address("::1")]
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_THIS_NETWORK = ipaddress.ip_network("0.0.0.0/8")
# Some clouds have their metadata service at these addresses, which are not link-local.
_METADATA = {ipaddress.ip_address(each) for each in ("fd00:ec2::254", "100.100.100.200", "fd20:ce::254")}


class Policy:
    """The policy decides which connections are allowed.

    An open policy allows every address that is not guarded. A closed one allows only what its rules name.
    """

    def __init__(self, is_open: bool, allowed: Iterable[str]) -> None:
        self._is_open = is_open
        self._rules = [HostRule.parse(each) for each in allowed]

    @property
    def loopback_ports(self) -> list[int]:
        return sorted({rule.port for rule in self._rules if rule.port and _names_loopback(rule.host)})

    def may_resolve(self, name: str, port: int) -> bool:
        """Tell whether a name may be looked up. A look-up alone can leak data, since the domain's owner sees it."""
        return self._is_open or any(fnmatch.fnmatchcase(name, rule) for rule in self._hosts_for(port))

    def allows(self, name: str, address: Address, port: int) -> bool:
        """Tell whether a connection to this address of the name is allowed.

        A wildcard does not open a guarded address, since anyone may point a name at one.
        """
        address = _unwrapped(address)
        hosts = self._hosts_for(port)
        if name in hosts or str(address) in hosts or (address in _LOOPBACK and any(map(_names_loopback, hosts))):
            return True
        return self.may_resolve(name, port) and not is_guarded(address)

    def _hosts_for(self, port: int) -> list[str]:
        return [rule.host for rule in self._rules if rule.port in (None, port)]


def known_addresses(name: str) -> list[Address]:
    """Return the addresses of a name that needs no look-up, such as `localhost` or an IP address."""
    if name in ("localhost", HOST_ALIAS):
        return _LOOPBACK
    try:
        return [ipaddress.ip_address(name)]
    except ValueError:
        return []


def is_guarded(address: Address) -> bool:
    """Tell whether only an explicit rule opens this address, as with the host's own and a metadata service's."""
    address = _unwrapped(address)
    is_special = address.is_loopback or address.is_link_local or address.is_unspecified or address.is_multicast
    return is_special or address in _THIS_NETWORK or address in _METADATA or _is_own(address)


def _names_loopback(host: str) -> bool:
    return any(address in _LOOPBACK for address in known_addresses(host))


def _unwrapped(address: Address) -> Address:
    """Return the IPv4 address that a mapped or NAT64 address stands for, and any other address as it is."""
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped:
            return address.ipv4_mapped
        if address in _NAT64:
            return IPv4Address(address.packed[-4:])
    return address


def _is_own(address: Address) -> bool:
    """Tell whether the address is one of this machine's, which are the only ones that can be bound. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True
