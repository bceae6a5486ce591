"""A sandbox on a benchmark's own image, made as like a plain container of that image as it can be."""

import contextlib
import fnmatch
import shlex
from collections.abc import AsyncIterator, Mapping
from typing import Any

from codeact.config.hosts import canonical
from codeact.errors import SandboxError

from .images import UNREACHED_HOSTS_FILE, Image
from .trial import Box, Trial

# A script keeps these of the sandbox's own variables, since they lead it to the network.
_NETWORK_VARIABLES = """
    http_proxy https_proxy all_proxy no_proxy socks_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SOCKS_PROXY
    NODE_USE_ENV_PROXY NODE_EXTRA_CA_CERTS SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT
""".split()  # noqa: SIM905
# Docker does this only for a container with a network. Without it, sudo and many servers ask a name server.
_NAME_THE_HOST = '[[ $(</etc/hosts) == *$HOSTNAME* ]] || echo "127.0.1.1 $HOSTNAME" >> /etc/hosts'
GIT_FOLDER = '"${XDG_CONFIG_HOME:-$HOME/.config}"/git'
"""A sandbox gets the user's git settings and ignored names here, and no score may depend on those."""
_NO_ROUTE_COUNTER = "OutNoRoutes"


class Container(Box):
    """A sandbox in which the agent is root, and which has none of the user's files."""

    def __init__(self, box: Box, workdir: str, variables: Mapping[str, str], secrets: tuple[str, ...]) -> None:
        super().__init__(box.sandbox)
        self._workdir = workdir
        self._variables = variables
        self._secrets = secrets
        self._unrouted_packets = 0

    def as_in_image(self, script: str, variables: Mapping[str, str] = {}) -> str:
        """Return a script that runs this one in the working directory, with only the variables of the image and task.

        Those that we set for the agent's comfort, such as LANG and PYTHONPATH, could change a test's result.
        """
        own = [shlex.quote(f"{name}={value}") for name, value in {**self._variables, **variables}.items()]
        names = [name for name in ("HOME", "HOSTNAME", *_NETWORK_VARIABLES, *self._secrets) if name not in variables]
        kept = [f'${{{name}+"{name}=${name}"}}' for name in names if name.isidentifier()]
        return f'cd {shlex.quote(self._workdir)} && env -i {" ".join([*own, *kept])} "$BASH" -c {shlex.quote(script)}'

    async def missed_network(self, hosts: tuple[str, ...]) -> str:
        """Say what programs failed to reach since the last call, of the hosts that the task allows them."""
        listed = await self.read(UNREACHED_HOSTS_FILE)
        await self.run(f"rm -f {UNREACHED_HOSTS_FILE}")
        names = {canonical(name) for name in listed.decode(errors="replace").split()}
        unreached = sorted(name for name in names if any(fnmatch.fnmatchcase(name, host) for host in hosts))
        before = self._unrouted_packets
        self._unrouted_packets = await self._count_unrouted_packets()
        if unreached:
            return f"{', '.join(unreached[:3])} could not be reached. Check this machine's network, and --network."
        if hosts and self._unrouted_packets > before:
            return "a program that ignores the proxy found no network. Pass --network direct, or use `harbor run`."
        return ""

    async def _count_unrouted_packets(self) -> int:
        statistics = (await self.read("/proc/net/snmp")).decode(errors="replace")
        rows = [line.split() for line in statistics.splitlines() if line.startswith("Ip:")]
        return int(dict(zip(*rows, strict=False)).get(_NO_ROUTE_COUNTER, 0)) if rows else 0


@contextlib.asynccontextmanager
async def container(
    trial: Trial,
    image: Image,
    workdir: str,
    variables: Mapping[str, str] = {},
    fixed: Mapping[str, Any] = {},
    defaults: Mapping[str, Any] = {},
    for_agent: bool = False,
) -> AsyncIterator[Container]:
    """Start a fresh container. It is an error if it has been replaced by the end, since the work in it is lost."""
    variables = {**variables, **trial.settings.sandbox.env}
    fixed = {
        "sandbox.backend": "docker",
        "sandbox.base_container_image": image.name,
        "sandbox.mount_workspace": False,
        "sandbox.default_capabilities": True,
        "sandbox.env": {"TZ": image.variables.get("TZ", ":/etc/localtime"), **variables},
        "core.workspace_mount_path_in_sandbox": workdir,
        **fixed,
    }
    secrets = fixed.get("sandbox.secrets", trial.settings.sandbox.secrets)
    async with trial.sandbox(fixed, defaults, for_agent=for_agent) as box:
        first_name = await box.must(f"{_NAME_THE_HOST}; rm -f {GIT_FOLDER}/ignore; echo $HOSTNAME")
        yield Container(box, workdir, image.variables | variables, secrets)
        if await box.must("echo $HOSTNAME") != first_name:
            raise SandboxError("The container stopped while the agent worked, and its work was lost. Run this again.")
