"""The one event loop that the async core runs on, and the ways in from other threads and loops.

It has a thread of its own, so the sync API works inside a notebook's running loop, and one
sandbox can serve sync calls and several `asyncio.run`s alike. The user's own code never runs on it.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_CLEAN_UP_SECONDS = 5
_IDLE_THREAD_SECONDS = 10

# Where the user's coroutines run: the loop that awaits us, else a spare one. Each sync call has
# the next spare, because it may be blocking the one before.
_callers_loop = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("callers_loop", default=None)
_blocked_loop = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("blocked_loop", default=None)
_sync_depth = contextvars.ContextVar("sync_depth", default=0)


@functools.cache
def _loop(number: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"codeact-{number}", daemon=True).start()
    return loop


_creating_loop = threading.RLock()  # A finalizer may start a job while this thread holds it.
_Work = Callable[[], Callable[[], object]]
"""It runs in a thread, and returns the function that reports its outcome."""
_idle_threads: list["queue.SimpleQueue[_Work]"] = []
os.register_at_fork(after_in_child=_loop.cache_clear)
os.register_at_fork(after_in_child=_idle_threads.clear)


class Job(Generic[T]):
    """A coroutine running on the loop. Whoever gives up on it waits for its clean-up."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.outcome.set_running_or_notify_cancel()
        with _creating_loop:
            self._loop = loop or _loop(0)
        self._loop.call_soon_threadsafe(self._begin, coroutine)

    def result(self) -> T:
        try:
            return self.outcome.result()
        finally:
            self.stop()

    async def aresult(self) -> T:
        try:
            return await asyncio.wrap_future(self.outcome)
        finally:
            await self.astop()

    def stop(self) -> None:
        if self._cancel():
            concurrent.futures.wait([self.outcome])

    async def astop(self) -> None:
        if self._cancel():
            ended = asyncio.gather(asyncio.wrap_future(self.outcome), return_exceptions=True)
            await asyncio.wait([ended], timeout=None if self._loop is _loop(0) else _CLEAN_UP_SECONDS)

    def _cancel(self) -> bool:
        if self.outcome.done() or self._loop.is_closed():
            return False
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())
        return True

    def _begin(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(lambda task: _settle(self.outcome, task.result))


def call_soon(function: Callable[[], None]) -> None:
    """Have the core's loop call the function. Any thread may ask for that, and none waits."""
    with _creating_loop:
        loop = _loop(0)
    loop.call_soon_threadsafe(function)


def for_sync_caller(coroutine: Coroutine[Any, Any, T]) -> Job[T]:
    context = contextvars.copy_context()
    context.run(_callers_loop.set, None)
    context.run(_blocked_loop.set, asyncio._get_running_loop())
    context.run(_sync_depth.set, _sync_depth.get() + 1)
    return context.run(lambda: Job(coroutine))


def for_async_caller(coroutine: Coroutine[Any, Any, T]) -> Job[T]:
    context = contextvars.copy_context()
    if (loop := asyncio.get_running_loop()) is not _loop(0):
        context.run(_callers_loop.set, loop)
        context.run(_blocked_loop.set, None)
    return context.run(lambda: Job(coroutine))


def blocks_loop_of(other: contextvars.Context) -> bool:
    """Tell whether the present caller's sync call blocks the loop on which the other caller's coroutines must run."""
    loop = _blocked_loop.get()
    return loop is not None and loop is other.get(_callers_loop)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run the coroutine on the core's loop, and wait for it."""
    if threading.current_thread().name == "codeact-0":  # Waiting here would stop every agent in the process.
        coroutine.close()
        raise RuntimeError("This code runs on codeact's own thread, so it cannot wait for an agent or a sandbox.")
    return for_sync_caller(coroutine).result()


async def run_async(coroutine: Coroutine[Any, Any, T]) -> T:
    return await for_async_caller(coroutine).aresult()


async def in_callers_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine of the user's on their own loop, to which its connections belong."""
    loop = _callers_loop.get()
    if loop is None or not loop.is_running():
        with _creating_loop:
            loop = _loop(_sync_depth.get() + 1)
    return await Job(_without_exit(coroutine, is_our_loop=loop is not _callers_loop.get()), loop).aresult()


async def _without_exit(coroutine: Coroutine[Any, Any, T], is_our_loop: bool) -> T:
    try:
        return await coroutine
    except SystemExit as request:  # It would stop the loop.
        raise RuntimeError(f"It called exit({request.code!r})") from None
    except KeyboardInterrupt as error:
        if is_our_loop:  # On the program's own loop, it is a real Ctrl-C.
            raise RuntimeError(f"It raised {error!r}") from error
        raise


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Like `asyncio.to_thread`, but work that was given up on does not keep the process alive."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[T] = loop.create_future()
    context = contextvars.copy_context()

    def work() -> Callable[[], object]:
        try:
            value = context.run(_call, function, *args)
        except BaseException as error:
            return functools.partial(loop.call_soon_threadsafe, _deliver, outcome, outcome.set_exception, error)
        return functools.partial(loop.call_soon_threadsafe, _deliver, outcome, outcome.set_result, value)

    try:
        inbox = _idle_threads.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(work)
    return await outcome


def _deliver(outcome: asyncio.Future[Any], settle: Callable[[Any], None], value: Any) -> None:
    if not outcome.done():  # Otherwise nobody waits any more.
        settle(value)


def _call(function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    except (SystemExit, KeyboardInterrupt, StopIteration) as error:
        # The first two would stop the loop, and no future can hold the last.
        raise RuntimeError(f"It raised {error!r}") from error


def _serve(inbox: "queue.SimpleQueue[_Work]") -> None:
    while True:
        try:
            _do(inbox.get(timeout=_IDLE_THREAD_SECONDS), inbox)
        except queue.Empty:
            with contextlib.suppress(ValueError):  # Else it has just been taken, and work is coming.
                _idle_threads.remove(inbox)
                return


def _do(work: _Work, inbox: "queue.SimpleQueue[_Work]") -> None:
    """Report last, so that the loop does not wake up only to wait for this thread to let go of the interpreter."""
    report = work()
    _idle_threads.append(inbox)
    with contextlib.suppress(RuntimeError):  # The loop has been closed.
        report()


async def call_users_code(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a sync or async function of the user's, away from the core's loop, which it could block."""
    if inspect.iscoroutinefunction(function):
        return await in_callers_loop(function(*args, **kwargs))
    value = await in_thread(lambda: function(*args, **kwargs))
    return await in_callers_loop(_awaited(value)) if inspect.isawaitable(value) else value


async def _awaited(value: Awaitable[T]) -> T:
    return await value


async def despite_cancellation(work: Awaitable[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Wait for the work's own outcome, however often the waiting task is cancelled. Each time, call `on_cancel`."""
    running = asyncio.ensure_future(work)
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError:
            on_cancel()
    return running.result()


async def to_the_end(work: Awaitable[object]) -> None:
    """Let the work end even if the waiting task is cancelled, and only then pass that cancellation on."""
    running = asyncio.ensure_future(work)
    try:
        await asyncio.shield(running)
    finally:
        await asyncio.wait([running])


async def until_stopped(work: Callable[[threading.Event], T], discard: Callable[[T], object] = lambda _: None) -> T:
    """Run the work in a thread. Cancelling sets its event, waits for it, and gives `discard` what it has made."""
    stop = threading.Event()
    try:
        value = await despite_cancellation(in_thread(work, stop), stop.set)
    except Exception:
        if not stop.is_set():
            raise
    else:
        if not stop.is_set():
            return value
        discard(value)
    raise asyncio.CancelledError


async def together(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run them at once. The first failure cancels the rest, and is raised as itself.

    Before Python 3.13, a `TaskGroup` would leave the caller marked as cancelled after such a failure.
    """
    if not coroutines:
        return
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    cancellations: list[None] = []
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for task in tasks:
            task.cancel()
        await despite_cancellation(asyncio.gather(*tasks, return_exceptions=True), lambda: cancellations.append(None))
    if cancellations:
        raise asyncio.CancelledError
    for task in tasks:
        if task in done and not task.cancelled():
            task.result()


def _settle(outcome: concurrent.futures.Future[T], produce: Callable[[], T]) -> None:
    with contextlib.suppress(concurrent.futures.InvalidStateError):  # Nobody waits any more.
        try:
            value = produce()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(value)
