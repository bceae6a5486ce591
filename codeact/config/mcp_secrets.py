"""Finds the values in an MCP server's settings that look secret, so that they can be masked."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codeact.config.mcp_variables import REFERENCE, variables_used
from codeact.config.schema import McpServer

_SECRET_NAME = re.compile(r"token|key|secret|passw|credential|authorization|cookie|(\b|_)(pat|auth|pass)(\b|_)", re.I)
_ENDS_AS_SECRET_NAME = re.compile(r"(token|key|secret|password|authorization|cookie|(\b|_)pat)$", re.I)
_IDENTIFIER = re.compile(r"[a-z_.:/-]+")
_SCHEME = re.compile(r"^(bearer|basic|token) +", re.I)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s]*?:(?P<password>[^/@\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]([\w.-]+)=([^&#\s]+)")
_OPTION = re.compile(r"--?[\w-]+")
_NAME_AND_VALUE = re.compile(r"(?P<name>[\w.-]+)(=|: ?(?!//))(?P<value>.+)")
_SHORTEST_WRITTEN_SECRET = 16  # To mask a sample password such as `postgres` would garble ordinary text.


class _NamedValue(NamedTuple):
    """A text in a server's settings, with the name that tells whether it is a secret."""

    place: str
    name: str
    text: str


def secret_variables(server: McpServer) -> dict[str, str]:
    """Return the variables that the server uses and that look secret. To mask `${HOME}` would garble every path."""
    secrets = {}
    for key, name in variables_used(server):
        value = os.environ[name]
        has_secret_name = _SECRET_NAME.search(f"{key} {name}") and not os.path.exists(value)
        if has_secret_name or _URL_WITH_PASSWORD.search(value):
            secrets[name] = value
    return secrets


def written_secrets(server: McpServer) -> dict[str, str]:
    """Return the values that look secret and are written out in the settings, if only as a default, by their place."""
    secrets = {}
    for place, name, text in _named_values(server):
        value = _SCHEME.sub("", REFERENCE.sub(lambda found: found["default"] or "", text))
        if len(value) < _SHORTEST_WRITTEN_SECRET or not all(found["default"] for found in REFERENCE.finditer(text)):
            continue
        if name.lower().endswith("key") and _IDENTIFIER.fullmatch(value):  # It is the key of a project, say.
            continue
        has_secret_name = _ENDS_AS_SECRET_NAME.search(name) and not os.path.exists(value)
        if has_secret_name or _URL_WITH_PASSWORD.search(value):
            secrets[place] = value
    return secrets


def _named_values(server: McpServer) -> Iterator[_NamedValue]:
    """Yield each variable, header, argument and address, and the password and parameters of each URL among them."""
    values = [_NamedValue(name, name, text) for name, text in [*server.env.items(), *server.headers.items()]]
    values += _named_arguments(server.args)
    values.append(_NamedValue("url", "url", server.url or ""))
    for each in values:
        yield each
        if found := _URL_WITH_PASSWORD.search(each.text):
            yield _NamedValue(f"{each.place}.password", "password", found["password"])
        for name, text in _URL_PARAMETER.findall(each.text):
            yield _NamedValue(f"{each.place}.{name}", name, text)


def _named_arguments(arguments: Sequence[str]) -> Iterator[_NamedValue]:
    """Name each argument by the option before it, and by its own start, as in `--env=TOKEN=...` or `Cookie: ...`."""
    for index, (previous, text) in enumerate(itertools.pairwise(["", *arguments])):
        place = f"args[{index}]"
        is_options_value = _OPTION.fullmatch(previous) and not text.startswith("--")
        yield _NamedValue(place, previous if is_options_value else "", text)
        while found := _NAME_AND_VALUE.fullmatch(text):
            text = found["value"]
            yield _NamedValue(place, found["name"], text)
