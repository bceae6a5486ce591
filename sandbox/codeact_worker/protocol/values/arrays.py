"""NumPy's arrays, which go as `.npy` without pickles, and the tables of Arrow and Polars, which go as Arrow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from codeact_worker.protocol.values.parts import Blob, CannotTravel, Tagged, is_a, library

_OLDEST_SAFE_ARROW = 15  # Before 14.0.1, a column's type could hold a pickle.
_MAX_CELLS = 1 << 30  # A column of nulls takes no bytes, so a few of those can claim any length.


def take_apart(value: Any) -> Any:
    """Return the value as a `Tagged` or as a simpler value, or `NotImplemented` if it is of none of these types."""
    if is_a(value, "numpy", "generic"):
        return _scalar(value)
    if is_a(value, "numpy", "ndarray"):
        return _array(value)
    if is_a(value, "pyarrow", "Table"):
        return arrow_table(value)
    if is_a(value, "pyarrow", "Array") or is_a(value, "pyarrow", "ChunkedArray"):
        tag = "pa.Array" if is_a(value, "pyarrow", "Array") else "pa.ChunkedArray"
        return Tagged(tag, arrow_table(library("pyarrow").table({"values": value})))
    if is_a(value, "polars", "DataFrame"):
        return Tagged("pl.DataFrame", _polars_stream(value))
    if is_a(value, "polars", "Series"):
        return Tagged("pl.Series", [value.name, _polars_stream(value.to_frame("values"))])
    if is_a(value, "polars", "LazyFrame"):
        raise CannotTravel("a LazyFrame cannot travel. Send what its collect() gives")
    return NotImplemented


def arrow_table(table: Any) -> Tagged:
    def write(file: Any) -> None:
        with library("pyarrow.ipc").new_stream(file, table.schema) as stream:
            stream.write_table(table)

    return Tagged("pa.Table", Blob(write))


def _scalar(value: Any) -> Any:
    """A number becomes Python's own, so that the other end needs no NumPy for it."""
    if value.dtype.kind in "biufcSU" and not is_a(value.item(), "numpy", "generic"):
        return value.item()
    return Tagged("np.generic", library("numpy").asarray(value))


def _array(array: Any) -> Tagged:
    numpy = library("numpy")
    if is_a(array, "numpy.ma", "MaskedArray"):
        if array is numpy.ma.masked:
            return Tagged("np.ma.masked", None)
        return Tagged("np.ma.MaskedArray", [array.data, numpy.ma.getmaskarray(array), array.fill_value])
    if type(array) not in (numpy.ndarray, numpy.memmap, numpy.recarray):  # Such a class adds units or other rules.
        raise CannotTravel(f"a {type(array).__name__} cannot travel whole. Send np.asarray() of it")
    if array.dtype.kind in "OT":  # `.npy` would pickle objects and strings of any length.
        return Tagged("np.ndarray", [array.dtype.kind, list(array.shape), array.ravel().tolist()])
    if array.dtype.hasobject:
        raise CannotTravel("a structured array with fields of objects cannot travel. Send a DataFrame of it")
    return Tagged("np.ndarray", Blob(lambda file: numpy.lib.format.write_array(file, array, allow_pickle=False)))


def _polars_stream(frame: Any) -> Blob:
    if objects := [name for name, dtype in frame.schema.items() if dtype == library("polars").Object]:
        raise CannotTravel(f"the Polars column {objects[0]!r} holds Python objects. Cast it to a type of Polars")
    return Blob(frame.write_ipc_stream)


class _ViewReader:
    """Reads a `memoryview` like a file. `BytesIO` would first copy all of it."""

    def __init__(self, view: memoryview) -> None:
        self._rest = view

    def read(self, size: int) -> bytes:
        part = self._rest[:size]
        self._rest = self._rest[size:]
        return part.tobytes()


def _read_array(content: Any) -> Any:
    numpy = library("numpy")
    if isinstance(content, Blob):
        return numpy.lib.format.read_array(_ViewReader(content.data), allow_pickle=False)
    kind, shape, items = content
    array = numpy.fromiter(items, dtype=object, count=len(items)).reshape(shape)
    return array.astype("T") if kind == "T" else array


def _read_masked_array(content: list[Any]) -> Any:
    data, mask, fill_value = content
    return library("numpy.ma").MaskedArray(data, mask, fill_value=fill_value)


def _read_arrow_table(blob: Blob) -> Any:
    pyarrow = library("pyarrow")
    if int(pyarrow.__version__.partition(".")[0]) < _OLDEST_SAFE_ARROW:
        raise CannotTravel(f"pyarrow {pyarrow.__version__} is not safe to read with. Run: pip install -U pyarrow")
    table = library("pyarrow.ipc").open_stream(pyarrow.py_buffer(blob.data)).read_all()
    _check_cells(*table.shape)
    table.validate(full=True)  # Otherwise a bad offset would read memory that is not the table's.
    return table


def _read_polars_frame(blob: Blob) -> Any:
    polars = library("polars")
    try:
        frame = polars.read_ipc_stream(blob.data.tobytes())
    except polars.exceptions.PanicException as error:  # It is no `Exception`, so nothing else would catch it.
        raise ValueError(error) from None
    _check_cells(*frame.shape)
    return frame


def _check_cells(rows: int, columns: int) -> None:
    if rows * columns > _MAX_CELLS:
        raise CannotTravel(f"a table is over the limit of {_MAX_CELLS:,} cells. Send it in parts")


READERS: dict[str, Callable[[Any], Any]] = {
    "np.ndarray": _read_array,
    "np.generic": lambda array: array[()],
    "np.ma.MaskedArray": _read_masked_array,
    "np.ma.masked": lambda _: library("numpy.ma").masked,
    "pa.Table": _read_arrow_table,
    "pa.Array": lambda table: table.column(0).combine_chunks(),
    "pa.ChunkedArray": lambda table: table.column(0),
    "pl.DataFrame": _read_polars_frame,
    "pl.Series": lambda content: _read_polars_frame(content[1]).to_series().alias(content[0]),
}
