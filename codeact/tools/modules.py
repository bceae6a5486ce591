"""Imports the user's tool files and modules."""

import contextlib
import functools
import importlib
import importlib.util
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from codeact.errors import ConfigError

IMPORT_LOCK = threading.RLock()
"""Importing by path changes `sys.path`, and leaves a half-made module in `sys.modules` meanwhile."""
_IMPORTED_FILES = "__codeact_files__"


def import_source(source: str | os.PathLike[str]) -> ModuleType:
    """Import a file, a package's folder, or a module by its name."""
    path = Path(source) / "__init__.py" if os.path.isdir(source) and "/" in str(source) else Path(source)
    is_path = not isinstance(source, str) or "/" in source or source.endswith(".py")
    if is_path and not path.is_file():
        raise ConfigError(f"There is no tool file {path}. Check the path.")
    with IMPORT_LOCK:
        earlier = set(sys.modules)
        try:
            module = _import_file(path.resolve()) if is_path else importlib.import_module(str(source))
        except (Exception, SystemExit) as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
            where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
            cause = str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
            raise ConfigError(f"The tools in {source} could not be loaded{where}: {cause}") from error
        # The module remembers the files that it imported, since importing it for a second agent brings in nothing new.
        new_modules = [each for name, each in sys.modules.copy().items() if name not in earlier]
        vars(module)[_IMPORTED_FILES] = files_of(module).union(*map(_files_of_module, new_modules))
    return module


def files_of(thing: object) -> frozenset[Path]:
    """Return the user's files that a module, a function or an object came from, as far as they are known."""
    if isinstance(thing, functools.partial):
        return files_of(thing.func)
    if isinstance(thing, ModuleType):
        return _files_of_module(thing)
    return _files_of_module(sys.modules.get(getattr(thing, "__module__", "")))


def _files_of_module(module: object) -> frozenset[Path]:
    attributes = getattr(module, "__dict__", {})
    files: frozenset[Path] = attributes.get(_IMPORTED_FILES, frozenset())
    file = attributes.get("__file__")
    if isinstance(file, str) and "-packages/" not in file:
        return files | {Path(file).absolute()}
    return files


def _import_file(path: Path) -> ModuleType:
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") == str(path):
            return module
    root = path.parent
    parts = [] if path.name == "__init__.py" else [path.stem]
    while (root / "__init__.py").is_file() and root != root.parent:
        parts.insert(0, root.name)
        root = root.parent
    with _also_searching(root):
        if root != path.parent and _is_found_in(parts[0], root):
            return importlib.import_module(".".join(parts))
        name = re.sub(r"\W", "_", "_".join(parts))
        while name in sys.modules or not _is_found_in(name, root):  # It must not shadow another module.
            name += "_"
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ConfigError("it is not a .py, .yaml or .json file.")
        module = importlib.util.module_from_spec(spec)
        sys.modules[name] = module
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return module


def _is_found_in(name: str, root: Path) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is None or spec.origin is None or root in Path(spec.origin).parents[:2]


@contextlib.contextmanager
def _also_searching(folder: Path) -> Iterator[None]:
    """Put the folder on `sys.path` for one import only. It may be the workspace, where the agent can write modules."""
    entry = str(folder)
    sys.path.append(entry)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        del sys.path[max(index for index, each in enumerate(sys.path) if each == entry)]
