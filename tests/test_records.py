"""A model or a dataclass that is passed back from the sandbox is what it was, or else the user is told."""

import dataclasses
import datetime
import enum
import html
import itertools
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    PlainSerializer,
    SecretStr,
    computed_field,
    model_validator,
)

from codeact import Agent, Sandbox
from codeact.events import Notice
from codeact.testing import ScriptedModel, call

T = TypeVar("T")
held = {}
versions = itertools.count()


class Pet(BaseModel):
    name: str
    age: int | None = None


class Dog(Pet):
    photo: Path | None = None


class Twin(Pet):
    pass


class Home(BaseModel):
    model_config = ConfigDict(extra="allow")

    pets: list[Pet] = []


class Login(BaseModel):
    user: str
    password: SecretStr


class Tenant(BaseModel):
    user: str
    tenant: str = Field("public", exclude=True)


@dataclasses.dataclass
class Keys:
    by_door: dict[str, list[SecretStr]]


class Price(BaseModel):
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Meeting(BaseModel):
    at: Annotated[datetime.datetime, PlainSerializer(lambda moment: f"{moment:%Y-%m-%d}")]


class Post(BaseModel):
    tags: Annotated[list[str], AfterValidator(sorted)]
    _etag: str = ""


@dataclasses.dataclass
class Order:
    count: int
    total: int = dataclasses.field(init=False)
    status: str = dataclasses.field(init=False, default="new")

    def __post_init__(self):
        self.total = 10 * self.count


@dataclasses.dataclass
class Box(Generic[T]):
    item: T


@dataclasses.dataclass
class Parcel(Box[T]):
    note: str = ""


class Stray(Pet):
    chip: SecretStr


class Shelter(BaseModel):
    pets: Annotated[list[Pet], BeforeValidator(lambda pets: [pet for pet in pets if "name" in pet])]


class Titled(Price):
    model_config = ConfigDict(title="A price")


class Renamed(BaseModel):
    name: str = Field(alias="title")
    title: str = Field(alias="label")


class Stamped(BaseModel):
    version: Annotated[int, AfterValidator(lambda _: next(versions))]


class Counted(BaseModel):
    pet: Pet

    @model_validator(mode="after")
    def count(self):
        held["validations"] = held.get("validations", 0) + 1
        return self


class Settings(BaseModel):
    model_config = ConfigDict(str_max_length=3)

    box: Box[str]
    home: Path = Path("/etc")


class Sparse(BaseModel):
    content: str
    refusal: str | None = None

    def model_post_init(self, context):
        del self.refusal


class Buy(BaseModel):
    count: int


class Sell(BaseModel):
    count: int


class TaggedBuy(Buy):
    kind: Literal["buy"] = "buy"


class TaggedSell(Sell):
    kind: Literal["sell"] = "sell"


class Span(BaseModel):
    start: int
    step: int = 1

    @model_validator(mode="before")
    @classmethod
    def add_end(cls, given):
        given["end"] = given["start"] + given["step"]
        return given


class Page(BaseModel):
    tags: Annotated[list[str], AfterValidator(lambda tags: [html.escape(tag) for tag in tags])]


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


class Member(BaseModel):
    can_write: bool = True
    folder: Path = Path("shared")


class Guest(Member):
    can_write: bool = False
    folder: Path = Path("guests")
    token: SecretStr


class Ticket(BaseModel):
    reference: Annotated[str | None, BeforeValidator(str)] = None
    state: Literal["open", "closed"] = None


class Source(BaseModel):
    url: str | None = None
    file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def take_only_one(cls, given):
        assert not ("url" in given and "file" in given)
        return given


class Kennel(BaseModel):
    default: Pet


class Export(BaseModel):
    serialization: Pet


class Task(BaseModel):
    rank: int
    done: bool = False


@dataclasses.dataclass
class Cart:
    orders: tuple[Order, ...]
    count: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.count = sum(order.count for order in self.orders)


class Invoice(BaseModel):
    net: int
    notes: list[str] = Field(default_factory=list)
    rates: list[int] = [20]
    due: datetime.date = datetime.date(2026, 1, 2)

    @computed_field
    @property
    def gross(self) -> int:
        return self.net * 2


class Webhook(BaseModel):
    body: Json[Any]


class Article(BaseModel):
    title: str
    slug: Annotated[str | None, AfterValidator(lambda slug: slug or "untitled")] = None


class State(enum.Enum):
    OPEN = "open"


def changed(value, **attributes):
    for name, each in attributes.items():
        setattr(value, name, each)
    return value


def give() -> Any:
    return held["sent"]


