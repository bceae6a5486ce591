"""A sandbox of Linux namespaces: the host's programs read-only, the workspace, and nothing else."""

import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from codeact.config.schema import Settings
from codeact.runtime.kept import KeptSandbox
from codeact.runtime.launcher import (
    CONTAINER_SETTINGS,
    SCRATCH_FOLDER,
    Launcher,
    Link,
    Mount,
    Setup,
    Unavailable,
    Workspace,
    acting_user,
    limits_of,
    memory_bytes,
)
from codeact.runtime.process import PYTHON, WORKER_FOLDER, ProcessLink, package_folders, worker_command
from codeact.runtime.toolchains import users_toolchains

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc may hold keys and passwords.
# The worker adds a policy for Chromium, so that folder is not mounted whole.
_SYSTEM_SETTINGS = """
    alternatives ca-certificates chromium[.-]* chromium/[!p]* chromium/policies/*/* crypto-policies
    debian_version fonts gai.conf group host.conf hosts java*
    ld.so.* locale.alias localtime magic manpath.config man_db.conf mime.types nsswitch.conf os-release passwd perl
    pki/ca-trust pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf protocols python3* resolv.conf services
    ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo
""".split()  # noqa: SIM905
_RELOCATED = "/run/codeact-install"
_TOOLCHAINS = "/run/codeact-toolchains"
_ENVIRONMENT = {
    "PATH": f"{_TOOLCHAINS}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": f"{SCRATCH_FOLDER}/home",
}


_NAMESPACE_ADVICE = (
    "\nIf this system forbids user namespaces, as Ubuntu 24.04 and most containers do, "
    "allow them for bwrap, or use Docker."
)


class BubblewrapLauncher(Launcher):
    """Starts the worker in namespaces of its own, with this machine's programs mounted read-only."""

    name = "bubblewrap"
    ignored_settings = CONTAINER_SETTINGS

    def __init__(self, settings: Settings) -> None:
        if not (program := shutil.which("bwrap")):
            raise Unavailable("bubblewrap is not installed. On Linux, install the package `bubblewrap`.")
        self._program = program
        self._settings = settings
        self._user = acting_user(settings.core.workspace_base)
        self.workspace = Workspace.MOUNTED
        self.workspace_path = settings.core.workspace_mount_path_in_sandbox
        if any(path.is_relative_to(self.workspace_path) for path in _our_python()):  # The workspace would cover it.
            self.workspace_path = str(settings.core.workspace_base)
        self.has_own_loopback = settings.sandbox.network != "direct"
        self.kept = KeptSandbox(settings.core.workspace_base, self.name) if settings.sandbox.persist else None
        self.setup = Setup(
            user=self._user,
            scratch_folder=SCRATCH_FOLDER,
            layer_python=True,
            limits=limits_of(settings.sandbox),
            own_limits={"memory": memory_bytes(settings.sandbox), "pids": settings.sandbox.pids},
        )

    def advice_on(self, stderr_tail: str) -> str:
        return _NAMESPACE_ADVICE if stderr_tail.startswith("bwrap:") else super().advice_on(stderr_tail)

    def launch(self, mounts: list[Mount]) -> Link:
        taken = [str(self._settings.core.workspace_base), *(mount.target for mount in mounts)]
        relocated = functools.partial(_relocated, taken)
        command = [self._program, *self._isolation(), *self._system(relocated), *_arguments(mounts)]
        return ProcessLink([*command, *worker_command(relocated)], _ENVIRONMENT)

    def _isolation(self) -> Iterator[str]:
        yield "--die-with-parent"  # Otherwise a daemon would keep the sandbox alive after the worker.
        yield from ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
        yield from ("--cap-drop", "ALL")
        if self.has_own_loopback:
            yield "--unshare-net"
        if self._user["uid"] == os.getuid():
            yield "--unshare-user-try"
        else:  # The worker gives these up as it becomes the workspace's owner.
            yield from ("--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_CHOWN")

    def _system(self, relocated: Callable[[Path], Path]) -> Iterator[str]:
        yield from ("--proc", "/proc", "--dev", "/dev", "--chmod", "1777", "/dev/shm")
        yield from ("--ro-bind", "/proc/sys", "/proc/sys")  # Root could write there without any capability.
        for folder in ("/tmp", "/var/tmp"):
            yield from ("--perms", "1777", "--dir", folder)
        links = [folder for folder in _SYSTEM_FOLDERS if os.path.islink(folder)]
        for folder in links:
            yield from ("--symlink", os.readlink(folder), folder)
        toolchains = users_toolchains(self._settings.core.workspace_base)
        for path in (
            *(Path(folder) for folder in _SYSTEM_FOLDERS if folder not in links),
            *(path for pattern in _SYSTEM_SETTINGS for path in Path("/etc").glob(pattern)),
            *_our_python(),
            *toolchains.paths,
        ):
            if not (path.is_relative_to("/usr") and path != Path("/usr")):
                target = relocated(path)
                yield from ("--dir", str(target.parent), "--ro-bind-try", str(path), str(target))
        yield from ("--dir", _TOOLCHAINS)
        for name, program in toolchains.programs.items():
            yield from ("--symlink", str(program), f"{_TOOLCHAINS}/{name}")


def _relocated(taken: list[str], path: Path) -> Path:
    """Return where the sandbox sees a path of the host.

    codeact may be installed in the workspace's own environment, whose path the sandbox uses for another one. Its files
    are then mounted elsewhere.
    """
    is_hidden = any(map(path.is_relative_to, taken)) and not path.is_relative_to("/usr")
    return Path(_RELOCATED, path.relative_to("/")) if is_hidden and path in _our_python() else path


def _arguments(mounts: list[Mount]) -> Iterator[str]:
    for source, target, is_read_only in mounts:
        yield from ("--dir", os.path.dirname(target))  # Otherwise only their owner could enter the parent folders.
        if source is None:
            yield from ("--perms", "0777", "--tmpfs", target)
        else:
            yield from ("--ro-bind" if is_read_only else "--bind", str(source), target)


def _our_python() -> list[Path]:
    """Return the paths that the worker needs to run. The whole prefix is not among them: it may be a home folder."""
    prefix = Path(sys.base_prefix).resolve()
    return [prefix / "lib", prefix / "lib64", prefix / "include", PYTHON, WORKER_FOLDER, *package_folders()]
