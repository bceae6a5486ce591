"""Finds misspelt keys. Pydantic drops a key that a class lacks, and the field that was meant then keeps its default."""

import difflib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from codeact.tools import places
from codeact.tools.places import Place
from codeact.tools.schema import Schema

_LIKENESS_OF_A_TYPO = 0.8


def misspelling_in(value: Any, schemas: Sequence[Schema]) -> str | None:
    """Describe the first misspelt key at any depth of a JSON value, if there is one."""
    return _misspelling_at(value, [(schema, schema) for schema in schemas])


def misspelt_key(mapping: Mapping[Any, Any], options: Place) -> str | None:
    """Describe the first unknown key that resembles a field which the mapping lacks, if there is one."""
    schemas = [schema for schema, _ in options if schema.get("type") == "object"]
    if places.is_read_raw(options) or any("additionalProperties" in each for each in schemas):
        return None
    names = {name for each in schemas for name in each.get("properties", ())}
    unknown = [key for key in mapping if isinstance(key, str) and key not in names]
    for key in unknown:
        if meant := probably_meant(key, frozenset(names - mapping.keys())):
            return f"there is no field {key}. Remove that key, or name it {meant}"
    return None


@functools.lru_cache(maxsize=256)  # Each row of a table asks the same.
def probably_meant(name: str, fields: frozenset[str]) -> str | None:
    """Return the field of which this name looks like a misspelling, if there is one."""
    return next(iter(difflib.get_close_matches(name, fields, n=1, cutoff=_LIKENESS_OF_A_TYPO)), None)


def _misspelling_at(value: Any, place: Place) -> str | None:
    if not place or not isinstance(value, dict | list):
        return None
    options = places.options_at(place)
    if isinstance(value, list):
        parts = [(each, places.of_item(options, index)) for index, each in enumerate(value)]
    elif problem := misspelt_key(value, options):
        return problem
    else:
        parts = [(each, places.of_field(options, key)) for key, each in value.items()]
    problems = (_misspelling_at(each, its_place) for each, its_place in parts)
    return next(filter(None, problems), None)
