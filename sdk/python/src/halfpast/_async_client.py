"""The client for asyncio. The blocking client runs one of these."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import Self, TypeVar, Unpack

import httpx

from . import schema
from ._consumer import ConsumeOptions, Consumer
from ._databases import AsyncDatabase
from ._http import Settings, Transport
from ._messages import Gap, Message, MessageOptions, NewMessage
from ._producer import AsyncProducer
from ._publisher import Publisher
from ._reader import ReadOptions, follow
from ._threads import call_async
from ._transactions import Transactions
from ._values import Duration, seconds
from .api import AsyncApi

Tx = TypeVar("Tx")


class AsyncHalfpast:
    """A client of the server, or the namespace, at `url`. It belongs to one event loop.

    Args:
        token: The admin token or an API key.
        timeout: Bounds one attempt at a request, apart from a poll's wait.
        retry_for: How long after its first attempt a request may be tried again; 0 for a single attempt.
        decimals: Read each number that has a fraction or an exponent as a `Decimal`, and not a `float`.
        batching: Whether concurrent publishes share requests. By default they do unless `http` is given, as its
            hooks may read each call's context, and a batch carries no caller's.
        http: Sends the requests, for TLS settings, a proxy or hooks. It is yours to close.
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
        http: httpx.AsyncClient | None = None,
    ) -> None:
        # What is read from a file often ends in a newline.
        settings = Settings(url.strip(), (token or "").strip(), seconds(timeout), seconds(retry_for), decimals)
        self._transport = Transport(settings, http)
        self._publisher = Publisher(self._transport, http is None if batching is None else batching)
        self.api = AsyncApi(self._transport.send)
        """Every other call of the API. These are not retried."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def publish(
        self, topic: str, body: object, *, idempotency_key: str | None = None, **options: Unpack[MessageOptions]
    ) -> schema.Published:
        """See `Halfpast.publish`. The outcome of a call that is cancelled is unknown."""
        return await self._publisher.publish(NewMessage(topic, body, **options), idempotency_key)

    async def publish_batch(
        self,
        messages: Iterable[NewMessage] = (),
        *,
        cancel_timers: Iterable[tuple[str, str]] = (),
        ack: Iterable[Message] = (),
        idempotency_key: str | None = None,
    ) -> schema.BatchResult:
        """See `Halfpast.publish_batch`."""
        batch = schema.Batch(
            messages=[message.fields for message in messages],
            cancel_timers=[{"topic": topic, "timer": timer} for topic, timer in cancel_timers],
            ack=[message.receipt for message in ack],
        )
        return await self._publisher.publish_batch(batch, idempotency_key)

    async def consume(
        self,
        topic: str,
        group: str,
        handler: Callable[[Message], Awaitable[object]],
        *,
        stop: asyncio.Event | None = None,
        grace: Duration | None = 10,
        **options: Unpack[ConsumeOptions],
    ) -> None:
        """See `Halfpast.consume`. Cancelling the task stops it as gracefully as `stop` does.

        Running handlers then have `grace`, or as long as they like with `None`, before they are cancelled.
        """
        limit = None if grace is None else seconds(grace)
        consumer = Consumer(self.api, topic, group, lambda message: call_async(handler, message), limit, options)
        running = asyncio.create_task(consumer.run())
        stopped = asyncio.create_task((stop or asyncio.Event()).wait())
        try:
            await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            consumer.stopping.set()
            await running

    def read(self, topic: str, **options: Unpack[ReadOptions]) -> AsyncGenerator[Message | Gap, None]:
        """See `Halfpast.read`."""
        return follow(self._transport, topic, options)

    def producer(self, name: str, database: AsyncDatabase[Tx]) -> AsyncProducer[Tx]:
        """See `Halfpast.producer`."""
        retry_for = self._transport.settings.retry_for
        return AsyncProducer(Transactions(name, database, lambda call: call(self.api), retry_for))
