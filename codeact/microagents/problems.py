"""Collects what could not be used, so that the user hears of each thing once and in few lines."""

from collections.abc import Collection, Iterable

_MAX_EXPLAINED = 5
_MAX_NAMED = 20


class Problems:
    """This collects the warnings about guidance that the user has yet to see."""

    def __init__(self, disabled: Iterable[str]) -> None:
        self._disabled = {name.casefold().rstrip("/") for name in disabled}
        self._seen: set[tuple[str, str]] = set()
        self._faults: list[tuple[str, str]] = []
        self._unused: dict[str, list[str]] = {}

    def is_disabled(self, name: str) -> bool:
        """Tell whether the user switched off this name or path, or a folder above it."""
        return any(f"{name.casefold()}/".startswith(f"{each}/") for each in self._disabled)

    def add(self, label: str, explanation: str) -> None:
        """Note a file that was left out for a fault of its own."""
        if self._is_new(label, explanation):
            self._faults.append((label, explanation))

    def add_unused(self, label: str, reason: str) -> None:
        """Note one of several things that are to be listed after the same reason."""
        if self._is_new(label, reason):
            self._unused.setdefault(reason, []).append(label)

    def take(self) -> list[str]:
        """Return the warnings that have come up since the last call."""
        faults = self._faults
        unused = self._unused
        self._faults = []
        self._unused = {}
        warnings = [f"Guidance was left out: {explanation}" for _, explanation in faults[:_MAX_EXPLAINED]]
        if others := [label for label, _ in faults[_MAX_EXPLAINED:]]:
            warnings.append(f"More guidance was left out: {_listed(others)}.")
        return warnings + [f"{reason}: {_listed(labels)}." for reason, labels in unused.items()]

    def _is_new(self, label: str, text: str) -> bool:
        is_new = (label, text) not in self._seen and not self.is_disabled(label)
        self._seen.add((label, text))
        return is_new


def _listed(labels: Collection[str]) -> str:
    named = ", ".join(list(labels)[:_MAX_NAMED])
    return named if len(labels) <= _MAX_NAMED else f"{named} and {len(labels) - _MAX_NAMED} more"
