"""Turns iterators into lists, once, so that a hook or the log does not use up what a tool or a cell is to get."""

import inspect
import io
import threading
from collections.abc import AsyncIterator, Callable, Iterator, MappingView
from typing import Any

from codeact.errors import ToolError
from codeact.portal import call_users_code, in_callers_loop, in_thread
from codeact.text import is_plain
from codeact.tools.nesting import replaced
from codeact.tools.snapshots import snapshot
from codeact_worker.protocol.values.codec import limited, too_many_items
from codeact_worker.protocol.values.parts import MAX_ITEMS, CannotTravel


class Items(list[Any]):
    """The items of an argument that is declared as an iterator. It can be shown any number of times."""

    _taken = 0

    def __iter__(self) -> "Items":
        return self

    def __next__(self) -> Any:
        if self._taken >= len(self):
            raise StopIteration
        self._taken += 1
        return self[self._taken - 1]


def collected(value: Any, stop: threading.Event | None = None) -> Any:
    """Return the value with each iterator in it as a list. Raises `CannotTravel` past the limit, and ends at `stop`."""

    def collect(part: Any) -> Any:
        if isinstance(part, MappingView):
            return list(limited(part))
        if _is_iterator(part):
            return [_captured(item, stop) for item in limited(_until(stop, part) if stop else part)]
        return part

    return replaced(value, collect)


def without_iterators(value: Any) -> Any:
    """Return the value with an empty list in the place of each iterator, of which none is read."""
    return replaced(value, lambda part: [] if _is_iterator(part) else part)


async def call_and_collect(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a tool's function as `call_users_code` does, and return its value with each iterator as a list."""
    stop = threading.Event()

    def call_in_one_thread() -> Any:
        """A database's cursor, for one, works only in the thread that made it."""
        return collected(function(*args, **kwargs), stop)

    try:
        if inspect.iscoroutinefunction(function):
            value = await call_users_code(function, *args, **kwargs)
        else:
            value = await in_thread(call_in_one_thread)
            if inspect.isawaitable(value):
                value = await call_users_code(lambda: value)
            elif not isinstance(value, AsyncIterator):
                return value
        if isinstance(value, AsyncIterator):
            value = await in_callers_loop(_listed(value))
        return value if is_plain(value) else await in_thread(collected, value, stop)
    except CannotTravel as problem:
        raise ToolError(f"The tool ran, but {problem}.") from None
    finally:
        stop.set()


def _is_iterator(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase | Items)


def _captured(item: Any, stop: threading.Event | None) -> Any:
    """Take an item as it is now. The next may reuse its buffer, or end the iterator in it, as with `groupby`."""
    return item if is_plain(item) else collected(snapshot(item), stop)


def _until(stop: threading.Event, items: Any) -> Iterator[Any]:
    """Without this, an endless iterator would run on after its call has been given up."""
    for item in items:
        yield item
        if stop.is_set():
            return


async def _listed(items: AsyncIterator[Any]) -> list[Any]:
    found = []
    async for item in items:
        found.append(_captured(item, None))
        if len(found) > MAX_ITEMS:
            raise too_many_items()
    return found
