"""Reads a benchmark's tasks."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from codeact.errors import ConfigError
from codeact.extras import import_extra
from codeact.text import decode_text

Task = dict[str, Any]
"""Plain JSON, so that it can travel to another machine. It has an `id`."""

_MAX_BYTES = 2 * 1024**3


def read_records(path: Path, fields: Iterable[str], check: Callable[[Task], object] = lambda _: None) -> list[Task]:
    """Read records from JSON lines or from one JSON list, gzipped or not.

    Each of `fields` must be text, and `check` may raise `ValueError` to refuse a record.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            text = decode_text(file.read(_MAX_BYTES + 1), str(path), _MAX_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check --data.") from None
    records = []
    for place, record in _parsed(text, path):
        try:
            missing = [name for name in fields if not (isinstance(record, dict) and isinstance(record.get(name), str))]
            if missing:
                raise ValueError(f"it has no text under {', '.join(missing)}")
            check(record)
        except ValueError as error:
            raise ConfigError(f"{path}, {place}: {error}. Fix or remove that row.") from None
        records.append(record)
    return records


def from_hub(name: str, *subset: str) -> list[Task]:
    datasets = import_extra("datasets", "eval")
    try:
        return list(datasets.load_dataset(name, *subset, split="test"))
    except Exception as error:  # The library raises many kinds of exception.
        raise ConfigError(f"Cannot load {name} from the Hugging Face Hub: {error}. Name a file with --data.") from None


def _parsed(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    is_list = text.lstrip().startswith("[")
    parts = [text] if is_list else text.split("\n")
    for number, part in enumerate(parts, 1):
        try:
            value = json.loads(part) if part.strip() else None
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", 1) if is_list else number
            raise ConfigError(f"{path}, line {line}: it is not valid JSON. Fix or remove that row.") from None
        if is_list:
            yield from ((f"item {index}", each) for index, each in enumerate(value or (), 1))
        elif part.strip():
            yield f"line {number}", value
