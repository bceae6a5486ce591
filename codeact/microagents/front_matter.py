"""Reads the YAML at the top of a Markdown file, as people and other agents' editors really write it."""

import re
from typing import Any

import yaml

from codeact.errors import ConfigError
from codeact.text import well_formed

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^([A-Za-z][\w-]*)[ \t]*:", re.MULTILINE)
_STRUCTURED_KEYS = ("triggers", "inputs")


class FrontMatter:
    """The front matter holds a file's keys. Case, `-` and `_` make no difference to a key, and every scalar is text."""

    def __init__(self, fields: dict[str, Any], label: str) -> None:
        self._fields = {_normalised(key): value for key, value in fields.items()}
        self._label = label

    def __contains__(self, key: str) -> bool:
        return _normalised(key) in self._fields

    def text(self, key: str) -> str:
        value = self._fields.get(_normalised(key))
        return well_formed(" ".join(value.split())) if isinstance(value, str) and value not in ("null", "~") else ""

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.text(key).casefold()
        return value in ("true", "yes", "on", "1") if value else default

    def items(self, key: str) -> list[Any]:
        """Return a list's entries. Text is split at each comma that is not inside braces, as in `*.{js,ts}`."""
        value = self._fields.get(_normalised(key)) or []
        if isinstance(value, dict):
            raise ConfigError(f"{self._label} has a table as its {key}. Write a list: [one, two].")
        return re.findall(r"(?:\{[^{}]*\}|[^,])+", self.text(key)) if isinstance(value, str) else list(value)

    def words(self, key: str) -> tuple[str, ...]:
        return tuple(each.strip() for each in self.items(key) if isinstance(each, str) and each.strip())

    def names(self, key: str) -> list[str]:
        """Return the names in a text, a table, or a list of names or of tables that each have a `name`."""
        value = self._fields.get(_normalised(key)) or []
        entries = value.replace(",", " ").split() if isinstance(value, str) else value
        names = [each.get("name") if isinstance(each, dict) else each for each in entries]
        return [name for name in names if isinstance(name, str) and re.fullmatch(r"[\w-]+", name)]


def split_front_matter(text: str, label: str) -> tuple[FrontMatter, str]:
    """Return a file's keys and its body."""
    if not (found := _FRONT_MATTER.match(text)):
        return FrontMatter({}, label), text.strip()
    try:
        fields = _parsed(found[1]) or {}
    except (yaml.YAMLError, RecursionError):
        fields = _parsed_key_by_key(found[1], label)
    if not isinstance(fields, dict):
        raise ConfigError(f"{label} has front matter without keys. Write lines such as `triggers: [git]`.")
    return FrontMatter(fields, label), text[found.end() :].strip()


def without_front_matter(text: str) -> str:
    found = _FRONT_MATTER.match(text)
    if found and _KEY.search(found[1]):
        return text[found.end() :].strip()
    return text.strip()


def _parsed(text: str) -> Any:
    return yaml.load(text, yaml.BaseLoader)  # This loader reads all as text, so that `no` or `3.10` stays a word.


def _parsed_key_by_key(front_matter: str, label: str) -> dict[str, Any] | None:
    """Take a value that is not YAML as it stands. Other agents accept `description: a: b` and `globs: *.ts`."""
    keys = list(_KEY.finditer(front_matter))
    ends = [*(key.start() for key in keys[1:]), len(front_matter)]
    fields: dict[str, Any] = {}
    for key, end in zip(keys, ends, strict=False):
        value = front_matter[key.end() : end]
        try:
            fields[key[1]] = _parsed(f"value: {value}")["value"]
        except (yaml.YAMLError, RecursionError):
            if key[1].casefold() in _STRUCTURED_KEYS:
                line = front_matter.count("\n", 0, key.start()) + 2
                raise ConfigError(
                    f"{label} has front matter that is not valid YAML at line {line}. Fix it, or quote the value."
                ) from None
            is_list = value.lstrip(" \t").startswith("\n") and value.lstrip().startswith("- ")
            fields[key[1]] = re.findall(r"^[ \t]*- +(.+)", value, re.MULTILINE) if is_list else value
    return fields or None


def _normalised(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).casefold()
