"""Picks the launcher. It never falls back to running without isolation."""

import pkgutil

from codeact.config.backends import BACKENDS, Backend
from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.runtime.launcher import Launcher, Unavailable


def choose_launcher(settings: Settings) -> Launcher:
    return choose_and_explain(settings)[0]


def choose_and_explain(settings: Settings) -> tuple[Launcher, list[str]]:
    """Return the launcher, and why each one that `auto` prefers to it is not available."""
    if settings.sandbox.backend != "auto":
        return _make(BACKENDS[settings.sandbox.backend], settings), []
    reasons: list[str] = []
    for backend in BACKENDS.values():
        if backend.is_isolated:
            try:
                return _make(backend, settings), reasons
            except Unavailable as error:
                reasons.append(str(error))
    raise SandboxError(f"There is no sandbox to run in; any one will do. {' Or: '.join(reasons)}")


def _make(backend: Backend, settings: Settings) -> Launcher:
    launcher: Launcher = pkgutil.resolve_name(backend.launcher)(settings)
    return launcher
