"""The settings that hold in a terminal unless the user has set them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codeact.cli.flags import interactive_defaults
from codeact.config.schema import Settings


@dataclass(frozen=True)
class Offers:
    """What the user has agreed to at the start: the workspace, and perhaps that project's own image."""

    workspace: Path
    image: str | None = None

    @property
    def workspace_default(self) -> dict[str, Any]:
        return {"core.workspace_base": self.workspace}

    def defaults_for(self, settings: Settings) -> dict[str, Any]:
        """Return the defaults of an agent that has these settings otherwise."""
        return {
            **self.workspace_default,
            "sandbox.base_container_image": self.image if settings.core.workspace_base == self.workspace else None,
            **interactive_defaults(settings),
        }
