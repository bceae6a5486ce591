"""What Harbor's side hands to the agent in a task's container."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

ROOT = Path("/installed-agent/codeact")
"""This folder of the container holds all that we install there."""


class Request(BaseModel):
    """One run. It travels as a file that is deleted once read, so no command line or variable shows the key."""

    instruction: str
    settings: dict[str, Any]
    variables: dict[str, str]
    """These are set for the agent, and not for the model's commands."""
    certificates: str
    mcp_servers: dict[str, dict[str, Any]]
    skills_dir: str | None
    log_folder: str
