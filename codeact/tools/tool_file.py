"""Reads a manager's YAML or JSON file, with its `${env|...}` and `${sub|...}`."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

import yaml

from codeact.errors import ConfigError
from codeact.text import read_text
from codeact.tools.includes import Includes
from codeact.tools.registry import registry

_PLACEHOLDER = re.compile(r"\$\{\s*(env|sub)\s*\|\s*([^,}]*?)\s*(?:,\s*([^}]*?)\s*)?\}")
_KEYS = ("name", "tools", "llm", "prompts")
_MAX_VALUES = 100_000
_MAX_DEPTH = 50


def read_tool_file(path: Path) -> tuple[dict[str, Any], frozenset[Path]]:
    """Return the file's content, and the paths that decide it, which no sandbox may change."""
    expander = _Expander(path.parent)
    content = expander.file(path, ())
    if not isinstance(content, dict) or not isinstance(content.get("tools"), list | dict):
        raise ConfigError(f"{path} has no top-level list `tools`. Write `tools:` and then a line `- NAME` for each.")
    if isinstance(content["tools"], list):
        content["tools"] = [each for each in content["tools"] if each is not None]
    content["tools"] = with_implied_names(content["tools"])
    if ignored := [str(key) for key in content if key not in _KEYS]:
        logging.getLogger("codeact").warning("%s: these keys mean nothing here: %s.", path, ", ".join(ignored))
    return content, frozenset(expander.files)


def with_implied_names(tools: Any) -> Any:
    """Read `{"WebSearch": {"provider": "you"}}` as the settings of the registered tool that the key names."""
    if not isinstance(tools, dict):
        return tools
    return {
        key: {"name": key} | value if isinstance(value, dict) and key in registry.names() else value
        for key, value in tools.items()
    }


class _Expander:
    """Fills the placeholders of a file. It works on parsed values, so that no variable's value is read as YAML."""

    def __init__(self, folder: Path) -> None:
        self._includes = Includes(folder)
        self._values = 0
        self.files: set[Path] = set()

    def file(self, path: Path, including: tuple[Path, ...]) -> Any:
        if path in including:
            raise ConfigError(f"{path} includes itself through ${{sub|...}}. Remove one of the includes.")
        self.files.add(path.absolute())
        text = read_text(path)
        is_json = path.suffix.lower() == ".json"
        try:
            parsed = json.loads(text) if is_json else yaml.safe_load(text)
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())[:300]
            raise ConfigError(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {problem}") from None
        return self._expand(parsed, (*including, path), 0)

    def _expand(self, value: Any, files: tuple[Path, ...], depth: int) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES or depth > _MAX_DEPTH:
            raise ConfigError(f"{files[-1]} is over the limit of {_MAX_VALUES:,} values or {_MAX_DEPTH} levels.")
        if isinstance(value, dict):
            return {key: self._expand(each, files, depth + 1) for key, each in value.items()}
        if isinstance(value, list):
            return [self._expand(each, files, depth + 1) for each in value]
        if not isinstance(value, str):
            return value
        if whole := _PLACEHOLDER.fullmatch(value.strip()):
            return self._fill(whole, files)
        return _PLACEHOLDER.sub(lambda part: str(self._fill(part, files) or ""), value)

    def _fill(self, placeholder: re.Match[str], files: tuple[Path, ...]) -> Any:
        kind, name, default = placeholder.groups()
        if kind == "env":
            if name not in os.environ and default is None:
                raise ConfigError(f"{files[-1]} needs the variable {name}. Set it, or write ${{env|{name}, default}}.")
            return os.environ.get(name, None if default in ("null", "~") else default)
        try:
            included = self._includes.find(name)
        except ConfigError as error:
            raise ConfigError(f"{files[-1]}: {placeholder[0]} must name one file. {error}") from None
        if not included.is_relative_to(self._includes.folder):
            # A file of the same name in our own folder would win next time, so no sandbox may add one there.
            self.files.add(self._includes.folder)
        return self.file(included, files)
