"""Tools load as people already have them: any function, a client, or a schema with a handler."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import datetime
import functools
import inspect
import math
import queue
import sqlite3
import statistics
import sys
import threading
from typing import TYPE_CHECKING, Annotated, Generic, NotRequired, TypedDict, TypeVar, Unpack

import numpy as np
import pytest
from pydantic import BaseModel

from codeact import (
    ArgSchema,
    BaseTool,
    ConfigError,
    DefinitionError,
    Dependency,
    Sandbox,
    ToolError,
    ToolManager,
    tool,
)
from tests.support.tools import NAMED, WEATHER, names, run, shown

if TYPE_CHECKING:
    from fractions import Fraction

pytestmark = pytest.mark.usefixtures("workspace")
T = TypeVar("T")


def scale(amount, factor=2):
    """Multiply an amount."""
    return amount * factor


def label(first: str, mark: str = "-", *rest: int, upper: bool = False, **extras: float) -> list:
    return [first, mark, rest, upper, extras]


class Discount:
    """Take a share off a price."""

    __slots__ = ("share",)

    def __init__(self, share):
        self.share = share

    async def __call__(self, price: float, day: datetime.date | None = None) -> float:
        return price * (1 - self.share)


class Shelf:
    def __init__(self):
        self.books = ["Emma"]

    def __iter__(self):
        return iter(self.books)

    @property
    def token(self):
        raise AssertionError("A property was read.")

    @functools.cached_property
    def session(self):
        raise AssertionError("A property was read.")

    def add(self, title: str) -> int:
        self.books.append(title)
        return len(self.books)

    async def list(self):
        return self.books

    @staticmethod
    def version():
        return 2

    def watch(self, done: threading.Event): ...
    def close(self): ...
    def _wipe(self): ...


def test_untyped_arguments_take_any_value():
    assert shown(scale) == "def scale(amount: Any, factor: Any = 2) -> Any  # Multiply an amount."
    assert run(scale, amount="3") == "33"
    assert run(scale, amount=3, factor=1.5) == 4.5


def test_star_arguments_are_checked_and_passed_in_their_places():
    assert run(label, first="a", rest=["1", 2], size="3") == ["a", "-", (1, 2), False, {"size": 3.0}]
    assert run(label, first="a") == ["a", "-", (), False, {}]
    with pytest.raises(ToolError, match="size: Input should be a valid number"):
        run(label, first="a", size="big")


def test_kwargs_do_not_let_a_call_replace_what_the_program_fixed():
    account = Dependency("ours")

    def fetch(path, user=account, **options):
        return path, user.item, options

    fixed = functools.partial(fetch, verify=True)
    assert run(fixed, path="/", retries=1) == ("/", "ours", {"verify": True, "retries": 1})
    for name in ("verify", "user"):
        with pytest.raises(ToolError, match=f"The program sets {name}"):
            run(fixed, path="/", **{name: False})


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return "logged", function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    ("thing", "signature", "arguments", "expected"),
    [
        ({"twice": lambda x: 2 * x}, "twice(x: Any)", {"x": 4}, 8),
        (math.sqrt, "sqrt(x: Any)", {"x": 9}, 3),
        (tool(math.sqrt), "sqrt(x: Any)", {"x": 9}, 3),
        (max, "max(*args: Any, **kwargs: Any)", {"args": [[]], "default": 7}, 7),
        (np.sqrt, "sqrt(", {"x": 9}, 3),
        (str.upper, "upper(self: Any)", {"self": "a"}, "A"),
        (statistics.median, "median(data: Any)", {"data": [1, 9, 2]}, 2),
        (functools.partial(scale, factor=3), "scale(amount: Any)", {"amount": 2}, 6),
        (functools.wraps(scale)(functools.partial(scale, 5)), "scale(factor: Any = 2)", {}, 10),
        (functools.lru_cache(scale), "scale(amount: Any, factor: Any = 2)", {"amount": 2}, 4),
        (logged(scale), "scale(amount: Any, factor: Any = 2)", {"amount": 2}, ("logged", 4)),
        ({"triple": logged(functools.partial(scale, factor=3))}, "triple(amount: Any)", {"amount": 1}, ("logged", 3)),
        (Discount(0.5), "discount(price: float, day: date | None = None) -> float  # Take a", {"price": "8"}, 4),
        (tool(Discount(0.5)), "discount(price: float, day: date | None = None)", {"price": 8}, 4),
        (functools.partial(Discount(0.5), 6), "discount(day: date | None = None)", {}, 3),
        (tool(f=lambda city: city, schema={**WEATHER, "title": "here"}), "here(city: str", {"city": "Oslo"}, "Oslo"),
        (BaseTool(func=scale), "scale(amount: Any, factor: Any = 2) -> Any  # Multiply", {"amount": 2}, 4),
    ],
)
def test_anything_callable_loads(thing, signature, arguments, expected):
    assert shown(thing).startswith(f"def {signature}")
    assert run(thing, **arguments) == expected


def test_function_may_be_passed_as_f():
    def double(x: int) -> int:
        return 2 * x

    assert tool(f=double, can_use_prior_results=True) is double
    assert run(double, x="2") == 4


def test_generators_load():
    def count(limit: int):
        yield from range(limit)

    async def stream(limit: int):
        yield limit

    assert shown(tool(count), tool(stream)) == "def count(limit: int) -> Any\ndef stream(limit: int) -> Any"


def test_type_imported_only_for_checking_spoils_no_other(caplog):
    def share(part: Fraction, day: datetime.date) -> Fraction:
        return part, day

    assert run(share, part="1/2", day="2026-01-02") == ("1/2", datetime.date(2026, 1, 2))
    [warning] = caplog.messages
    assert "part of share takes any value" in warning
    assert "'Fraction' is not defined" in warning


class Stop(TypedDict):
    day: datetime.date
    then: NotRequired[list[Stop]]


class Page(TypedDict, Generic[T], total=False):
    items: list[T]


@dataclasses.dataclass
class Trip:
    first: Stop


def test_typed_dict_of_the_standard_library_is_checked_at_any_depth():
    def plan(page: Annotated[Page[Stop] | None, "A page."], **last: Unpack[Stop]) -> dict[str, Stop]:
        return page, last

    day = datetime.date(2026, 1, 2)
    given = {"items": [{"day": "2026-01-02", "then": [{"day": "2026-01-02"}]}]}
    assert run(plan, page=given, day="2026-01-02") == ({"items": [{"day": day, "then": [{"day": day}]}]}, {"day": day})
    assert run(plan, page={}, day=day) == ({}, {"day": day})
    assert "-> dict[str, {'day': date, " in shown(plan)
    with pytest.raises(ToolError, match=r"page\.items\.0\.day: Field required"):
        run(plan, page={"items": [{}]}, day=day)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Pydantic takes it as it is.")
def test_typed_dict_inside_a_dataclass_names_the_fix():
    def book(trip: Trip): ...

    with pytest.raises(DefinitionError, match="import TypedDict from typing_extensions"):
        tool(book)


def test_client_gives_its_public_methods_and_names_the_one_left_out(caplog):
    manager = ToolManager([Shelf()])
    [warning] = caplog.messages
    assert "A method of Shelf is left out. watch cannot be a tool" in warning
    assert manager.execute("add", {"title": "Kim"}) == 2
    assert manager.execute("shelf_list") == ["Emma", "Kim"]
    assert names(Shelf()) == ["add", "shelf_list", "version"]


def test_clients_that_clash_are_refused_until_one_has_a_prefix():
    with pytest.raises(ConfigError, match=r"Two tools are named add.*alias"):
        names(Shelf(), Shelf())
    assert names(Shelf(), {"attic": Shelf()})[3:] == ["attic_add", "attic_list", "attic_version"]


def test_client_with_marked_methods_gives_only_those():
    class Bank:
        @tool
        def balance(self) -> int:
            return 5

        @tool(schema={**NAMED, "parameters": WEATHER})
        def forecast(self, city):
            return self.balance(), city

        def transfer(self, amount: int): ...

    assert names(Bank()) == ["balance", "weather"]
    assert ToolManager(Bank()).execute("weather", {"city": "Oslo"}) == (5, "Oslo")


def test_methods_inherited_from_a_library_are_left_out(caplog):
    class Crm(BaseModel):
        key: str = "secret"

        def find(self, name: str): ...

    class Jobs(queue.Queue):
        def submit(self, job: str): ...

    assert names(Crm(), Jobs()) == ["find", "submit"]
    [warning] = caplog.messages
    assert "Jobs inherits from a library" in warning
    assert "put" in warning


def test_client_that_happens_to_be_callable_gives_its_methods():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        assert {"execute", "commit"} <= set(names(connection))


def test_users_own_collection_of_tools_is_not_taken_for_a_client():
    class Box:
        def __iter__(self):
            return iter([scale, "Calculator"])

        def add(self, function): ...

    assert names(Box()) == ["scale", "Calculator"]


def test_record_of_a_name_a_description_and_a_function_loads():
    Entry = collections.namedtuple("Entry", "name description function")
    entry = Entry("total", "Add them up.", lambda *parts: sum(parts))
    assert shown(entry) == "def total(*parts: Any) -> Any  # Add them up."
    assert run(entry, parts=[1, 2]) == 3


class StrangeTool:
    name = "strange"
    description = "It is of a library that nobody knows."

    def perform(self): ...


@pytest.mark.parametrize(
    ("thing", "reason"),
    [
        (lambda: 1, "name it in a dict"),
        (42, "type int cannot be a tool"),
        (None, "type NoneType cannot be a tool"),
        (b"Calculator", "type bytes cannot be a tool"),
        (np.ones(2), "Data goes in"),
        (Shelf, "Use an instance of it"),
        (Trip(first={}), "This Trip gives no tool"),
        (StrangeTool(), "does not know"),
        (WEATHER, "has nothing to run"),
        ({**NAMED, "input_schema": WEATHER}, "weather has nothing to run"),
        ({"type": "function", "function": {**NAMED, "parameters": WEATHER}}, "weather has nothing to run"),
        (tool(lambda city: city, schema=WEATHER), "name it in a dict"),
    ],
)
def test_what_gives_no_tool_is_refused_for_the_true_reason(thing, reason):
    with pytest.raises(DefinitionError, match=reason):
        ToolManager([thing])


@pytest.mark.parametrize(
    "schema",
    [
        {**WEATHER, "description": "The forecast."},
        {**NAMED, "parameters": WEATHER},
        {**NAMED, "input_schema": WEATHER},
        {"type": "function", **NAMED, "parameters": WEATHER},
        {"type": "function", "function": {**NAMED, "parameters": WEATHER}},
    ],
)
def test_schema_in_each_form_declares_the_tool(schema):
    async def weather(city, unit):
        return f"{city} {unit}"

    made = tool(weather, schema=schema)
    assert shown(made) == "def weather(city: str, unit: Literal['c', 'f'] = 'c') -> Any  # The forecast. city: Where."
    assert run(made, city="Oslo") == "Oslo c"
    assert inspect.iscoroutinefunction(made)
    assert asyncio.run(made("Rome", "f")) == "Rome f"
    with pytest.raises(ToolError, match="unit: 'k' is not one of"):
        run(made, city="Oslo", unit="k")


def test_one_handler_serves_several_schemas_and_gets_json_types():
    def echo(**arguments):
        return arguments

    properties = {
        "at": {"type": "tuple", "items": {"type": "float"}, "required": True},
        "day": {"type": "String", "nullable": True},
        "loud": {"type": "boolean", "default": "false"},
    }
    loose = {"name": "map.mark", "parameters": {"type": "dict", "properties": properties}}
    manager = ToolManager([tool(echo, schema=loose), tool(echo, schema={"name": "ping"})])
    given = {"at": (1, 2.5), "day": datetime.date(2026, 1, 2)}
    assert manager.execute("map_mark", given) == {"at": [1, 2.5], "day": "2026-01-02"}
    assert manager.execute("map.mark", {"at": [], "day": None}) == {"at": [], "day": None}
    assert manager.execute("ping") == {}
    for bad, reason in [
        ({}, "at: Field required"),
        ({"at": ["x"]}, "number"),
        ({"at": [], "day": object()}, "day must"),
    ]:
        with pytest.raises(ToolError, match=reason):
            manager.execute("map_mark", bad)


@pytest.mark.parametrize(
    ("handler", "schema", "reason"),
    [
        (lambda arguments: 1, WEATHER, "does not take city"),
        (lambda city, key: 1, WEATHER, "needs key, which the schema lacks"),
        (scale, {"type": "string"}, "must describe an object"),
        (scale, {"amount": {"type": "number"}}, "must describe an object"),
        (scale, {"properties": {"amount": {"type": "nubmer"}}}, r"amount\.type: 'nubmer' is not one of string"),
        (scale, Trip, "must be a dict"),
    ],
)
def test_schema_that_cannot_work_is_refused_at_once(handler, schema, reason):
    with pytest.raises(DefinitionError, match=reason):
        tool(handler, schema=schema)


def test_arg_schema_takes_the_keywords_of_json_schema():
    arguments = ArgSchema(
        sizes={"type": "array", "items": {"type": "integer"}, "minItems": 1},
        to={"type": "dict", "properties": {"city": {"type": "str"}}, "required": ["city"]},
        tip={"type": "float", "default": 1.5, "maximum": 9},
        note={"type": "any", "optional": True},
    )
    order = BaseTool(name="shop.order", args_schema=arguments, func=lambda **given: given)
    good = {"sizes": [1], "to": {"city": "Oslo"}}
    assert shown(order) == (
        "def shop_order(sizes: list[int], to: {'city': str}, tip: float = 1.5, note: Any = ...) -> Any"
    )
    assert run(order, **good) == order.run(good) == {**good, "tip": 1.5}
    for bad, reason in [({"sizes": ["s"]}, "sizes: .*integer"), ({"to": {}}, "to: 'city'"), ({"tip": 10}, "maximum")]:
        with pytest.raises(ToolError, match=reason):
            run(order, **good | bad)


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        ({"descripton": "A name."}, "Did you mean description"),
        ({"type": "text"}, "'text' is not one of string"),
        ({"required": "maybe"}, "True or False"),
        ({"type": "array", "items": {"$ref": "#/x"}}, r"has a \$ref"),
        ("A name.", "Describe it with a dict"),
    ],
)
def test_bad_arg_schema_names_its_fault(argument, reason):
    with pytest.raises(DefinitionError, match=reason):
        ArgSchema(who=argument)


def test_class_keeps_its_own_setting_named_func():
    class Fold(BaseTool):
        func: str = "sum"

        def _run(self):
            return self.func

    assert Fold(func="max").run() == "max"
    with pytest.raises(DefinitionError, match="no function as func"):
        BaseTool(name="empty")


@pytest.mark.usefixtures("unisolated")
def test_cell_calls_each_kind_as_python():
    forecast = tool(lambda **given: given, schema={**NAMED, "parameters": WEATHER})
    tools = [scale, label, Discount(0.5), {"attic": Shelf(), "sum": lambda *parts: sum(parts)}, forecast]
    assert "def sum(*parts: Any) -> Any  # Call it as codeact_tools.sum." in shown(*tools)
    with Sandbox(tools=tools) as box:
        assert box.python("scale((1,)), discount(8), attic_add('Kim')").output == "((1, 1), 4.0, 2)\n"
        assert box.python("label('a', '+', 1, 2, size=3)").output == "['a', '+', (1, 2), False, {'size': 3.0}]\n"
        assert box.python("weather('Oslo')").output == "{'unit': 'c', 'city': 'Oslo'}\n"
        assert box.python("codeact_tools.sum(1, 2, 3)").output == "6\n"
