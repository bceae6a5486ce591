"""The values that a kernel is given. The host keeps them, since the model could not make them again."""

import itertools
from collections.abc import Mapping
from typing import Any

from codeact.portal import in_thread
from codeact.tools.paths import SharedFolders
from codeact.tools.values import packed
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.values.parts import CannotTravel, Parcel


class Variables:
    """The variables of one agent's kernel. A kernel fetches each one whose version it does not have yet."""

    def __init__(self) -> None:
        self.versions: dict[str, int] = {}
        self._values: dict[str, Any] = {}
        self._count = itertools.count()

    def update(self, values: Mapping[str, Any]) -> None:
        self._values |= values
        self.versions |= dict.fromkeys(values, next(self._count))

    def values(self) -> dict[str, Any]:
        return dict(self._values)

    def forget(self, *names: str) -> None:
        for name in names:
            del self._values[name]
            del self.versions[name]

    async def parcel(self, name: str, folders: SharedFolders) -> Parcel:
        try:
            return await in_thread(packed, self._values[name], folders.in_sandbox)
        except CannotTravel as problem:
            raise Refusal(str(problem)) from None
