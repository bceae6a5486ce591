"""Reads the settings that OpenHands shares with us, but writes in a way of its own."""

import difflib
import os
from collections.abc import Sequence

from codeact.config import keys
from codeact.config.schema import CoreSettings, as_names
from codeact.config.sources import Entry

_BUDGET = "core.max_budget_per_task"
_UNSET_BY_ZERO = {_BUDGET, "llm.max_input_tokens", "llm.max_output_tokens", "llm.timeout"}
_VOLUMES = "sandbox.volumes"
_WORKSPACE = "core.workspace_base"


def without_zero_limits(entries: Sequence[Entry], warnings: list[str]) -> list[Entry]:
    """Leave out the limits that are zero, which is how OpenHands' files and variables say that there is none."""
    zeros = [entry for entry in entries if _is_zero_limit(entry)]
    warnings += [
        f"{entry.origin}: {_BUDGET} = 0 sets no limit, as in OpenHands. To spend nothing, pass --max-cost 0."
        for entry in zeros
        if entry.key == _BUDGET
    ]
    return [entry for entry in entries if not _is_zero_limit(entry)]


def _is_zero_limit(entry: Entry) -> bool:
    return keys.split_profile(entry.key)[1] in _UNSET_BY_ZERO and str(entry.value) in ("0", "0.0")


def workspace_from_volume(ranked: Sequence[Entry], warnings: list[str]) -> list[Entry]:
    """Return the entries that turn a volume on `/workspace` into the workspace, since that is how OpenHands names it.

    `ranked` goes from the lowest source to the highest, and the result belongs above them all.
    """
    winners = {entry.key: entry for entry in ranked}
    values = {key: entry.value for key, entry in winners.items()}
    if str(values.get("sandbox.mount_workspace")).lower() in ("false", "0", "no", "off"):
        return []  # No workspace is mounted, so the volume takes nothing's place.
    target = str(values.get("core.workspace_mount_path_in_sandbox", CoreSettings().workspace_mount_path_in_sandbox))
    volumes = _listed(values.get(_VOLUMES))
    volume = next((each for each in volumes if _is_mounted_at(each, target)), None)
    if volume is None:
        return []
    source = winners[_VOLUMES]
    folder, _, *mode = volume.split(":")
    entries = [source._replace(value=[each for each in volumes if each != volume])]
    named = winners.get(_WORKSPACE)
    if named and _real(str(named.value)) != _real(folder):
        if named.origin != source.origin and ranked.index(named) > ranked.index(source):
            warnings.append(f"{source.origin}: the volume {volume} is ignored, since {named.origin} names a workspace.")
            return entries
        warnings.append(f"{named.origin}: {_WORKSPACE} is ignored, since the volume {volume} is the workspace.")
    entries.append(Entry(_WORKSPACE, folder, source.origin))
    if mode == ["ro"]:
        entries.append(Entry("sandbox.read_only", True, source.origin))
    return entries


def _listed(volumes: object) -> list[str]:
    """Return the volumes as texts. For a value that is no list return none, since validation reports it."""
    try:
        names = as_names(volumes)
    except ValueError:
        return []
    return [str(name) for name in names] if isinstance(names, list | tuple) else []


def _is_mounted_at(volume: str, target: str) -> bool:
    folder, _, place = volume.removesuffix(":ro").removesuffix(":rw").partition(":")
    return bool(folder) and place.rstrip("/") == target.rstrip("/")


def _real(folder: str) -> str:
    return os.path.realpath(os.path.expanduser(folder))


def drop_missing_profile(winners: dict[str, Entry], from_files: Sequence[Entry], warnings: list[str]) -> None:
    """Fall back to `[llm]` if a file chooses a profile that does not exist. A near miss stays, and is an error."""
    choice = winners.get("agent.llm_config")
    if choice is None or choice not in from_files or "llm.model" not in winners:
        return
    profiles = {profile for key in winners if (profile := keys.split_profile(key)[0])}
    if not difflib.get_close_matches(keys.normalised(str(choice.value)), profiles):
        warnings.append(f"{choice.origin}: there is no section [llm.{choice.value}], so [llm] is used.")
        del winners[choice.key]