def take(value: Home | Login | Tenant | Keys | Price | Meeting | Post | Order | Twin | Pet) -> None:
    held["received"] = value


def taker(name, annotation):
    def take(value):
        held["received"] = value

    take.__name__ = f"take_{name}"
    take.__annotations__ = {"value": annotation, "return": None}
    return take


DECLARED = {
    "post": Post,
    "pet": Pet,
    "box": Box[int],
    "box_or_pet": Box[int] | Pet,
    "box_of_path": Box[Path],
    "shelter": Shelter,
    "titled": Titled,
    "renamed": Renamed,
    "stamped": Stamped,
    "counted": Counted,
    "settings": Settings,
    "message": Sparse,
    "trades": Annotated[list[Buy | Sell], BeforeValidator(lambda trades: trades or [])],
    "tagged_trades": Annotated[list[TaggedBuy | TaggedSell], BeforeValidator(lambda trades: trades or [])],
    "span": Span | Pet,
    "page": Page,
    "points": set[Point],
    "orders": Annotated[list[Order], AfterValidator(lambda orders: sorted(orders, key=lambda order: order.count))],
    "member": Member,
    "ticket": Ticket,
    "source": Source,
    "kennel": Kennel,
    "export": Export,
    "tasks": Annotated[list[Task], AfterValidator(lambda tasks: sorted(tasks, key=lambda task: task.rank))],
    "raw_tasks": Annotated[list[Task], BeforeValidator(lambda tasks: sorted(tasks, key=lambda task: task["rank"]))],
    "cart": Cart,
    "invoice": Invoice,
    "webhook": Webhook,
    "article": Article,
    "dict": dict,
    "texts": list[str],
    "count": Annotated[int, BeforeValidator(lambda number: number if number == number else 0)],
}
TOOLS = [give, take, *(taker(name, annotation) for name, annotation in DECLARED.items())]


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("records"), tools=TOOLS, backend="none") as sandbox:
        sandbox.python("from dataclasses import asdict, replace")
        yield sandbox


def passed_back(box, value, code="take(value)"):
    """Return what the tool got, or else the error."""
    held.clear()
    held["sent"] = value
    result = box.python(f"value = give()\n{code}")
    return held.get("received", result.text)


@pytest.mark.parametrize(
    "value",
    [
        Pet(name="Tom"),
        Twin(name="Tom", age=None),
        Dog(name="Rex", photo=None),
        Home(pets=[Dog(name="Rex"), Pet(name="Tom")]),
        Home(**{"content-type": "text", "@id": 1, "from": 2}),
        Tenant(user="ann"),
        Meeting(at=datetime.datetime(2026, 1, 2)),
        Post(tags=["a", "b"]),
        Order(2),
    ],
    ids=repr,
)
def test_it_comes_back_as_it_was(box, value):
    back = passed_back(box, value)
    assert back == value
    assert getattr(back, "model_fields_set", None) == getattr(value, "model_fields_set", None)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (Login(user="ann", password="1234"), "its password stayed on the host"),
        (Keys({"front": [SecretStr("1234")]}), "its by_door stayed on the host"),
        (Tenant(user="ann", tenant="acme"), "its tenant stayed on the host"),
        (Meeting(at=datetime.datetime(2026, 1, 2, 15, 30)), "its at stayed on the host"),
        (Price(cents=5), "its validators would change it once more"),
        (changed(Order(2), status="done"), "its status is no argument"),
        (changed(Order(2), total=15), "its total is no argument"),
    ],
)
def test_what_cannot_come_back_whole_is_refused(box, value, reason):
    assert reason in passed_back(box, value)


def test_copy_does_not_overwrite_what_stayed_on_the_host(box):
    login = Login(user="ann", password="1234")
    for copy in ("replace(value, user='bob')", "asdict(value)"):
        assert "these stars are not the secret" in passed_back(box, login, f"take({copy})")
    assert "its tenant stayed" in passed_back(box, Tenant(user="ann", tenant="acme"), "take(replace(value, user='b'))")
    assert passed_back(box, login, "value.password = 'new'; take(value)").password.get_secret_value() == "new"


def test_model_cannot_write_the_stars_back_either(unisolated):
    model = ScriptedModel(call("take", value={"user": "ann", "password": "*" * 10}), "Done.")
    with Agent(model=model, tools=[take]) as agent:
        agent.run("Go")
    assert "these stars are not the secret" in model.requests[-1]["messages"][-1]["content"]


