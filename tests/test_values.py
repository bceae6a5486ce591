"""Real Python values go to the sandbox and come back whole, or the call fails and says why."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import itertools
import sqlite3
import sys
import zoneinfo
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy
from polars.testing import parametric
from pydantic import BaseModel, ConfigDict

from codeact import Image, Sandbox, ToolManager, ToolResult, chain, tool
from codeact.llm.images import image_of

held = {}
ANY_LIST = {"type": "object", "properties": {"value": {"type": "array"}}}


class Level(enum.Enum):
    LOW = 1
    HIGH = 3


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: int


class Quote(BaseModel):
    model_config = ConfigDict(extra="allow")

    ticker: str
    price: float


class Report(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    table: pd.DataFrame
    rows: Iterable[int]


@dataclasses.dataclass(frozen=True)
class Batch:
    items: Any


def give() -> Any:
    return held["sent"]


def take(value: Any) -> None:
    held["received"] = value


def raise_level(level: Level, at: Point) -> tuple[Level, Point, Colour]:
    return Level.HIGH, Point(at.y, level.value), Colour.RED


def quotes() -> list[Quote]:
    return [Quote(ticker="A", price=1.5, note="x"), Quote(ticker="B", price=2, note="y")]


def by_region(sales: pd.DataFrame, scale: np.typing.NDArray[np.float64]) -> pd.DataFrame:
    return sales.groupby("region").sum() * scale


def summarise(report: Report, rest: Iterator[int]) -> list[int]:
    return [len(report.table), sum(report.rows), next(rest), *rest]


def rows() -> Iterator[tuple[int]]:
    return sqlite3.connect(":memory:").execute("select 1 union select 2")


async def stream():
    for number in range(3):
        yield number


class Size(TypedDict):
    width: int


def sizes() -> Iterator[Size]:
    yield Size(width=1)


def typed(numbers: dict[str, list[float]] | None = None, when: list[datetime.datetime | None] | None = None) -> str:
    return f"{numbers or [str(each) for each in when]}"


def names(people: list[str | None], title: str = "") -> str:
    return f"{people}"


def locate(at: Point) -> str:
    return f"{at}"


def screenshot() -> ToolResult:
    return ToolResult(output="The page", images=(image_of(PIL.Image.new("RGB", (3, 2))),))


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    tools = [
        give,
        take,
        raise_level,
        quotes,
        by_region,
        summarise,
        rows,
        stream,
        sizes,
        typed,
        names,
        locate,
        tool(lambda value: value, schema={"name": "as_json", "parameters": ANY_LIST}),
        screenshot,
    ]
    with Sandbox(tmp_path_factory.mktemp("values"), tools=tools, backend="none") as sandbox:
        sandbox.python("import numpy as np, pandas as pd")
        yield sandbox


def in_a_cell(box, value, code):
    held["sent"] = value
    return box.python(f"value = give()\n{code}").text


def there_and_back(box, value):
    held.pop("received", None)
    assert in_a_cell(box, value, "take(value)") == ""
    return held["received"]


def assert_same(back, value):
    assert type(back).__name__ == type(value).__name__
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(back, value, check_exact=True, check_index_type=True, check_column_type=True)
        assert back.attrs == value.attrs
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(back, value, check_exact=True, check_index_type=True)
    elif isinstance(value, pl.DataFrame):
        polars.testing.assert_frame_equal(back, value, check_exact=True)
    elif isinstance(value, pl.Series):
        polars.testing.assert_series_equal(back, value, check_exact=True)
    elif isinstance(value, pa.Array | pa.Table):
        assert back.equals(value)
    elif isinstance(value, np.ndarray):
        np.testing.assert_array_equal(back, value, strict=True)
        assert back.flags.writeable
    else:
        assert repr(back) == repr(value)


ZONES = st.sampled_from([None, datetime.UTC, zoneinfo.ZoneInfo("Europe/Paris")])
hashables = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.text(st.characters()),
    st.just("$codeact"),
    st.binary(),
    st.datetimes(datetime.datetime(1970, 1, 1), timezones=ZONES),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.uuids(),
    st.fractions(),
)
plain_values = st.recursive(
    hashables | st.floats() | st.decimals() | st.complex_numbers() | st.frozensets(hashables, max_size=1),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(hashables, inner),
    max_leaves=8,
)
moments = st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2200, 1, 1)) | st.none()
small = st.integers(-100, 100)
COLUMNS = [
    ("int8", small),
    ("uint64", st.integers(0, 2**64 - 1)),
    ("float32", st.floats(width=32)),
    ("bool", st.booleans()),
    ("Int64", st.integers(-(2**63), 2**63 - 1) | st.none()),
    ("boolean", st.booleans() | st.none()),
    ("Float64", st.floats() | st.none()),
    ("str", st.text() | st.none()),
    ("string", st.text() | st.none()),
    ("category", st.sampled_from(["a", "b", None])),
    ("datetime64[us]", moments),
    ("datetime64[ns, Asia/Kolkata]", moments),
    ("timedelta64[s]", small | st.none()),
    ("period[M]", moments),
    ("int64[pyarrow]", small | st.none()),
    ("object", st.none() | small | st.text() | st.lists(small) | st.dictionaries(st.text(), small)),
]


@st.composite
def frames(draw):
    size = draw(st.integers(0, 4))

    def column(kinds):
        dtype, items = draw(st.sampled_from(kinds))
        return pd.Series(draw(st.lists(items, min_size=size, max_size=size)), dtype=dtype)

    count = draw(st.integers(0, 4))
    frame = pd.DataFrame({number: column(COLUMNS) for number in range(count)}, index=range(size))
    frame.columns = draw(st.lists(st.sampled_from(["a", "a", 1, 2.5, ("x", "y")]), min_size=count, max_size=count))
    levels = [column(COLUMNS[:-1]).rename(name) for name in draw(st.lists(st.sampled_from(["k", None, 0]), max_size=2))]
    if levels:
        frame.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    return frame


@given(plain_values)
def test_standard_values_come_back_the_same(box, value):
    assert_same(there_and_back(box, value), value)


@given(frames())
def test_pandas_frames_come_back_the_same(box, frame):
    assert_same(there_and_back(box, frame), frame)


@settings(max_examples=40)
@given(parametric.dataframes(max_cols=3, max_size=3))
def test_polars_frames_come_back_the_same(box, frame):
    assert_same(there_and_back(box, frame), frame)


@settings(max_examples=60)
@given(st_numpy.arrays(st_numpy.scalar_dtypes() | st_numpy.unicode_string_dtypes(), st_numpy.array_shapes(min_dims=0)))
def test_arrays_come_back_the_same(box, array):
    assert_same(there_and_back(box, array.T), array.T)


def sales():
    days = pd.date_range("2026-03-28", periods=4, tz="Europe/Paris", name="day")
    frame = pd.DataFrame({"region": ["n", "s", "n", "s"], "amount": [1, 2, 3, 4], "kind": list("xyyx")}, index=days)
    frame.attrs["unit"] = "EUR"
    return frame


EVERYDAY_VALUES = {
    "a time index": sales(),
    "grouped": sales().groupby("region").sum(),
    "counted": sales().value_counts(),
    "pivoted": sales().pivot_table(index="region", columns="kind", values=["amount"], aggfunc=["sum", "max"]),
    "binned": sales().groupby(pd.cut(sales().amount, 2)).size(),
    "described": sales().describe(include="all"),
    "sparse": pd.get_dummies(sales().region, sparse=True),
    "many strings": pd.Series(["a", None, "é"] * 20_000),
    "an index": pd.Index(["a", "b"], name="letters"),
    "NaT and its kin": [pd.NaT, pd.NA, pd.Timestamp("2026-01-01 00:00:00.000000001", tz="Asia/Tokyo"), pd.Timedelta(1)],
    "a period": pd.Period("2026Q1"),
    "Polars": pl.DataFrame({"at": [datetime.datetime(2026, 1, 1), None]}).with_columns(
        pl.col("at").dt.replace_time_zone("Asia/Tokyo"), kind=pl.lit("a", pl.Enum(["a", "b"]))
    ),
    "a Polars series": pl.Series("n", [1, None]),
    "Arrow": pa.table({"a": [[1], None]}),
    "an Arrow array": pa.array([2**60 + 1, None]),
    "a far date": pa.table({"at": pa.array([2**60], pa.timestamp("us"))}),
    "holidays": pd.Series(1, pd.date_range("2026-12-23", periods=3, freq=pd.offsets.CDay(holidays=["2026-12-24"]))),
    "months": pd.Series(1, pd.date_range("2026-01-15", periods=3, freq=pd.DateOffset(months=1))),
    "a zoned time": datetime.time(9, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
    "objects": np.array([[{"a": 1}, None]], dtype=object),
    "masked": np.ma.masked_equal([1, 2], 2),
    "records": np.array([(1, "a")], dtype=[("n", "i2"), ("s", "U1")]),
    "a NumPy time": np.datetime64("2026-01-01T00:00:00.000000001"),
    "a named tuple": Point(1, 2),
    "counts": collections.Counter("abb"),
    "numbers": [decimal.Decimal("1.10"), fractions.Fraction(1, 3), {1}],
    "long text": ["é\ud800" * 400_000, {"a": "b" * 700_000}],
}


@pytest.mark.parametrize("name", EVERYDAY_VALUES)
def test_everyday_values_come_back_the_same_also_when_nested(box, name):
    value = EVERYDAY_VALUES[name]
    assert_same(there_and_back(box, {"list": [Batch(value)]})["list"][0]["items"], value)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_images_come_back_the_same(box, mode):
    image = PIL.Image.radial_gradient("L").crop((0, 0, 9, 5)).convert(mode)
    image.info["dpi"] = (300, 300)
    assert there_and_back(box, image) == image


def test_cell_has_the_real_objects(box):
    assert in_a_cell(box, np.array([1, 2]), "value * 2") == "array([2, 4])"
    assert in_a_cell(box, sales(), "value.iloc[0, 1] = 9; print(value.amount.sum(), value.index.freqstr)") == "18 D"
    code = "by_region(pd.DataFrame({'region': ['n', 'n'], 'x': [1, 2]}), np.array([0.5])).x.to_dict()"
    assert box.python(code).text == "{'n': 1.5}"
    assert "sales: Input should be an instance of DataFrame" in box.python("by_region([], np.ones(1))").text


@pytest.mark.parametrize(
    "make",
    [
        lambda: map(int, "012"),
        lambda: (number for number in range(3)),
        lambda: range(3),
        lambda: dict.fromkeys(range(3)).keys(),
        lambda: collections.deque(range(3)),
    ],
)
def test_iterator_arrives_as_its_items_wherever_it_lies(box, make):
    report = Report(table=sales(), rows=make())
    value = [make(), {"a": (make(),)}, Batch(make()), report]
    assert in_a_cell(box, value, "[value[0], value[1]['a'][0], value[2].items, value[3].rows]") == str([[0, 1, 2]] * 4)


def test_iterators_of_other_kinds(box):
    assert box.python("rows(), stream(), sizes()").text == "([(1,), (2,)], [0, 1, 2], [{'width': 1}])"
    assert "def sizes() -> list[{'width': int}]" in box.python("find_tools('sizes')").text
    code = "summarise(Report(pd.DataFrame({'a': [1]}), map(int, '12')), iter([7, 8]))"
    assert box.python(code).text == "[1, 3, 7, 8]"
    assert ToolManager([rows]).execute("rows") == [(1,), (2,)]
    ToolManager([chain(rows, take, name="both")]).execute("both")
    assert held["received"] == [(1,), (2,)]


def test_items_are_taken_as_they_are_yielded(box):
    def reusing():
        row = {}
        for row["id"] in range(2):
            yield row

    groups = "[('a', ['a', 'a']), ('b', ['b'])]"
    assert in_a_cell(box, [reusing(), itertools.groupby("aab")], "value") == f"[[{{'id': 0}}, {{'id': 1}}], {groups}]"
    box.python("import itertools; take(itertools.groupby('aab'))")
    assert str(held["received"]) == groups


def test_item_that_is_changed_after_its_yield_arrives_as_it_was(box):
    @dataclasses.dataclass(slots=True)
    class State:
        seen: list

    class Progress(BaseModel):
        done: int = 0

    def steps():
        state = State([])
        progress = Progress()
        frame = pd.DataFrame({"n": [0]})
        canvas = PIL.Image.new("L", (1, 1))
        for number in range(2):
            state.seen.append(number)
            progress.done = number
            frame.loc[0, "n"] = number
            canvas.putpixel((0, 0), number)
            yield state, {"progress": progress}, frame, canvas

    code = "[(s.seen, p['progress'].done, int(f.n[0]), c.getpixel((0, 0))) for s, p, f, c in value]"
    assert in_a_cell(box, steps(), code) == "[([0], 0, 0, 0), ([0, 1], 1, 1, 1)]"


def test_library_value_becomes_the_declared_type_or_is_refused(box):
    assert box.python("print(typed({'a': pd.Series([1, 2]), 'b': np.ones(1)}))").text == "{'a': [1.0, 2.0], 'b': [1.0]}"
    assert "a pd.DataFrame was given where" in box.python("typed({'a': pd.DataFrame([[10, 20]])})").text
    for times in ("np.array(['2026-01-02', 'NaT'], 'M8[ns]')", "pd.to_datetime(['2026-01-02', None])"):
        assert box.python(f"print(typed(when={times}))").text == "['2026-01-02 00:00:00', 'None']"
    assert "finer than the microseconds" in box.python("typed(when=[np.datetime64(5, 'ns')])").text


def test_missing_text_is_none_and_never_the_word_nan(box):
    assert box.python("print(names(pd.Series(['ann', None], dtype='str')))").text == "['ann', None]"
    assert box.python("print(names(['ann', float('nan')]))").text == "['ann', None]"
    assert "a missing value (nan) was given" in box.python("names([], float('nan'))").text
    assert box.python("print(typed({'a': [float('nan')]}))").text == "{'a': [nan]}"


def test_times_in_nanoseconds_are_neither_rounded_nor_bare_numbers(box):
    box.python("import polars as pl; ns = pl.Datetime('ns')")
    assert "finer than the microseconds" in box.python("typed(when=pl.Series([1]).cast(ns))").text
    assert box.python("print(typed(when=pl.Series([1000]).cast(ns)))").text == "['1970-01-01 00:00:00.000001']"
    assert box.python("as_json([np.array(['2026-01-02', 'NaT'], 'M8[ns]')])").text == "[['2026-01-02T00:00:00', None]]"
    assert box.python("as_json(np.array([1], 'M8[ns]'))").text == "['1970-01-01T00:00:00.000000001']"
    held["sent"] = np.array(["2026-01-02"], "M8[ns]")
    assert box.call("give").text == '["2026-01-02T00:00:00"]'


def test_named_tuple_is_matched_by_name(box):
    box.python("from collections import namedtuple")
    assert box.python("print(locate(namedtuple('P', 'y x')(y=1, x=2)))").text == "Point(x=2, y=1)"
    assert box.python("print(locate(namedtuple('P', 'a b')(1, 2)))").text == "Point(x=1, y=2)"
    assert "a tuple of y, z was given for one of x, y" in box.python("locate(namedtuple('P', 'y z')(1, 2))").text


def test_keys_that_would_become_one_and_frames_of_another_library_are_refused(box):
    assert "both as a number and as text" in box.python("typed({1: [1.0], '1': [2.0]})").text
    code = "import polars as pl; by_region(pl.DataFrame(), np.ones(1))"
    assert "a pl.DataFrame was given where a pd.DataFrame is declared" in box.python(code).text


def test_models_make_one_column_a_field(box):
    assert box.python("pd.DataFrame(quotes()).to_csv(index=False)").text == r"'ticker,price,note\nA,1.5,x\nB,2.0,y\n'"
    code = "first = quotes()[0]; print(dict(first), [name for name, _ in first], isinstance(first, Quote))"
    assert box.python(code).text == "{'ticker': 'A', 'price': 1.5, 'note': 'x'} ['ticker', 'price', 'note'] True"


def test_enums_keep_their_names_and_named_tuples_their_fields(box):
    box.python("level, at, colour = raise_level(Level.LOW, (5, 6))")
    assert box.python("print(level is Level.HIGH, level == 3, level, at.x, [colour])").text == "True True 3 6 ['red']"
    assert box.python("level.name, colour.name, raise_level(level, at)[1]").text == "('HIGH', 'RED', Point(x=1, y=3))"
    shown = box.python("find_tools('raise_level')").text
    assert "class Level(Enum): LOW = 1; HIGH = 3" in shown
    assert "at: NamedTuple(x=int, y=int)" in shown
    assert "1 is LOW, 3 is HIGH" in str(ToolManager([raise_level]).generate_schema())


def test_image_is_a_value_and_is_seen_once_it_is_displayed(box):
    picture = PIL.Image.new("RGB", (4, 3), "red")
    for value in (picture, image_of(picture)):
        held["sent"] = value
        assert box.python("picture = give(); print(picture.size)") == ToolResult(output="(4, 3)\n")
        assert len(box.python("picture").images) == 1
    shown = box.python("screenshot()")
    assert (shown.text, len(shown.images)) == ("The page", 1)


def test_direct_call_shows_the_model_what_it_returned(box):
    held["sent"] = {"when": pd.NaT, "chart": PIL.Image.new("RGB", (4, 3)), "lazy": iter([1])}
    result = box.call("give")
    assert result.text == '{"when":null,"chart":"PIL.Image.Image, 4x3, RGB","lazy":[1]}'
    assert [type(each) for each in result.images] == [Image]
    held["sent"] = sales().groupby("region").amount.sum()
    assert box.call("give").text == "region,amount\nn,4\ns,6"
    held["sent"] = np.zeros((1000, 1000))
    assert box.call("give").text.startswith("np.ndarray, shape (1000, 1000), float64")


def containing_itself():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (itertools.count, "over the limit of 1,000,000 items"),
        (containing_itself, "contains itself"),
        (object, "a value of the type object cannot travel"),
        (lambda: pd.Series([object()]), "a value of the type object cannot travel"),
        (lambda: pl.LazyFrame({"a": [1]}), "collect()"),
        (lambda: np.eye(1).view(type("Metres", (np.ndarray,), {})), "a Metres cannot travel whole"),
        (lambda: bytes(2**30 + 1), "over the limit of 1,024 MiB"),
    ],
)
def test_what_cannot_arrive_whole_fails_and_says_why(box, make, reason):
    assert reason in in_a_cell(box, make(), "")
    held.clear()


def test_missing_library_is_named_at_either_end(box, monkeypatch):
    held["sent"] = pl.Series([1])
    script = "import sys; sys.modules['polars'] = None; import codeact_tools; codeact_tools.give()"
    assert "the sandbox lacks polars. Add it there with `pip install polars`" in box.bash(f'python -c "{script}"').text
    monkeypatch.setitem(sys.modules, "polars", None)
    assert "the host lacks polars" in box.python("import polars; take(polars.Series([1]))").text


def test_host_never_unpickles(box, tmp_path):
    marker = tmp_path / "ran"
    code = f"""
import io, os, json
from codeact_worker.client import bridge
class Trap:
    def __reduce__(self):
        return os.mkdir, ({str(marker)!r},)
np.save(file := io.BytesIO(), np.array([Trap()]), allow_pickle=True)
array = {{"$codeact": "np.ndarray", "is": {{"$codeact": "blob", "is": file.tell()}}}}
bridge.call("tool", file.getbuffer(), name="take", arguments=json.dumps({{"value": array}}))
"""
    assert "Nothing ran, since an argument did not arrive" in box.python(code).text
    assert not marker.exists()
