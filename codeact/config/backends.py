"""The kinds of sandbox that `sandbox.backend` can name. A new launcher needs only its line here."""

from typing import NamedTuple


class Backend(NamedTuple):
    """One kind of sandbox. Its launcher is given by name, since some are slow to import."""

    launcher: str
    is_isolated: bool = True
    is_open_to_workspace: bool = False
    """Whether a workspace's own settings file, which is not trusted, may choose it."""


# `auto` takes the first that isolates and is available.
BACKENDS = {
    "docker": Backend("codeact.runtime.container:DockerLauncher", is_open_to_workspace=True),
    "bubblewrap": Backend("codeact.runtime.bubblewrap:BubblewrapLauncher"),
    "none": Backend("codeact.runtime.unisolated:UnisolatedLauncher", is_isolated=False),
}
