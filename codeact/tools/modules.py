"""Imports the user's tool files and modules."""

import contextlib
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from codeact.errors import ConfigError

LOADED_FILES: set[Path] = set()
"""Every file that tools were loaded from. The host may load them again, so no sandbox may change them."""


def import_source(source: str | os.PathLike[str]) -> ModuleType:
    """A file, a package's folder, or the name of a module. What it prints goes to stderr, away from the answer."""
    path = Path(source) / "__init__.py" if os.path.isdir(source) and "/" in str(source) else Path(source)
    is_path = not isinstance(source, str) or "/" in source or source.endswith(".py")
    if is_path and not path.is_file():
        raise ConfigError(f"There is no tool file {path}. Check the path.")
    earlier = set(sys.modules)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            module = _import_file(path.resolve()) if is_path else importlib.import_module(str(source))
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        cause = str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
        raise ConfigError(f"The tools in {source} could not be loaded{where}: {cause}") from error
    for each in (module, *(sys.modules[name] for name in sys.modules.keys() - earlier)):
        note_loaded(each)
    return module


def note_loaded(module: object) -> None:
    if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str) and "-packages/" not in file:
        LOADED_FILES.add(Path(file).absolute())


def _import_file(path: Path) -> ModuleType:
    for module in list(sys.modules.values()):
        if vars(module).get("__file__") == str(path) if isinstance(module, ModuleType) else False:
            return module
    root, parts = path.parent, [] if path.name == "__init__.py" else [path.stem]
    while (root / "__init__.py").is_file() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    with _also_searching(root):
        if root != path.parent and _is_found_in(parts[0], root):
            return importlib.import_module(".".join(parts))
        name = re.sub(r"\W", "_", "_".join(parts))
        while name in sys.modules or not _is_found_in(name, root):  # Never in the place of another module.
            name += "_"
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ConfigError("it is not a .py, .yaml or .json file.")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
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
    """Only for this import: the folder may be the workspace, where the agent can write modules."""
    sys.path.append(entry := str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        del sys.path[max(index for index, each in enumerate(sys.path) if each == entry)]