def test_edits_are_validated(box):
    assert passed_back(box, Pet(name="Tom"), "value.age = None; take(value)").model_fields_set == {"name", "age"}
    assert passed_back(box, Order(2), "value.count = 3; take(value)") == Order(3)
    assert passed_back(box, Page(tags=[]), "value.tags.append('&'); take_page(value)").tags == ["&amp;"]
    assert passed_back(box, Order(2), "take(replace(value, count=3))") == Order(3)
    assert passed_back(box, Price(cents=5), "value.cents = 7; take(value)").cents == 700
    assert passed_back(box, Post(tags=["b"]), "value.tags.append('a'); take_post(value)").tags == ["a", "b"]
    assert "tags: Input should be a valid list" in passed_back(box, Post(tags=[]), "value.tags = 1; take_post(value)")
    assert "should be a valid integer" in passed_back(box, Box(1), "value.item = 'one'; take_box(value)")


def test_model_that_code_makes_gets_the_defaults_that_only_the_host_knows(box):
    made = passed_back(box, None, "take_invoice(Invoice(net=1))")
    assert made == Invoice(net=1)
    assert made.model_fields_set == {"net"}


@pytest.mark.parametrize(
    ("code", "patch"),
    [
        ("pet = Pet('Tom')", {"name": "Tom"}),
        ("pet = Pet('Tom', None)", {"name": "Tom", "age": None}),
        ("pet = Pet(age=None, name='Tom')", {"name": "Tom", "age": None}),
        ("pet = Pet('Tom'); pet.age = None", {"name": "Tom", "age": None}),
    ],
)
@pytest.mark.parametrize("tool", ["take", "take_pet"])
def test_only_the_fields_that_code_gives_are_set(box, code, patch, tool):
    assert passed_back(box, None, f"{code}; {tool}(pet)").model_dump(exclude_unset=True) == patch


def test_validators_see_the_defaults_of_a_model_that_code_makes(box):
    assert passed_back(box, None, "take_article(Article('Hi'))").slug == "untitled"


@pytest.mark.parametrize("made", ["value", "Invoice(net=1)"])
def test_assignment_to_a_misspelt_field_is_refused(box, made):
    refusal = passed_back(box, Invoice(net=1), f"invoice = {made}; invoice.nett = 5; take_invoice(invoice)")
    assert "Invoice has no field nett. Delete that attribute, and set net" in refusal


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (Invoice(net=1), "value.gross = 5; take_invoice(value)"),
        (Article(title="Hi", slug="hi"), "value.score = 5; take_article(value)"),
        (Order(2), "value._count = 5; take(value)"),
    ],
)
def test_other_attribute_that_code_adds_is_left_out_with_a_warning(box, caplog, value, code):
    assert passed_back(box, value, code) == value
    assert f"no field of {type(value).__name__}, so the tool did not get it" in caplog.text


@pytest.mark.parametrize("value", [Box(State.OPEN), Invoice(net=1), Home(colour="red"), Tenant(user="a", tenant="b")])
def test_code_can_pickle_a_record(box, value):
    code = "import pickle; again = pickle.loads(pickle.dumps(value)); (again == value, repr(again) == repr(value))"
    assert passed_back(box, value, code) == "(True, True)"


def test_pickled_record_still_knows_what_stayed_on_the_host(box):
    code = "import pickle; take(pickle.loads(pickle.dumps(value)))"
    assert "its tenant stayed" in passed_back(box, Tenant(user="ann", tenant="acme"), code)


def test_model_that_allows_extra_fields_takes_a_new_one(box):
    assert passed_back(box, Home(), "value.colour = 'red'; take(value)").colour == "red"


def test_json_field_is_not_parsed_twice(box):
    assert "would change it once more" in passed_back(box, Webhook(body='"123"'), "take_webhook(value)")


def test_path_in_a_subclass_stays_in_the_workspace(box):
    assert "leads out of the workspace" in passed_back(box, Dog(name="Rex"), "value.photo = '/etc/passwd'; take(value)")


def test_sandbox_cannot_name_a_subclass_that_it_was_not_sent(box):
    code = "from dataclasses import make_dataclass; take(make_dataclass('Dog', ['name'])('Rex'))"
    assert type(passed_back(box, None, code)) is not Dog


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (Shelter(pets=[{"name": "Tom"}]), "shelter"),
        (Renamed(title="Ann", label="Dr"), "renamed"),
        (Settings(box={"item": "a"}), "settings"),
        (Sparse(content="Hello."), "message"),
        ([TaggedSell(count=1), TaggedBuy(count=1)], "tagged_trades"),
        (Span(start=1, step=1), "span"),
        (Ticket(), "ticket"),
        (Source(file="a.txt"), "source"),
        (Kennel(default=Dog(name="Rex")), "kennel"),
        (Export(serialization=Dog(name="Rex")), "export"),
        ({1: "number", "1": "text"}, "dict"),
    ],
)
def test_it_comes_back_to_a_type_with_rules_of_its_own(box, value, name):
    assert passed_back(box, value, f"take_{name}(value)") == value


