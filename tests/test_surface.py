"""What users' programs rely on. Run as a module, it adds what is new to the stored list."""

import importlib
import inspect
import pkgutil
import typing

import typer.main

import codeact
import codeact.autoplan
import codeact.testing
from codeact.builtin.catalog import BUILTINS
from codeact.cli.main import app
from codeact.config.keys import ALIASES, KEYS
from codeact.planning.app import App
from tests.support.commands import ROOT

STORED = ROOT / "tests" / "stored" / "surface.txt"
ONLY_RETURNED = (codeact.Stream, codeact.UndoReport)
AUTOPLAN = [
    codeact.autoplan,
    *(
        importlib.import_module(each.name)
        for each in pkgutil.iter_modules(codeact.autoplan.__path__, "codeact.autoplan.")
    ),
]


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if each.kind is each.KEYWORD_ONLY else place
        yield f"{name}({each.name}) {where} {'required' if each.default is each.empty else 'optional'}"


def members(name, thing):
    yield name
    if inspect.isfunction(thing):
        yield from arguments(name, thing)
    elif inspect.isclass(thing):
        yield from (
            f"{name}.{field}" for field in getattr(thing, "model_fields", getattr(thing, "__dataclass_fields__", ()))
        )
        for key, member in vars(thing).items():
            is_ours = isinstance(member, property) or getattr(member, "__module__", "").startswith("codeact")
            is_public_constructor = key == "__init__" and thing not in ONLY_RETURNED
            if is_ours and (is_public_constructor or not key.startswith("_")):
                yield from members(f"{name}.{key}", getattr(member, "__func__", member))


def surface():
    for module in (codeact, codeact.testing):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for module in AUTOPLAN:
        for name in module.__all__:
            thing = getattr(module, name)
            is_listed_elsewhere = module is codeact.autoplan or thing is getattr(codeact, name, None)
            yield from members(f"{module.__name__}.{name}", None if is_listed_elsewhere else thing)
    yield from members("codeact.registry", type(codeact.registry))
    yield from members("app.replay", App.replay)
    yield from (f"setting {key}" for key in (*KEYS, *ALIASES))
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"command {name} {flag}" for each in command.params for flag in each.opts)
    for event in typing.get_args(typing.get_args(codeact.Event)[0]):
        yield from (f"event {event.model_fields['type'].default}.{field}" for field in event.model_fields)
    yield from (
        f"tool {each.name}({key})" for each in BUILTINS for key in list(inspect.signature(each.function).parameters)[1:]
    )


def test_nothing_has_gone_and_nothing_is_new_by_accident():
    present = set(surface())
    stored = set(STORED.read_text().splitlines())
    assert present - stored == set()
    # An argument that was required may have become optional.
    assert {line for line in stored - present if line.replace(" required", " optional") not in present} == set()


def test_docs_list_every_name():
    listed = (ROOT / "docs" / "library.md").read_text().partition("## What stays compatible")[2]
    names = [name for module in (codeact, codeact.testing, *AUTOPLAN) for name in module.__all__]
    assert [name for name in names if f"`{name}`" not in listed] == []


if __name__ == "__main__":
    STORED.write_text("".join(f"{line}\n" for line in sorted({*surface(), *STORED.read_text().splitlines()})))
