"""Finds the variables that are a module's own objects, as after `from settings import OPTIONS`."""

from __future__ import annotations

import importlib
import inspect
import sys
import sysconfig
from types import ModuleType
from typing import Any, NamedTuple

from codeact_worker.kernel.pickling import has_identity, namespace


class Imported:
    """Stands for a library's object in a pickle, so that loading imports it again."""

    def __init__(self, module: ModuleType, name: str) -> None:
        self._module = module
        self._name = name

    def __reduce__(self) -> Any:
        return getattr, (_Module(self._module.__name__), self._name)


class _Module(NamedTuple):
    """Stands for a module without its submodules."""

    name: str

    def __reduce__(self) -> Any:
        return importlib.import_module, (self.name,)


def imported_among(values: dict[str, Any]) -> tuple[dict[str, Imported], list[str]]:
    """Return the variables that are a library's objects, and the names of those that are the project's.

    Cells may have changed one of the project's, such as a frame, so it is saved whole and comes back as a copy.
    """
    objects = {name: value for name, value in values.items() if has_identity(value) and not _is_code(value)}
    from_libraries: dict[str, Imported] = {}
    in_project: set[int] = set()
    standard_library = sysconfig.get_path("stdlib")
    for module in list(sys.modules.values()) if objects else ():
        if type(module) is not ModuleType or vars(module) is namespace():
            continue
        attributes = vars(module)
        file = attributes.get("__file__")
        if isinstance(file, str) and "-packages/" not in file and not file.startswith(standard_library):
            in_project.update(map(id, list(attributes.values())))
            continue
        for name in objects.keys() & attributes.keys():
            if attributes[name] is objects[name]:
                from_libraries.setdefault(name, Imported(module, name))
    copies = [name for name, value in objects.items() if id(value) in in_project and name not in from_libraries]
    return from_libraries, copies


def _is_code(value: Any) -> bool:
    return issubclass(type(value), type) or inspect.isroutine(value)
