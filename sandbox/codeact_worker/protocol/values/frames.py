"""The frames, series, indexes and scalars of pandas.

A frame goes column by column. Arrow alone would refuse repeated or mixed labels, and would quietly change a column
of objects: lists into arrays, and dicts into ones that all have the same keys.
"""

from __future__ import annotations

import datetime
import sys
from collections.abc import Callable
from typing import Any

from codeact_worker.protocol.values import arrays
from codeact_worker.protocol.values.parts import CannotTravel, Tagged, library
from codeact_worker.protocol.values.standard import zone_name, zone_named

_MAX_LISTED_STRINGS = 50_000  # Up to this many go without Arrow, which the other end may lack.
_MAX_SEPARATE_COLUMNS = 50  # pandas warns of a frame that lies in many more pieces.


def take_apart(value: Any) -> Any:
    """Return the value as a `Tagged`, or `NotImplemented` if it is not one of pandas."""
    pandas: Any = sys.modules.get("pandas")
    if not hasattr(pandas, "DataFrame"):
        return NotImplemented
    if isinstance(value, pandas.DataFrame):
        columns = [_column(column) for _, column in value.items()]
        return Tagged("pd.DataFrame", [columns, value.columns, value.index, value.attrs])
    if isinstance(value, pandas.Series):
        return Tagged("pd.Series", [_column(value), value.name, value.index, value.attrs])
    if isinstance(value, pandas.MultiIndex):
        return Tagged("pd.MultiIndex", [list(value.levels), list(value.codes), list(value.names)])
    if isinstance(value, pandas.RangeIndex):
        return Tagged("pd.RangeIndex", [value.start, value.stop, value.step, value.name])
    if isinstance(value, pandas.Index):
        return Tagged("pd.Index", [_column(value), value.name, _frequency(value)])
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return _column(pandas.Series(value))
    return _scalar(value, pandas)


def _scalar(value: Any, pandas: Any) -> Any:
    if value is pandas.NaT:
        return Tagged("pd.NaT", None)
    if value is pandas.NA:
        return Tagged("pd.NA", None)
    if isinstance(value, pandas.Timestamp):
        return Tagged("pd.Timestamp", [value.to_datetime64(), _zone(value.tz)])
    if isinstance(value, pandas.Timedelta):
        return Tagged("pd.Timedelta", value.to_timedelta64())
    if isinstance(value, pandas.Period):
        return Tagged("pd.Period", [value.ordinal, _offset(value.freq)])
    if isinstance(value, pandas.offsets.BaseOffset):
        return _offset(value)
    if isinstance(value, pandas.Interval):
        return Tagged("pd.Interval", [value.left, value.right, value.closed])
    return NotImplemented


def _column(column: Any) -> Any:
    """Take apart the values of a series or an index."""
    pandas = library("pandas")
    dtype = column.dtype
    values = column.array
    if isinstance(dtype, library("numpy").dtype):
        return column.to_numpy()
    if isinstance(dtype, pandas.CategoricalDtype):
        return Tagged("pd.Categorical", [values.codes, values.categories, values.ordered])
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Tagged("pd.DatetimeArray", [values.tz_convert(None).to_numpy(), _zone(dtype.tz)])
    if isinstance(dtype, pandas.IntervalDtype):
        return Tagged("pd.IntervalArray", [values.left, values.right, values.closed])
    if isinstance(dtype, pandas.SparseDtype):
        return Tagged("pd.SparseArray", [values.to_dense(), values.fill_value])
    if isinstance(values, (pandas.arrays.IntegerArray, pandas.arrays.FloatingArray, pandas.arrays.BooleanArray)):
        return Tagged("pd.MaskedArray", [values.to_numpy(dtype.numpy_dtype, na_value=0), values.isna()])
    if isinstance(dtype, pandas.StringDtype):
        return _strings(values)
    if isinstance(dtype, pandas.PeriodDtype):
        return Tagged("pd.PeriodArray", [values.asi8, _offset(dtype.freq)])
    if isinstance(dtype, pandas.ArrowDtype):
        return Tagged("pd.ArrowArray", _as_arrow(values))
    raise CannotTravel(f"the column {column.name!r} has the type {dtype}, which cannot travel. Convert it with astype")


def _strings(values: Any) -> Tagged:
    is_missing_nan = values.dtype.na_value is not library("pandas").NA
    if values.dtype.storage == "python" or len(values) <= _MAX_LISTED_STRINGS:
        return Tagged("pd.StringArray", [values.to_numpy(object, na_value=None).tolist(), is_missing_nan])
    return Tagged("pd.StringArray", [_as_arrow(values), is_missing_nan])


def _as_arrow(values: Any) -> Tagged:
    return arrays.arrow_table(library("pyarrow").table({"values": values.__arrow_array__()}))


def _zone(zone: datetime.tzinfo | None) -> str | datetime.timedelta | None:
    """Return a time zone as its name, or as its offset if that never changes."""
    if zone is None:
        return None
    found = zone_name(zone) or zone.utcoffset(None)
    if found is None:
        raise CannotTravel(f"the time zone {zone!r} has no name. Use tz_convert with one such as 'Europe/Paris'")
    return found


