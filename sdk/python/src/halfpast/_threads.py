"""Bridges between blocking code and coroutines, so that each piece of logic is written once, as a coroutine."""

import asyncio
import contextvars
import functools
import inspect
import queue
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar, cast

T = TypeVar("T")

LOOKUP_THREADS = 2


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run, on this thread and with no event loop, a coroutine whose every step blocks and none suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    coroutine.close()
    raise RuntimeError("blocking code awaited something that needs an event loop")


def call_blocking(function: Callable[[T], object], argument: T) -> None:
    """Call a user's function. If it only made a coroutine, its work has not been done, and must not count as done."""
    result = function(argument)
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("an async function needs AsyncHalfpast, or an ASGI handler")


async def call_async(function: Callable[[T], object], argument: T) -> None:
    """Call a user's function, and await its result if it has one to await."""
    result = function(argument)
    if inspect.isawaitable(result):
        await result


class Workers:
    """Threads that run blocking calls for a coroutine.

    The standard executor refuses work once the main thread has ended, although other threads may live on.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._started = 0
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()

    async def run(self, call: Callable[[], T]) -> T:
        if self._started < self._limit:
            self._started += 1
            threading.Thread(target=self._work, name="halfpast-worker", daemon=True).start()
        future: Future[T] = Future()
        self._calls.put((functools.partial(contextvars.copy_context().run, call), future))
        return await asyncio.wrap_future(future)

    def _work(self) -> None:
        for call, future in iter(self._calls.get, None):
            if not future.set_running_or_notify_cancel():
                continue
            try:
                future.set_result(call())
            except BaseException as error:
                # An asyncio future refuses a StopIteration, and a SystemExit would end the whole loop.
                passable = isinstance(error, Exception) and not isinstance(error, StopIteration)
                future.set_exception(error if passable else RuntimeError(repr(error)))

    def close(self) -> None:
        for _ in range(self._started):
            self._calls.put(None)


class BackgroundLoop(asyncio.SelectorEventLoop):
    """The event loop of a blocking client, on a thread of its own."""

    def __init__(self) -> None:
        super().__init__()
        self._lookups = Workers(LOOKUP_THREADS)
        self.thread = threading.Thread(target=self._serve, name="halfpast", daemon=True)
        self.thread.start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self):  # At its end it cancels what is left, and closes the loop.
            self.run_forever()
        self._lookups.close()

    async def getaddrinfo(self, *args: Any, **kwargs: Any) -> Any:
        return await self._lookups.run(lambda: socket.getaddrinfo(*args, **kwargs))

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self)
