"""Notices when an edit breaks the syntax of a Python, JSON, TOML or shell file, or adds lint to a Python one."""

from __future__ import annotations

import ast
import contextlib
import importlib
import json
import subprocess
import warnings
from collections import Counter
from pathlib import Path

_MAX_CHECKED_BYTES = 1024 * 1024
_MAX_LINT_ERRORS = 10


def problem_notes(path: Path, before: bytes | None, after: bytes, lints: bool) -> list[str]:
    """Return what a result must say about the errors that an edit has added."""
    if error := introduced_error(path, before, after):
        return [f"Saved, but the file now has a syntax error: {error}"]
    found = introduced_lint(path, before, after) if lints else []
    return [f"New lint error at {each}" for each in found]


def introduced_error(path: Path, before: bytes | None, after: bytes) -> str | None:
    """Return the new syntax error, if any. A file that was broken before may be in a dialect that we do not know."""
    if len(after) > _MAX_CHECKED_BYTES:
        return None
    error = _error(path.suffix.lower(), after)
    if error is None or (before and _error(path.suffix.lower(), before)):
        return None
    return error


def introduced_lint(path: Path, before: bytes | None, after: bytes) -> list[str]:
    if path.suffix.lower() != ".py" or len(after) > _MAX_CHECKED_BYTES:
        return []
    known = Counter(key for _, key, _ in _lint(before or b""))
    new = []
    for line, key, message in _lint(after):
        known[key] -= 1
        if known[key] < 0:
            new.append(f"line {line}: {message}")
    return new[:_MAX_LINT_ERRORS]


def _lint(data: bytes) -> list[tuple[int, str, str]]:
    """Return each finding's line, a key that identifies it even if it moves to another line, and its message."""
    try:
        found = importlib.import_module("pyflakes.checker").Checker(ast.parse(data)).messages
    except (ImportError, SyntaxError, ValueError, RecursionError):
        return []
    return sorted(
        (each.lineno, f"{each.message}{each.message_args[:1]}", each.message % each.message_args) for each in found
    )


def _error(suffix: str, data: bytes) -> str | None:
    try:
        with contextlib.suppress(ImportError, OSError, RecursionError, MemoryError, subprocess.TimeoutExpired):
            _parse(suffix, data)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except ValueError as error:
        return str(error)
    return None


def _parse(suffix: str, data: bytes) -> None:
    if suffix in (".py", ".pyi"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(data)
    elif suffix == ".json" and data:
        json.loads(data)
    elif suffix == ".toml":
        importlib.import_module("tomllib").loads(data.decode("utf-8-sig"))  # It exists from Python 3.11 on.
    elif suffix in (".sh", ".bash"):
        check = subprocess.run(["bash", "-O", "extglob", "-n"], input=data, capture_output=True, timeout=5, check=False)
        if check.returncode:
            raise ValueError(check.stderr.decode(errors="replace").removeprefix("bash: ").partition("\n")[0])
