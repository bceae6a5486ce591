"""`ArgSchema`: the arguments of a `BaseTool`, each described as a property of a JSON Schema."""

import difflib
import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, TypeAdapter, ValidationError, WithJsonSchema
from pydantic_core import PydanticCustomError

from codeact.errors import DefinitionError
from codeact.tools.from_schema import has_usable_default, problem_with
from codeact.tools.loose_schema import require_valid, standard
from codeact.tools.parameters import unwrapped
from codeact.tools.schema import Schema
from codeact.tools.tool import OMITTED, REQUIRED, Input

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_REMARKS = ("default", "title", "example", "examples", "deprecated", "readOnly", "writeOnly", "$comment")
_OURS = ("description", "required", "optional", "nullable")


class ArgSchema:
    """The arguments of a `BaseTool`, as in `ArgSchema(city={"type": "string", "description": "..."})`.

    Each argument may also have `required`, and JSON Schema's keywords, such as `enum`, `default` and `items`.
    """

    def __init__(self, /, **arguments: Mapping[str, Any]) -> None:
        self._inputs = {name: _input(f"ArgSchema's argument {name}", each) for name, each in arguments.items()}

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes, and the sentinels in it must keep their identity.


def _input(what: str, given: Mapping[str, Any]) -> Input:
    if not isinstance(given, Mapping):
        raise DefinitionError(f'{what} is not valid. Describe it with a dict, as in {{"type": "string"}}.')
    written = {key: value for key, value in given.items() if value is not None or key in ("default", "const")}
    description = unwrapped(str(written.pop("description", "")))
    is_required = _is_required(what, written)
    if not written.get("enum"):
        written.pop("enum", None)
    if written.keys() <= {"enum"}:
        written["type"] = "string"
    schema = standard(written)
    if _is_simple(written):
        annotation = Literal[tuple(written["enum"])] if "enum" in written else _TYPES[written["type"]]
    else:
        annotation = _checked_type(what, schema)
    if is_required:
        return Input(annotation, REQUIRED, description)
    return Input(annotation, schema["default"] if has_usable_default(schema) else OMITTED, description)


def _is_required(what: str, written: dict[str, Any]) -> bool:
    """Take out the keys that say so. A list as `required` stays, since it is about the fields of an object."""
    is_optional = written.pop("optional", "default" in written)
    if isinstance(written.get("required"), list | tuple):
        return not _as_flag(what, is_optional)
    return _as_flag(what, written.pop("required")) if "required" in written else not _as_flag(what, is_optional)


def _as_flag(what: str, value: Any) -> bool:
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise DefinitionError(f"{what} is not valid: required and optional take True or False.") from None


def _is_simple(written: Schema) -> bool:
    """Tell whether a plain Python type says all that the schema does."""
    choices = written.get("enum", [])
    are_plain = isinstance(choices, Collection) and all(isinstance(each, str | int | float) for each in choices)
    return written.keys() <= {"type", "enum"} and written["type"] in list(_TYPES) and are_plain


def _checked_type(what: str, schema: Schema) -> Any:
    """Return a type that converts a value as a plain one does, and then checks it against the whole schema."""
    _require_known_keywords(what, schema)
    require_valid(schema, what)
    shown = {key: value for key, value in schema.items() if key != "default"}

    def check(value: Any) -> Any:
        if problem := problem_with(value, shown):
            raise PydanticCustomError("schema", "{problem}", {"problem": problem})
        return value

    plain = _TYPES.get(str(schema.get("type")), Any)
    return Annotated[plain, AfterValidator(check), WithJsonSchema(shown)]


def _require_known_keywords(what: str, schema: Schema) -> None:
    """JSON Schema ignores a keyword that it does not know, which would hide a typo."""
    import jsonschema  # It is slow to import.

    known = [*jsonschema.Draft202012Validator.VALIDATORS, *_REMARKS, *_OURS]
    for key in schema:
        if key not in known and not key.startswith("x-"):
            close = difflib.get_close_matches(key, known, n=1)
            advice = f"Did you mean {close[0]}?" if close else "Use the keywords of JSON Schema."
            raise DefinitionError(f"{what} is not valid: {key} is unknown. {advice}")
    if '"$ref":' in json.dumps(schema, default=str):
        raise DefinitionError(f"{what} has a $ref. Write it out in place, or use tool(handler, schema=...).")
