"""Changes the user's config.toml, keeping its comments and its order."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from codeact.config.schema import as_names
from codeact.errors import ConfigError
from codeact.paths import config_folder
from codeact.text import read_text


def save(section: str, values: Mapping[str, Any]) -> Path:
    """Write the values to a section of the user's file, and return the file's path.

    A list is appended to the existing one. Only the user can read the file, since it may hold an API key.
    """
    path = (config_folder() / "config.toml").resolve()
    document = tomlkit.parse(read_text(path) if path.exists() else "")
    table = document.setdefault(section, tomlkit.table())
    for key, value in values.items():
        table[key] = [*as_names(table.get(key, [])), *value] if isinstance(value, list) else value
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
            draft.write(tomlkit.dumps(document))
        os.replace(draft.name, path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. CODEACT_HOME names another folder.") from None
    return path
