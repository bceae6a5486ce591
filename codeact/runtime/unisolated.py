"""No sandbox at all: commands can do whatever the user can. Only ever used when asked for."""

import os
from collections.abc import Callable

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.runtime.launcher import Link, Setup
from codeact.runtime.process import ProcessLink, worker_command

# Enough for the user's tools to work, and no key that a stray `env` would send to the model.
_PASSED_ON = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "TZ")


class UnisolatedLauncher:
    name = "none"

    def __init__(self, settings: Settings) -> None:
        if settings.sandbox.read_only:
            raise SandboxError("Only a sandbox can keep the workspace read-only. Leave out --sandbox none.")
        self.setup = Setup(
            workspace=str(settings.core.workspace_base),
            user=None,
            scratch_folder=None,
            layer_python=True,
            is_copy=False,
            limits={},
            own_limits={},
        )

    def prepare(self, report: Callable[[str], None]) -> None:
        pass

    def launch(self) -> Link:
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        return ProcessLink(worker_command(), {"PATH": os.defpath, **env})