@pytest.mark.parametrize(
    ("value", "code", "reason"),
    [
        (Titled(cents=5), "take_titled(value)", "its validators would change it once more"),
        ({Point(1)}, "take_points(value)", "Put it in a list"),
        ([Sell(count=1)], "take_trades(value)", "would take it for a Buy"),
        (Box(1), "value.item = 'one'; take_box_or_pet(value)", "should be a valid integer"),
        (Parcel(1), "value.item = 'one'; take_box(value)", "should be a valid integer"),
        (Parcel("a"), "value.item = '/etc/passwd'; take_box_of_path(value)", "leads out of the workspace"),
        (Settings(box={"item": "a"}), "value.box.item = 'long'; take_settings(value)", "at most 3 characters"),
        (Dog(name="Rex"), "value.photo = 5; take_pet(value)", "a Dog is not valid"),
    ],
)
def test_declared_type_has_the_last_word(box, value, code, reason):
    assert reason in passed_back(box, value, code)


def test_validator_may_sort_the_records(box):
    assert passed_back(box, [Order(3), Order(1)], "take_orders(value)") == [Order(1), Order(3)]


@pytest.mark.parametrize("name", ["tasks", "raw_tasks"])
def test_field_that_code_has_set_stays_set_when_the_records_are_sorted(box, name):
    code = f"value[1].done = False; take_{name}(value)"
    first, _ = passed_back(box, [Task(rank=2), Task(rank=1)], code)
    assert first.model_dump(exclude_unset=True) == {"rank": 1, "done": False}


def test_subclass_that_arrives_as_its_base_keeps_its_own_defaults(box):
    member = passed_back(box, Guest(token="1234"), "take_member(value)")
    assert (member.can_write, member.folder.name) == (False, "guests")


def test_edit_inside_a_tuple_explains_a_derived_field(box):
    assert passed_back(box, Cart((Order(2),)), "value.orders[0].count = 5; take_cart(value)") == Cart((Order(5),))


def test_tag_that_was_unset_is_unset_again(box):
    [trade] = passed_back(box, [TaggedSell(count=1)], "take_tagged_trades(value)")
    assert trade.model_fields_set == {"count"}


def test_model_of_another_class_may_be_passed_for_its_fields(box):
    namesake = dataclasses.make_dataclass("Pet", ["name"])
    assert passed_back(box, namesake("Tom"), "take_pet(value)") == Pet(name="Tom")


def test_validators_run_once(box):
    passed_back(box, Counted(pet={"name": "Tom"}), "take_counted(value)")
    assert held["validations"] == 1


def test_validator_that_stamps_its_model_is_not_taken_for_one_that_converts(box):
    sent = Stamped(version=0)
    assert passed_back(box, sent, "take_stamped(value)").version == sent.version + 1


def test_validator_may_clean_a_missing_value(box):
    assert passed_back(box, None, "take_count(float('nan'))") == 0


def test_paths_in_a_series_are_text_where_that_is_declared(box):
    code = "import pandas, pathlib; take_texts(pandas.Series([pathlib.Path('a.txt')]))"
    [text] = passed_back(box, None, code)
    assert text.endswith("/a.txt")


def test_path_in_a_frames_attrs_stays_in_the_workspace(box):
    code = "import pandas, pathlib; f = pandas.DataFrame(); f.attrs['p'] = pathlib.Path('/etc'); take_dict({'f': f})"
    assert "leads out of the workspace" in passed_back(box, None, code)


@pytest.mark.parametrize(
    ("value", "name", "received", "warning"),
    [
        (changed(Post(tags=[]), _etag="v7"), "post", Post(tags=[]), "may have changed its _etag"),
        (Stray(name="Tom", chip="1234"), "pet", Pet(name="Tom"), "as its base class Pet"),
        (Shelter(pets=[]).model_copy(update={"pets": [Dog(name="Rex")]}), "shelter", None, "as its base class Pet"),
    ],
)
def test_loss_that_may_be_harmless_gives_one_warning(unisolated, value, name, received, warning):
    held["sent"] = value
    model = ScriptedModel(call("execute_ipython_cell", code=f"take_{name}(give()); take_{name}(give())"), "Done.")
    with Agent(model=model, tools=TOOLS) as agent:
        events = list(agent.stream("Go"))
    assert held["received"] == (received or Shelter(pets=[{"name": "Rex"}]))
    assert [warning in event.text for event in events if isinstance(event, Notice)].count(True) == 1
