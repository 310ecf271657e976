"""The blocking client: an asynchronous one on a thread of its own, with the user's code kept off that thread."""

import asyncio
import concurrent.futures
import inspect
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Any, Self, TypeVar, Unpack

import httpx

from . import schema
from ._async_client import AsyncHalfpast
from ._consumer import ConsumeOptions
from ._databases import Database, InPlace
from ._messages import Gap, Message, MessageOptions, NewMessage
from ._producer import Producer
from ._reader import ReadOptions
from ._threads import BackgroundLoop, Workers, call_blocking
from ._transactions import Transactions
from ._values import Duration, seconds
from .api import Api, AsyncApi

T = TypeVar("T")
Tx = TypeVar("Tx")

# No call waits for both a threading.Event and a future, so the event is looked at this often.
STOP_POLL = 0.05
CLOSE_TIMEOUT = 5


class _Engine:
    """What one process runs. A forked child inherits neither the thread nor the right to the sockets."""

    def __init__(self, client: AsyncHalfpast) -> None:
        self.pid = os.getpid()
        self.client = client
        self.loop = BackgroundLoop()

    def submit(self, call: Callable[[AsyncHalfpast], Awaitable[T]]) -> Future[T]:
        async def run() -> T:
            return await call(self.client)

        return self.loop.submit(run())

    def close(self) -> None:
        if self.pid == os.getpid():
            closed = self.submit(AsyncHalfpast.aclose)
            closed.add_done_callback(lambda _: self.loop.call_soon_threadsafe(self.loop.stop))


def _wait(future: Future[T], stop: threading.Event | None) -> None:
    while not future.done() and not (stop and stop.is_set()):
        concurrent.futures.wait([future], STOP_POLL)


class Halfpast:
    """A client of the server, or the namespace, at `url`. Threads may share it, and it may be made before a fork.

    Its arguments are those of `AsyncHalfpast`, but `http` is a function, as each process needs a client of its own.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        timeout: Duration = 30,
        retry_for: Duration = 60,
        decimals: bool = False,
        batching: bool | None = None,
        http: Callable[[], httpx.AsyncClient] | None = None,
    ) -> None:
        self._connect: Callable[[], AsyncHalfpast] = lambda: AsyncHalfpast(
            url,
            token=token,
            timeout=timeout,
            retry_for=retry_for,
            decimals=decimals,
            batching=batching,
            http=http() if http else None,
        )
        self._retry_for = seconds(retry_for)
        self._connect()  # Bad arguments fail here. It opens nothing, and so needs no closing.
        self._engines: dict[int, _Engine] = {}
        self._starting: dict[int, threading.Lock] = {}
        self._finalizer: Callable[[], object] = lambda: None
        self._closed = False
        self.api = Api(lambda request: self._run(lambda client: client.api._send(request)))
        """Every other call of the API. These are not retried."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections and end the client's thread. Stop every `consume` and `read` first."""
        self._closed = True
        self._finalizer()
        engine = self._engines.pop(os.getpid(), None)
        if engine:
            engine.loop.thread.join(CLOSE_TIMEOUT)

    def _engine(self) -> _Engine:
        if self._closed:
            raise RuntimeError("the client is closed")
        pid = os.getpid()
        # Each process has a lock of its own, as its parent's may have been held at the moment of the fork.
        with self._starting.setdefault(pid, threading.Lock()):
            if pid not in self._engines:
                self._engines[pid] = _Engine(self._connect())
                finalizer = weakref.finalize(self, self._engines[pid].close)
                finalizer.atexit = False  # type: ignore[misc]  # An exit handler may still publish.
                self._finalizer = finalizer
        return self._engines[pid]

    def _run(self, call: Callable[[AsyncHalfpast], Awaitable[T]]) -> T:
        future = self._engine().submit(call)
        try:
            return future.result()
        finally:
            future.cancel()  # It is still running after a KeyboardInterrupt.

    def publish(
        self, topic: str, body: object, *, idempotency_key: str | None = None, **options: Unpack[MessageOptions]
    ) -> schema.Published:
        """Store a message durably. It is retried under one idempotency key, so it is stored at most once.

        Concurrent calls for one topic share requests, and each has its own result. An `idempotency_key` of your own
        lets another call, even from another process, repeat this one within 24 hours.

        Raises:
            OutcomeUnknownError: It may have been stored. After any other error it has not.
        """
        return self._run(lambda client: client.publish(topic, body, idempotency_key=idempotency_key, **options))

    def publish_batch(
        self,
        messages: Iterable[NewMessage] = (),
        *,
        cancel_timers: Iterable[tuple[str, str]] = (),
        ack: Iterable[Message] = (),
        idempotency_key: str | None = None,
    ) -> schema.BatchResult:
        """Cancel timers, each a topic and a name, publish messages and settle deliveries: all or nothing."""
        # A generator is the user's code, which must run on the user's thread.
        out, timers, settled = list(messages), list(cancel_timers), list(ack)
        return self._run(
            lambda client: client.publish_batch(out, cancel_timers=timers, ack=settled, idempotency_key=idempotency_key)
        )

    def consume(
        self,
        topic: str,
        group: str,
        handler: Callable[[Message], object],
        *,
        stop: threading.Event | None = None,
        **options: Unpack[ConsumeOptions],
    ) -> None:
        """Hand a group's messages to `handler`, on worker threads, until `stop` is set or Ctrl-C is pressed.

        A handler that returns settles its message, and one that raises costs it an attempt; see also `RetryAfter` and
        `DeadLetter`. Leases are extended, and any outage is waited out: this raises only if trying again cannot help.

        A stop waits for the running handlers, settles what they finished, and releases the rest at no cost.
        """
        if inspect.iscoroutinefunction(handler):
            raise TypeError("an async handler needs AsyncHalfpast")
        engine = self._engine()
        workers = Workers(options.get("concurrency", 1))
        stopping = asyncio.Event()

        async def handle(message: Message) -> None:
            await workers.run(lambda: call_blocking(handler, message))

        # A thread cannot be cancelled, so there is no grace: its message stays leased until it returns.
        running = engine.submit(
            lambda client: client.consume(topic, group, handle, stop=stopping, grace=None, **options)
        )
        try:
            _wait(running, stop)
        finally:
            engine.loop.call_soon_threadsafe(stopping.set)
            try:
                running.result()
            finally:
                workers.close()

    def read(
        self, topic: str, *, stop: threading.Event | None = None, **options: Unpack[ReadOptions]
    ) -> Generator[Message | Gap, None, None]:
        """Follow a topic without a group. It resumes by cursor after any outage, and so misses and repeats nothing."""
        engine = self._engine()
        events = engine.client.read(topic, **options)
        turn = asyncio.Lock()  # A generator cannot be closed until its cancelled step has ended.

        async def in_turn(step: Callable[[], Awaitable[T]]) -> T:
            async with turn:
                return await step()

        future: Future[Any] = Future()
        try:
            while True:
                future = engine.loop.submit(in_turn(events.__anext__))
                _wait(future, stop)
                if stop and stop.is_set():
                    return
                yield future.result()
        finally:
            if not self._closed:
                future.cancel()
                engine.loop.submit(in_turn(events.aclose))

    def producer(self, name: str, database: Database[Tx]) -> Producer[Tx]:
        """Return the producer of that name, whose local transactions run on `database`."""

        async def server(call: Callable[[AsyncApi], Awaitable[Any]]) -> Any:
            return self._run(lambda client: call(client.api))

        return Producer(Transactions(name, InPlace(database), server, self._retry_for))
