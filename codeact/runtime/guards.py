"""The host's answers when a sandbox meets one of the guards on the user's checkout."""

import re

from pydantic import TypeAdapter, ValidationError

from codeact.config.schema import Settings
from codeact.masking import Masker
from codeact.runtime.layout import Layout
from codeact_worker.protocol.result import Refusal

_CHANGES = TypeAdapter(dict[str, list[str]])
_BLOCKED = re.compile(r"Read-only file system|[Rr]esource busy|EBUSY|EROFS")
_GIT_PATH = re.compile(r"config file|(\.git|\.bare|modules/[^\s/]+)/(hooks|config)|\bhooks/")
_GIT_NOTE = (
    "The sandbox guards the repository's config and hooks, so that change was not made. `git remote` and "
    "`git branch -u` work, as does `git config --global`. The user can lift the guards with "
    "sandbox.writable_git_config and sandbox.writable_git_hooks"
)
_COVER_NOTE = "{} is a mount, which can be emptied (`rm -rf` does that) but neither moved nor removed"


def change_git_config(layout: Layout, settings: Settings, config: object, changes: object) -> list[str]:
    """Make the changes that git made to a copy of a guarded config, and return what the user should know of them."""
    try:
        wanted = _CHANGES.validate_python(changes)
        path = layout.git_configs[str(config)]
    except (KeyError, ValidationError):
        raise Refusal("The git config is unchanged: it is not one that the sandbox may change.") from None
    if Masker(settings).masked(wanted) != wanted:
        raise Refusal("The git config is unchanged: it would save a secret. Pass it to the command that needs it.")
    layout.git.change(path, wanted)
    return [
        f"The agent set {key} to {', '.join(values)} in {path}." if values else f"The agent removed {key} from {path}."
        for key, values in wanted.items()
        if key.startswith("remote.") and key.endswith("url")
    ]


def explain_guards(output: str, layout: Layout) -> list[str]:
    """Return a note on each guard that a command's output shows it to have met.

    Programs report a guard as a busy or read-only file, and some then go on as if all were well.
    """
    if not _BLOCKED.search(output):
        return []
    lines = [line[:1000] for line in output.splitlines() if _BLOCKED.search(line)]
    text = "\n".join(lines)
    notes = [_GIT_NOTE] if layout.guards_git and _GIT_PATH.search(text) else []
    names = {cover["path"].rpartition("/")[2] for cover in layout.covers}
    return notes + [
        _COVER_NOTE.format(name) for name in sorted(names) if re.search(rf"{re.escape(name)}/?['\":`]", text)
    ]