def _frequency(index: Any) -> Tagged | None:
    is_regular = isinstance(index, (library("pandas").DatetimeIndex, library("pandas").TimedeltaIndex))
    return _offset(index.freq) if is_regular and index.freq is not None else None


def _offset(offset: Any) -> Tagged:
    """An offset goes as its class and arguments, since its short name differs between versions of pandas."""
    arguments = {key: value for key, value in offset.kwds.items() if key != "calendar"}
    return Tagged("pd.DateOffset", [type(offset).__name__, offset.n, offset.normalize, arguments])


def _read_offset(content: list[Any]) -> Any:
    name, count, normalize, arguments = content
    offsets = library("pandas").offsets
    if name not in offsets.__all__:
        raise CannotTravel(f"the frequency {name} cannot travel. Set the index's freq to None")
    return getattr(offsets, name)(count, normalize, **arguments)


def _series(values: Any) -> Any:
    """Naming the type keeps pandas from guessing another one for objects."""
    return library("pandas").Series(values, dtype=values.dtype, copy=False)


def _read_frame(content: list[Any]) -> Any:
    columns, labels, index, attrs = content
    pandas = library("pandas")
    if any(len(column) != len(index) for column in columns):
        raise ValueError("The columns are not as long as the index.")
    by_position = dict(enumerate(map(_series, columns)))
    rows = pandas.RangeIndex(len(index))
    frame = pandas.DataFrame(by_position, index=rows, copy=len(columns) > _MAX_SEPARATE_COLUMNS)
    frame.columns = labels
    frame.index = index
    frame.attrs = attrs
    return frame


def _read_series(content: list[Any]) -> Any:
    values, name, index, attrs = content
    series = _series(values)
    series.name = name
    series.index = index
    series.attrs = attrs
    return series


def _read_index(content: list[Any]) -> Any:
    values, name, frequency = content
    index = library("pandas").Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    if frequency is None:
        return index
    try:
        return type(index)(index, freq=frequency)
    except ValueError:  # Versions of pandas disagree on whether a day with a change of the clocks is a `Day`.
        return index


def _read_multi_index(content: list[Any]) -> Any:
    levels, codes, names = content
    return library("pandas").MultiIndex(levels=levels, codes=codes, names=names)


def _read_range_index(content: list[Any]) -> Any:
    start, stop, step, name = content
    return library("pandas").RangeIndex(start, stop, step, name=name)


def _in_zone(moments: Any, zone: str | datetime.timedelta | None) -> Any:
    if zone is None:
        return moments
    return moments.tz_localize("UTC").tz_convert(zone_named(zone) if isinstance(zone, str) else datetime.timezone(zone))


def _read_masked(content: list[Any]) -> Any:
    values, mask = content
    kinds = library("pandas").arrays
    return {"b": kinds.BooleanArray, "f": kinds.FloatingArray}.get(values.dtype.kind, kinds.IntegerArray)(values, mask)


def _read_strings(content: list[Any]) -> Any:
    values, is_missing_nan = content
    pandas = library("pandas")
    if not isinstance(values, list):
        values = values.column(0)
    if is_missing_nan and pandas.__version__.startswith("2."):  # There, such a column holds objects.
        return pandas.array(list(map(_as_python, values)), dtype="string").to_numpy(object, na_value=float("nan"))
    dtype = pandas.api.types.pandas_dtype("str" if is_missing_nan else "string")
    return pandas.array(values, dtype=dtype) if isinstance(values, list) else dtype.__from_arrow__(values)


def _as_python(string: Any) -> Any:
    return string.as_py() if hasattr(string, "as_py") else string


def _read_periods(content: list[Any]) -> Any:
    ordinals, frequency = content
    pandas = library("pandas")
    return pandas.arrays.PeriodArray(ordinals, dtype=pandas.PeriodDtype(frequency))


READERS: dict[str, Callable[[Any], Any]] = {
    "pd.DataFrame": _read_frame,
    "pd.Series": _read_series,
    "pd.Index": _read_index,
    "pd.MultiIndex": _read_multi_index,
    "pd.RangeIndex": _read_range_index,
    "pd.Categorical": lambda content: library("pandas").Categorical.from_codes(*content),
    "pd.DatetimeArray": lambda content: _in_zone(library("pandas").array(content[0]), content[1]),
    "pd.IntervalArray": lambda content: library("pandas").arrays.IntervalArray.from_arrays(*content),
    "pd.SparseArray": lambda content: library("pandas").arrays.SparseArray(content[0], fill_value=content[1]),
    "pd.MaskedArray": _read_masked,
    "pd.StringArray": _read_strings,
    "pd.PeriodArray": _read_periods,
    "pd.ArrowArray": lambda table: library("pandas").arrays.ArrowExtensionArray(table.column(0)),
    "pd.DateOffset": _read_offset,
    "pd.NaT": lambda _: library("pandas").NaT,
    "pd.NA": lambda _: library("pandas").NA,
    "pd.Timestamp": lambda content: _in_zone(library("pandas").Timestamp(content[0]), content[1]),
    "pd.Timedelta": lambda span: library("pandas").Timedelta(span),
    "pd.Period": lambda content: library("pandas").Period(ordinal=content[0], freq=content[1]),
    "pd.Interval": lambda content: library("pandas").Interval(*content),
}
