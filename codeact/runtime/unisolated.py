"""No sandbox at all: commands can do whatever the user can. Only ever used when asked for."""

import os

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.runtime.kept import KeptSandbox
from codeact.runtime.launcher import CONTAINER_SETTINGS, Launcher, Link, Mount, Setup, Workspace
from codeact.runtime.process import ProcessLink, worker_command

# Enough for the user's tools to work, and no key that a stray `env` would send to the model.
_PASSED_ON = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "TZ")


class UnisolatedLauncher(Launcher):
    """Starts the worker as an ordinary process of the user's."""

    name = "none"
    has_own_loopback = False
    ignored_settings = (
        *CONTAINER_SETTINGS,
        "network",
        "allow_hosts",
        "publish",
        "volumes",
        "add_dirs",
        "memory",
        "pids",
    )

    def __init__(self, settings: Settings) -> None:
        if settings.sandbox.read_only:
            raise SandboxError("Only a sandbox can keep the workspace read-only. Leave out --sandbox none.")
        self.workspace = Workspace.SHARED
        self.workspace_path = str(settings.core.workspace_base)
        self.kept = KeptSandbox(settings.core.workspace_base, self.name) if settings.sandbox.persist else None
        self.setup = Setup(
            user=None,
            scratch_folder=None,
            layer_python=True,
            limits={},
            own_limits={},
        )

    def launch(self, mounts: list[Mount]) -> Link:
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        return ProcessLink(worker_command(), {"PATH": os.defpath, **env})
