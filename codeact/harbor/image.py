"""What a task's image offers to run codeact on."""

import re
from importlib import resources
from typing import NamedTuple

from codeact.errors import SandboxError

PROBE = resources.files(__package__).joinpath("probe.sh").read_text("utf-8")
"""The script whose output `Image.described_by` reads."""

DOWNLOADED_MINOR = 12
_AGENT_MINORS = range(11, 15)
_KERNEL_MINORS = range(9, 15)
_MACHINES = ("x86_64", "aarch64")
_GLIBC_MINORS = (34, 28, 17)


class Python(NamedTuple):
    """A Python 3 of the image."""

    minor: int
    path: str


class Image(NamedTuple):
    """The platform of a task's container, and those of its Pythons that we can use."""

    machine: str
    glibc_minor: int | None
    """This is None where the C library is musl."""
    agent_python: Python | None
    kernel_python: Python | None
    """This is the first on PATH that is new enough, so that cells and commands share their packages."""

    @classmethod
    def described_by(cls, output: str) -> "Image":
        machine = re.search(r"^machine (\S+)", output, re.MULTILINE)
        glibc = re.search(r"^glibc 2\.(\d+)", output, re.MULTILINE)
        usable = [minor for minor in _GLIBC_MINORS if glibc and minor <= int(glibc[1])]
        if not machine or machine[1] not in _MACHINES or not (usable or "musl" in output.splitlines()):
            raise SandboxError(
                f"codeact needs a container on {' or '.join(_MACHINES)}, with musl or with glibc 2.17 or later. "
                f"Leave this task out, or change its image. The container said: {output.strip()[-500:]}"
            )
        pythons = [Python(int(minor), path) for minor, path in re.findall(r"^python (\d+) (/.*)", output, re.MULTILINE)]
        return cls(
            machine[1],
            usable[0] if usable else None,
            next((each for each in pythons if each.minor in _AGENT_MINORS), None),
            next((each for each in pythons if each.minor in _KERNEL_MINORS), None),
        )

    @property
    def wheel_platform(self) -> str:
        """Return uv's name for the wheels that work in the container."""
        system = f"manylinux_2_{self.glibc_minor}" if self.glibc_minor else "unknown-linux-musl"
        return f"{self.machine}-{system}"

    @property
    def python_download(self) -> str:
        """Return uv's name for a Python that works in the container."""
        return f"cpython-3.{DOWNLOADED_MINOR}-linux-{self.machine}-{'gnu' if self.glibc_minor else 'musl'}"
