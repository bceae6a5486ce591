"""Fits a value from the sandbox to the type that the host declares for it, before Pydantic validates it.

Alone, Pydantic would take a frame for a list of its labels, a missing value for the text `nan`, and a path of the
sandbox for one of the host.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from codeact.tools import places
from codeact.tools.arrivals import Arrivals, NotValid, arguments_for, keys_also_as_text, not_whole
from codeact.tools.misspellings import misspelt_key
from codeact.tools.paths import PATH_FORMATS, PathRules, SandboxPath
from codeact.tools.places import Place
from codeact.tools.records import SandboxRecord, cached_adapter, has_field
from codeact.tools.schema import MEMBER_NAMES, SECRET_FORMAT, Schema, parts_of_validator, python_schema
from codeact_worker.protocol.values.parts import CannotTravel, is_a, is_missing
from codeact_worker.protocol.values.previews import PYTHON_TYPE, library_type

_HIDDEN_SECRET = "*" * 10
_SEQUENCES = ("np.ndarray", "pd.Series", "pd.Index", "pl.Series", "pa.Array", "pa.ChunkedArray")


def fitted(
    value: Any, adapter: TypeAdapter[Any], schemas: Sequence[Schema], paths: PathRules, arrivals: Arrivals
) -> Any:
    """Return the value ready for the adapter, whose JSON Schemas these are. Raises `CannotTravel`.

    Once the value is validated, `arrivals` is to check it.
    """
    return _Fitter(adapter, paths, arrivals).fit(value, [(schema, schema) for schema in schemas])


class _Fitter:
    """Walks a value and its schemas together."""

    def __init__(self, adapter: TypeAdapter[Any], paths: PathRules, arrivals: Arrivals) -> None:
        self._adapter = adapter
        self._paths = paths
        self._arrivals = arrivals
        self._of_subclasses: dict[type, _Fitter] = {}

    @functools.cached_property
    def _classes(self) -> dict[Any, list[type]]:
        """Return the adapter's models and dataclasses, by the titles that its JSON Schema gives them."""
        parts = parts_of_validator(self._adapter.core_schema)
        kinds = [part["cls"] for part in parts if part.get("type") in ("model", "dataclass")]
        classes: dict[Any, list[type]] = {}
        for kind in dict.fromkeys(kinds):
            settings = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
            classes.setdefault(settings.get("title") or kind.__name__, []).append(kind)
        return classes

    def fit(self, value: Any, place: Place) -> Any:
        is_nan = type(value) is float and math.isnan(value)
        if value is None or (type(value) in (int, float, bool) and not is_nan):
            return value
        options = places.options_at(place)
        takes_any = not options or any("type" not in schema for schema, _ in options)  # Or it takes this very class.
        if is_nan or is_missing(value):
            return value if takes_any or (is_nan and places.is_read_raw(options)) else _missing(value, options)
        if isinstance(value, Path):  # It was in an array, and so was translated before its declared type was known.
            value = SandboxPath(self._paths.folders.in_sandbox(value))
        if isinstance(value, str):
            return self._text(value, options)
        if isinstance(value, dict):
            return self._mapping(value, options)
        if isinstance(value, list | tuple | set | frozenset):
            return self._items(_in_declared_order(value, options), options)
        _refuse_other_library(value, options)
        if takes_any:
            return value
        simpler = _as_python(value)
        return value if simpler is value else self.fit(simpler, place)

    def _items(self, value: Any, options: Place) -> Any:
        items = [self.fit(each, places.of_item(options, index)) for index, each in enumerate(value)]
        return getattr(value, "_make", type(value))(items)

    def _text(self, text: str, options: Place) -> Any:
        formats = [schema.get("format") for schema, _ in options if schema.get("type") == "string"]
        if text == _HIDDEN_SECRET and SECRET_FORMAT in formats:
            raise CannotTravel("these stars are not the secret, which stayed on the host. The tool should take an id")
        wants_path = any(each in PATH_FORMATS for each in formats)
        if isinstance(text, SandboxPath):
            return self._paths.given(text) if wants_path or not formats else str.__str__(text)
        if wants_path:
            return self._paths.written(text, may_be_text=not all(each in PATH_FORMATS for each in formats))
        return text

    def _mapping(self, mapping: dict[Any, Any], options: Place) -> Any:
        if isinstance(mapping, SandboxRecord):
            return self._record(mapping, options)
        self._refuse_misspelt_keys(mapping, options)
        fields = type(mapping)(self._fields(mapping, options))
        return self._arrivals.expect(mapping, fields) if keys_also_as_text(fields) else fields

    def _fields(self, mapping: dict[Any, Any], options: Place) -> dict[Any, Any]:
        keys = [(schema.get("propertyNames", {}), root) for schema, root in options]
        return {self.fit(key, keys): self.fit(each, places.of_field(options, key)) for key, each in mapping.items()}

    def _record(self, record: SandboxRecord, options: Place) -> Any:
        """Return a dict for the declared type to validate, or an instance if that would choose another class."""
        declared = [schema for schema, _ in options if "properties" in schema]
        titles = {schema.get("title") for schema in declared}
        classes = [kind for title in titles for kind in self._classes.get(title, ())]
        kind = _class_for(record, classes)
        own = [kind] if kind in classes else classes
        if withheld := [name for name in record.withheld if any(has_field(each, name) for each in own)]:
            raise not_whole(record, f"its {withheld[0]} stayed on the host, in whole or in part")
        if kind is None:
            return self._fields(record, options)
        self._arrivals.note_strays(kind, record)
        is_read_raw = places.is_read_raw(options)
        bases = [each for each in classes if issubclass(kind, each)]
        # A validator that reads the raw value expects a dict.
        may_be_made = not is_read_raw and all(map(_stands_alone, [kind, *bases]))
        if may_be_made and kind not in classes and not record.withheld:
            instance = self._of_subclass(kind, record)
            if instance is not None:
                return instance
        fields = self._fields(arguments_for(kind, record, is_read_raw, bases), options)
        if may_be_made and kind in classes and len(titles) > 1:
            # In a union, Pydantic would take the first class that has these fields.
            return self._arrivals.made(kind, record, fields)
        return self._arrivals.expect(record, fields, kind, classes)

    def _refuse_misspelt_keys(self, mapping: dict[Any, Any], options: Place) -> None:
        """Only a class drops the keys that it lacks."""
        titles = [schema.get("title") for schema, _ in options if schema.get("type") == "object"]
        if all(title in self._classes for title in titles) and (problem := misspelt_key(mapping, options)):
            raise CannotTravel(problem)

    def _of_subclass(self, kind: type, record: SandboxRecord) -> Any:
        """Return the instance, or None if only its base class can be made. The declared schema lacks its own fields."""
        schema = _schema_of(kind)
        if schema is None:
            return None
        if kind not in self._of_subclasses:
            paths = dataclasses.replace(self._paths, translates_text=True)
            self._of_subclasses[kind] = _Fitter(cached_adapter(kind), paths, self._arrivals)
        arguments = arguments_for(kind, record, is_read_raw=False)
        fields = self._of_subclasses[kind]._fields(arguments, places.options_at([(schema, schema)]))
        try:
            instance = self._arrivals.made(kind, record, fields)
        except NotValid:
            if record.edited:
                raise
            return None
        self._paths.check(instance)
        return instance


