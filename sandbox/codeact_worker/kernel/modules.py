"""Makes `import` give the new code of a project's module that has been edited.

An edited module is dropped from `sys.modules`, together with its package and all that imports it.
Nothing is run again until a cell imports it, and installed packages are left alone.
A package with compiled parts stays too: they cannot load twice, and would mix old classes with new ones.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import itertools
import os
import re
import sys
import sysconfig
import time
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_IMPORT = re.compile(
    r"""\bfrom \s+ (\w[\w.]*) \s+ import\b
    | (?:^|[;:]) [ \t]* import [ \t]+ ((?:[\w., \t]|\\\r?\n)+)
    | (?:import_module|__import__) \( \s* ['"] (\w+)""",
    re.MULTILINE | re.VERBOSE,
)
_FIRST_NAME = re.compile(r"(?<![\w.])\w+")
_WORD = re.compile(r"\w+")
# File systems round times, so a file that changed this recently can change again and keep its times.
_RECENT_SECONDS = 2


@dataclass
class _Source:
    """A module's file, as it was when the module was loaded."""

    path: str
    loaded_as: str
    """This is the module's `__file__`, which may be relative."""
    content: bytes
    stamp: tuple[int, ...] | None = None

    def has_changed(self) -> bool:
        try:
            status = os.stat(self.path)
            stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
            if stamp != self.stamp and Path(self.path).read_bytes() != self.content:
                return True
        except OSError:
            return True
        self.stamp = stamp if time.time() - status.st_ctime > _RECENT_SECONDS else None
        return False

    def imported_names(self) -> set[str]:
        """Return the top-level packages that the file imports. This is much quicker than parsing it."""
        imports = _IMPORT.findall(self.content.decode(errors="replace"))
        return set(_FIRST_NAME.findall(" ".join(itertools.chain.from_iterable(imports))))


class ProjectModules:
    """The modules that were loaded from outside the standard library and the installed packages."""

    def __init__(self, namespace: dict[str, Any], package_folders: Iterable[str]) -> None:
        """Take the variables of the cells as `namespace`, and the kernel's own packages as `package_folders`."""
        self._namespace = namespace
        self._package_folders = tuple(
            os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), *package_folders)
        )
        self._sources: dict[str, _Source] = {}
        self._dropped: weakref.WeakSet[ModuleType] = weakref.WeakSet()
        self._outdated: dict[str, Any] = {}
        self._compiled_packages: set[str] = set()

    def install(self) -> None:
        """Hook into the loading of source files, and keep `importlib.reload` working on a dropped module."""
        original_get_code = SourceFileLoader.get_code
        original_reload = importlib.reload

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = os.fspath(loader.path)
            if "-packages/" in path or path.startswith(self._package_folders):
                return original_get_code(loader, name)
            content = loader.get_data(path)
            self._sources[name] = _Source(os.path.abspath(path), path, content)
            if _discard_old_bytecode(path):
                return loader.source_to_code(content, path)
            return original_get_code(loader, name)

        def reload(module: ModuleType) -> ModuleType:
            if isinstance(module, ModuleType) and module in self._dropped:
                self._restore(module)
            return original_reload(module)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        importlib.reload = reload

    def drop_edited(self) -> None:
        sources = self._sources.copy()  # Another thread may be importing.
        stale = {_package_of(name) for name, source in sources.items() if source.has_changed()}
        if not stale:
            return
        imports = {name: source.imported_names() for name, source in sources.items()}
        while importers := {_package_of(name) for name in sources if imports[name] & stale} - stale:
            stale |= importers
        self._sources = {name: source for name, source in self._sources.items() if _package_of(name) not in stale}
        loaded = {name: module for name, module in sys.modules.copy().items() if _package_of(name) in stale}
        self._compiled_packages |= {
            _package_of(name) for name, module in loaded.items() if _file_of(module).endswith(tuple(EXTENSION_SUFFIXES))
        }
        dropped: dict[str, Any] = {}
        for name in sorted(loaded):  # A package comes before its modules, which go with it.
            is_ours = name in sources and _file_of(loaded[name]) == sources[name].loaded_as
            if (is_ours or name.rpartition(".")[0] in dropped) and _package_of(name) not in self._compiled_packages:
                dropped[name] = sys.modules.pop(name)
        for name in dropped:  # A package without `__init__.py` stays, and `from package import` would look there.
            parent, _, child = name.rpartition(".")
            with contextlib.suppress(KeyError, AttributeError):
                delattr(sys.modules[parent], child)
        self._dropped.update(module for module in dropped.values() if isinstance(module, ModuleType))
        self._outdated |= {name: value for name, value in self._namespace.items() if _is_from(dropped, value)}
        importlib.invalidate_caches()

    def warnings_for(self, code: str) -> Iterator[str]:
        """Say where a cell that has just run may have used old code."""
        self._outdated = {name: value for name, value in self._outdated.items() if self._namespace.get(name) is value}
        if self._outdated:
            names = sorted(self._outdated.keys() & _WORD.findall(code))
            if names:
                yield f"Old code, from before its module was edited: {', '.join(names)}. Import it again"
        for package in sorted(self._compiled_packages):
            yield (
                f"{package} has compiled parts, so cells still run it as it was before the edit. "
                "Use the shell, or restart the kernel with os._exit(0)"
            )

    def _restore(self, module: ModuleType) -> None:
        parent, _, child = module.__name__.rpartition(".")
        if parent:
            setattr(importlib.import_module(parent), child, module)
        sys.modules[module.__name__] = module
        self._dropped.discard(module)
        self._outdated = {name: value for name, value in self._outdated.items() if value is not module}


def _package_of(name: str) -> str:
    return name.partition(".")[0]


def _is_from(modules: dict[str, ModuleType], value: Any) -> bool:
    """Tell whether a variable holds one of the modules, or a function, class or instance that it defines."""
    if issubclass(type(value), ModuleType):
        return any(value is module for module in modules.values())
    owner = value.__module__ if inspect.isfunction(value) else inspect.getattr_static(value, "__module__", None)
    return isinstance(owner, str) and owner in modules


def _file_of(module: object) -> str:
    """Return a module's file without running its code, which a lazy module would do."""
    return str(inspect.getattr_static(module, "__file__", ""))


def _discard_old_bytecode(path: str) -> bool:
    """Tell whether the cached bytecode predates the source. Python misses an edit of equal size in the same second."""
    cache = importlib.util.cache_from_source(path)
    try:
        is_old = os.stat(cache).st_mtime_ns <= os.stat(path).st_ctime_ns
    except OSError:
        return False
    if is_old:
        with contextlib.suppress(OSError):
            os.unlink(cache)
    return is_old
