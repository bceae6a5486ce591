"""Fits cloudpickle to the variables of a kernel, which are loaded into another kernel's namespace."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import io
import os
import pickle
import sys
import tempfile
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import IO, Any

import cloudpickle

from codeact_worker.protocol.values.parts import PLAIN_TYPES, is_a

PYTHON = f"{sys.version_info[0]}.{sys.version_info[1]}"

_PROTOCOL = 5
_CACHED_FUNCTION = type(functools.lru_cache(len))
_WITHOUT_IDENTITY = PLAIN_TYPES | {bytes, tuple, frozenset, CodeType, ModuleType, pickle.PickleBuffer}


class _Namespace:
    """Stands for the namespace of the kernel that loads the pickle."""

    def __reduce__(self) -> Any:
        return namespace, ()


class Pickler(cloudpickle.Pickler):
    """Pickles a cell's objects so that they behave as before, and refuses those that would not."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, _PROTOCOL)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType and value.__globals__ is namespace():
            return _with_live_globals(super().reducer_override(value))
        if kind is ModuleType and getattr(value, "__spec__", None) is not None:
            return import_with_submodules, (value.__name__, _submodules_of(value.__name__))
        if kind is _CACHED_FUNCTION and value.__module__ == "__main__":
            return cached, (value.__wrapped__, value.cache_parameters())
        if kind is functools.cached_property:
            return kind, (value.func,), {"attrname": value.attrname}
        if value is os.environ:
            return getattr, (os, "environ")
        if kind in (MethodType, BuiltinMethodType) and (module := _module_that_offers(value)):
            return getattr, (module, value.__name__)
        if kind is io.TextIOWrapper and value not in (sys.stdout, sys.stderr):  # It would come back as a StringIO.
            raise pickle.PicklingError("a file cannot be saved")
        if kind is tempfile.TemporaryDirectory or is_a(value, "numpy", "memmap"):
            raise pickle.PicklingError(f"a {kind.__name__} cannot be saved")
        return super().reducer_override(value)


class TooLarge(Exception):
    """There is no room left for this variable."""

    def __init__(self) -> None:
        super().__init__("it does not fit in sandbox.max_variables_mib")


class TrialPickler(Pickler):
    """Pickles one variable to see whether that works, and which objects it may share with others."""

    def __init__(self, file: Any, room: int) -> None:
        super().__init__(file)
        self.shared: dict[int, Any] = {}
        """By id, the objects that must stay one object if another variable holds them too."""
        self._room = room

    def persistent_id(self, value: Any) -> None:
        """Look at each object before it is pickled."""
        if type(value) not in _WITHOUT_IDENTITY and has_identity(value):  # Most objects are spared the call.
            self.shared[id(value)] = value

    def reducer_override(self, value: Any) -> Any:
        if _size_of_buffers(value) > self._room:
            raise TooLarge
        return super().reducer_override(value)


class Unpickler(pickle.Unpickler):
    """Loads what `Pickler` wrote, apart from the code of another version of Python, which could crash this one."""

    def __init__(self, file: IO[bytes], python: str) -> None:
        super().__init__(file)
        self._python = python

    def find_class(self, module: str, name: str) -> Any:
        if name == "_make_function" and self._python != PYTHON:
            raise pickle.UnpicklingError(f"its code is for Python {self._python}, and this is {PYTHON}")
        return super().find_class(module, name)


def forget_classes() -> None:
    """Have cloudpickle make each class anew. It would use the present one, with whatever has been added to that."""
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()


# Saved variables name the next three functions, so those must keep their names and their module.


def namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def import_with_submodules(name: str, submodules: list[str]) -> ModuleType:
    """Import a module. After `import xml.dom`, the variable `xml` is of no use without its submodule."""
    module = importlib.import_module(name)
    for submodule in submodules:
        with contextlib.suppress(Exception):  # Code that uses it gets an AttributeError.
            importlib.import_module(submodule)
    return module


def cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _with_live_globals(reduced: Any) -> Any:
    """cloudpickle gives a function a copy of the globals that it uses, which no later cell could change."""
    if reduced is NotImplemented:
        return reduced
    make, (code, _, *arguments), (attributes, slots), *rest = reduced
    return make, (code, _Namespace(), *arguments), (attributes, {**slots, "__globals__": {}}), *rest


def _submodules_of(name: str) -> list[str]:
    prefix = f"{name}."
    return sorted(each for each in list(sys.modules) if each.startswith(prefix) and "._" not in each[len(name) :])


def _module_that_offers(method: Any) -> ModuleType | None:
    """Find the module of a function such as `random.randint`, which is a method of that module's own object."""
    module = sys.modules.get(type(method.__self__).__module__)
    is_offered = module is not None and vars(module).get(method.__name__) is method
    return module if is_offered and getattr(module, "__name__", "") not in ("__main__", "builtins") else None


def _size_of_buffers(value: Any) -> int:
    """Return the size of a value that may be copied whole before a byte is written, which could use up the memory."""
    if is_a(value, "polars", "DataFrame") or is_a(value, "polars", "Series"):
        return int(value.estimated_size())
    if is_a(value, "torch", "Tensor") and not value.is_sparse:
        return int(value.untyped_storage().nbytes())
    return int(value.nbytes) if is_a(value, "numpy", "ndarray") else 0


def has_identity(value: Any) -> bool:
    """Tell whether it matters that this stays one object. It does not for what cannot change, or is imported."""
    kind = type(value)
    if kind in _WITHOUT_IDENTITY:
        return False
    if kind in (list, dict, set):
        return True
    if issubclass(kind, type) or inspect.isroutine(value):
        return getattr(value, "__module__", None) == "__main__" or "<" in getattr(value, "__qualname__", "")
    return not is_a(value, "numpy", "dtype")