def _class_for(record: SandboxRecord, classes: list[type]) -> type | None:
    """Return the class that the host sent if it may stand here, or else the declared one with the record's name."""
    if record.hosts_class is not None and issubclass(record.hosts_class, tuple(classes)):
        return record.hosts_class
    return next((kind for kind in classes if kind.__name__ == record.name), None)


def _stands_alone(kind: type) -> bool:
    """Tell whether the class says all that its fields must be. A generic one leaves some to where it is declared."""
    return not getattr(kind, "__parameters__", ()) and cached_adapter(kind).pydantic_complete


@functools.lru_cache(maxsize=256)
def _schema_of(kind: type) -> Schema | None:
    try:
        return python_schema(cached_adapter(kind))
    except PydanticUserError:
        return None


def _missing(value: Any, options: Place) -> Any:
    """Return what stands for NaN, `NA` or `NaT`. In pandas NaN marks a missing text, too."""
    kinds = [schema["type"] for schema, _ in options]  # Each is a name or a list of names.
    if isinstance(value, float) and any("number" in kind for kind in kinds):
        return value
    if any("null" in kind for kind in kinds):
        return None
    raise CannotTravel(f"a missing value ({value}) was given where one is required. Drop it or fill it in")


def _in_declared_order(value: Any, options: Place) -> Any:
    """Pydantic reads a named tuple by position, which would swap two fields that the host has in another order."""
    given = getattr(value, "_fields", ())
    declared = [schema[MEMBER_NAMES] for schema, _ in options if "prefixItems" in schema and MEMBER_NAMES in schema]
    if not given or not declared or list(given) in declared:
        return value
    for names in declared:
        if set(names) == set(given):
            return tuple(getattr(value, name) for name in names)
        if any(name in names and names.index(name) != index for index, name in enumerate(given)):
            raise CannotTravel(f"a tuple of {', '.join(given)} was given for one of {', '.join(names)}. Pass those")
    return value


def _refuse_other_library(value: Any, options: Place) -> None:
    """Pydantic would say of a pandas frame that it should be a DataFrame, where it means one of Polars."""
    name = library_type(value)
    others = [schema for schema, _ in options if schema.get("type") != "null" and "not" not in schema]
    wanted = [schema.get(PYTHON_TYPE) for schema in others]
    if name is not None and wanted and None not in wanted and name not in wanted:
        raise CannotTravel(f"a {name} was given where a {wanted[0]} is declared. Convert it")


def _as_python(value: Any) -> Any:
    """Return a library's value as Python's own, for a place that is declared with one of Python's types."""
    name = library_type(value)
    if name == "np.ndarray":
        return list(value) if value.ndim and value.dtype.kind in "mM" else value.tolist()  # That would give integers.
    if name == "pl.Series" and _has_nanoseconds(value):
        raise CannotTravel("a series is finer than the microseconds that Python's own types hold. Round it")
    if name in _SEQUENCES:
        return value.to_pylist() if name.startswith("pa.") else value.to_list()
    if name is not None:
        raise CannotTravel(f"a {name} was given where another type is declared. Pass a column, or its records")
    if is_a(value, "numpy", "datetime64") or is_a(value, "numpy", "timedelta64"):
        rounded = value.astype(f"{value.dtype.kind}8[us]")
        if rounded != value and rounded.item() is not None:
            raise CannotTravel(f"{value!r} is finer than the microseconds that Python's own types hold. Round it")
        return rounded.item()
    return value


def _has_nanoseconds(series: Any) -> bool:
    """Polars would drop them without a word."""
    return getattr(series.dtype, "time_unit", None) == "ns" and bool((series.to_physical() % 1000 != 0).any())
