"""The entries of `sandbox.allow_hosts`."""

import contextlib
import ipaddress
import re
from typing import NamedTuple, Self

_RULE = re.compile(r"(?:\[(?P<bracketed>[0-9a-f:.]+)\]|(?P<plain>[\w*.-]+))(?::(?P<port>\d{1,5}))?")


class HostRule(NamedTuple):
    """A host that the sandbox may reach: a name, a wildcard or an address, with an optional port."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip().lower()
        is_bare_ipv6 = text.count(":") > 1 and "[" not in text
        match = _RULE.fullmatch(f"[{text}]" if is_bare_ipv6 else text)
        if match is None or not 0 < int(match["port"] or 1) < 65536:
            raise ValueError(f"{text!r} is no host")
        return cls(canonical(match["bracketed"] or match["plain"]), int(match["port"]) if match["port"] else None)


def canonical(host: str) -> str:
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(host))
    return host.lower().removesuffix(".")
