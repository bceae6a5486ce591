"""Says what a value is in a few lines, for a model or a log that cannot take all of it."""

from __future__ import annotations

import reprlib
from collections.abc import Sized
from typing import Any

from codeact_worker.protocol.values.parts import is_a, library

PYTHON_TYPE = "x-python-type"
"""In a JSON Schema, this keyword names the class of a value that has no JSON form, such as `pd.DataFrame`."""

CUT = "[…]"
"""This follows a text that was cut. The host looks before it for the start of a secret."""

_ROWS = 3
_TEXT_CHARS = 300
_MAX_COLUMNS = 40
_SHOWN_COLUMNS = 12
_CELL_CHARS = 30
_MAX_CHARS = 1200
LIBRARY_CLASSES = {
    "pd.DataFrame": ("pandas", "DataFrame"),
    "pd.Series": ("pandas", "Series"),
    "pd.Index": ("pandas", "Index"),
    "pl.DataFrame": ("polars", "DataFrame"),
    "pl.Series": ("polars", "Series"),
    "pa.Table": ("pyarrow", "Table"),
    "pa.Array": ("pyarrow", "Array"),
    "pa.ChunkedArray": ("pyarrow", "ChunkedArray"),
    "np.ndarray": ("numpy", "ndarray"),
    "PIL.Image.Image": ("PIL.Image", "Image"),
}


class _Short(reprlib.Repr):
    """A `repr` of bounded length, which marks where it cuts a text."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3

    def repr_str(self, value: str, level: int) -> str:
        return _cut(repr(value[: _TEXT_CHARS + 1]), _TEXT_CHARS)

    def repr_bytes(self, value: bytes, level: int) -> str:
        return _cut(repr(value[: _TEXT_CHARS + 1]), _TEXT_CHARS)

    def repr_instance(self, value: Any, level: int) -> str:
        return summary(value) if library_type(value) else _cut(repr(value), _TEXT_CHARS)


_short = _Short()


def library_type(value: Any) -> str | None:
    """Return the usual name of a value's class, such as `pd.DataFrame`, if it is one of a library that we know."""
    if type(value).__module__ == "builtins":
        return None
    return next((name for name, place in LIBRARY_CLASSES.items() if is_a(value, *place)), None)


def library_class_name(kind: Any) -> str | None:
    """Do the same for a class."""
    ancestors = {(each.__module__.partition(".")[0], each.__name__) for each in getattr(kind, "__mro__", ())}
    found = (
        name for name, (module, title) in LIBRARY_CLASSES.items() if (module.partition(".")[0], title) in ancestors
    )
    return next(found, None)


def summary(value: Any) -> str:
    """Return the value's type and size in one line."""
    name = library_type(value)
    if name == "PIL.Image.Image":
        return f"{name}, {value.width}x{value.height}, {value.mode}"
    if name is not None:
        dtype = f", {value.dtype}" if "dtype" in dir(type(value)) else ""
        return f"{name}, shape {shape_of(value)}{dtype}"
    return f"{type(value).__name__}, length {len(value):,}" if isinstance(value, Sized) else type(value).__name__


def preview(value: Any) -> str:
    """Return the summary, and then the start of the value."""
    try:
        return _cut("\n".join([summary(value), *_start_of(value)]), _MAX_CHARS)
    except (ValueError, OverflowError):  # A table may hold what Python cannot, such as a date after the year 9999.
        return summary(value)


def shape_of(value: Any) -> tuple[int, ...]:
    """Return the shape of a library's table or array."""
    return tuple(value.shape) if hasattr(value, "shape") else (len(value),)


def _cut(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[:max_chars] + CUT


def _start_of(value: Any) -> list[str]:
    name = library_type(value)
    if name == "pd.DataFrame":
        return [_columns(value.columns, value.dtypes), *_index(value), _first_rows(value)]
    if name == "pd.Series":
        return [*_index(value), _first_rows(value.iloc[:_ROWS].to_frame())]
    if name == "pl.DataFrame":
        return [_columns(value.columns, value.dtypes), *map(_short.repr, value.head(_ROWS).rows())]
    if name == "pa.Table":
        return [_columns(value.column_names, value.schema.types), _short.repr(value.slice(0, _ROWS).to_pylist())]
    if name in ("pl.Series", "pd.Index"):
        return [_short.repr(value[: _ROWS * 3].to_list())]
    if name in ("pa.Array", "pa.ChunkedArray"):
        return [_short.repr(value[: _ROWS * 3].to_pylist())]
    if name == "np.ndarray":
        return [library("numpy").array2string(value, threshold=20, edgeitems=2, precision=4)]
    return [] if name else [_short.repr(value)]


def _columns(names: Any, dtypes: Any) -> str:
    shown = [f"{name!r} {dtype}" for name, dtype in zip(names[:_MAX_COLUMNS], dtypes)]
    rest = f", and {len(names) - _MAX_COLUMNS:,} more" if len(names) > _MAX_COLUMNS else ""
    return f"Columns: {', '.join(shown)}{rest}"


def _index(value: Any) -> list[str]:
    return (
        [] if is_a(value.index, "pandas", "RangeIndex") else [f"Index: {list(value.index.names)} {value.index.dtype}"]
    )


def _first_rows(frame: Any) -> str:
    start = frame.iloc[:_ROWS, :_SHOWN_COLUMNS]
    cells = [[_cut(str(cell), _CELL_CHARS) for cell in row] for row in start.itertuples(index=False, name=None)]
    shown = library("pandas").DataFrame(cells or None, index=start.index, columns=start.columns)
    return str(shown.to_string())
