"""Reads the code that `browser` is given. It is parsed, and never evaluated."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Awaitable, Callable
from functools import partial

from codeact_worker.protocol.result import Refusal

_MAX_CALLS = 50
_FENCE = re.compile(r"\A\s*```\w*\n|```\s*\Z")


def parse(code: str, actions: object) -> list[tuple[str, Callable[[], Awaitable[None]]]]:
    """Return each call's source, with a function that runs it. If one call is invalid, refuse them all."""
    try:
        statements = ast.parse(textwrap.dedent(_FENCE.sub("", code)).strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Refusal(f"Nothing ran: {error}. Write calls such as click('12'), one per line.") from None
    if len(statements) > _MAX_CALLS:
        raise Refusal(f"Nothing ran: at most {_MAX_CALLS} calls may be made at once.")
    return [(ast.unparse(each)[:100], _bind(each, actions)) for each in statements]


def _bind(statement: ast.stmt, actions: object) -> Callable[[], Awaitable[None]]:
    call = statement.value if isinstance(statement, ast.Expr) else None
    names = [name for name in vars(type(actions)) if not name.startswith("_")]
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id in names):
        raise Refusal(f"Nothing ran: {ast.unparse(statement)[:100]} is not a call of {', '.join(names)}.")
    action = getattr(actions, call.func.id)
    try:
        args = [ast.literal_eval(each) for each in call.args]
        kwargs = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        inspect.signature(action).bind(*args, **kwargs)
    except (TypeError, ValueError):
        usage = f"{call.func.id}({', '.join(inspect.signature(action).parameters)})"
        raise Refusal(f"Nothing ran: write {usage} with plain values, not {ast.unparse(call)[:100]}.") from None
    return partial(action, *args, **kwargs)
