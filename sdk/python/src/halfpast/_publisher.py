"""Publishing, with concurrent calls sent as batches. The rules are those of the Go client."""

import asyncio
import contextvars
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from . import schema
from ._errors import HalfpastError, OutcomeUnknownError
from ._http import Request, Transport
from ._messages import NewMessage
from ._retry import Attempts, is_temporary, may_have_written
from ._values import dumps

# A batch stays far below a server's default limits on a request.
MAX_BATCH_MESSAGES = 100
MAX_BATCH_BYTES = 1 << 20
# Past this size a message gains little from a batch, and would slow the others.
MAX_BATCHED_BYTES = 64 << 10
# How long a request keeps later messages of its topic back, however far away or stuck the server is.
MAX_HOLD = 0.01


@dataclass(eq=False)
class _Call:
    message: NewMessage
    encoded: bytes
    # An error as the result says that the batch was surely not written.
    result: asyncio.Future[schema.Published | HalfpastError] = field(default_factory=asyncio.Future)


@dataclass(eq=False)
class _Batch:
    calls: list[_Call] = field(default_factory=list)
    size: int = 0
    task: asyncio.Task[None] | None = None


@dataclass
class _Lane:
    """A topic that has requests out."""

    holds: int = 0
    next: _Batch = field(default_factory=_Batch)


def _key_header(key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": secrets.token_hex(16) if key is None else key}


class Publisher:
    def __init__(self, transport: Transport, batching: bool) -> None:
        self._transport = transport
        self._batching = batching
        self._lanes: dict[str, _Lane] = {}
        self._sending: set[asyncio.Task[None]] = set()
        # The calls that were cancelled while their batch was out, for as long as it may be repeated.
        self._abandoned: dict[_Call, asyncio.Task[None]] = {}

    def _attempts(self) -> Attempts:
        return Attempts(self._transport.settings.retry_for, write=True)

    async def publish_batch(self, batch: schema.Batch, key: str | None) -> schema.BatchResult:
        request = Request("POST", "/v1/publish", header=_key_header(key), content=dumps(batch))
        return cast(schema.BatchResult, await self._attempts().run(lambda: self._transport.send(request)))

    async def publish(self, message: NewMessage, key: str | None) -> schema.Published:
        call = _Call(message, dumps(message.fields))
        attempts = self._attempts()
        await self._await_abandoned(message)
        # A caller's key is scoped to its path and its content, so a repeat must be the very same request.
        if key is not None or not self._batching or len(call.encoded) > MAX_BATCHED_BYTES:
            return await self._send_alone(call, attempts, key)
        if message.topic not in self._lanes:
            release = self._hold(message.topic)
            return await self._send_alone(call, attempts, attempted=release)

        result = await self._join(call)
        if not isinstance(result, HalfpastError):
            return result
        # The fault may be another message's, or the batch's size, so only a request of its own can judge this one.
        if is_temporary(result):
            await attempts.pause(result)
        return await self._send_alone(call, attempts)

    async def _send_alone(
        self, call: _Call, attempts: Attempts, key: str | None = None, attempted: Callable[[], None] = lambda: None
    ) -> schema.Published:
        path = {"topic": call.message.topic}
        request = Request("POST", "/v1/topics/{topic}/messages", path, header=_key_header(key), content=call.encoded)

        async def send() -> schema.Published:
            try:
                return cast(schema.Published, await self._transport.send(request))
            finally:
                attempted()

        return await attempts.run(send)

    async def _join(self, call: _Call) -> schema.Published | HalfpastError:
        batch = self._lanes[call.message.topic].next
        batch.calls.append(call)
        batch.size += len(call.encoded)
        if len(batch.calls) >= MAX_BATCH_MESSAGES or batch.size >= MAX_BATCH_BYTES:
            self._send_next(call.message.topic)
        try:
            return await call.result
        except asyncio.CancelledError:
            self._leave(call, batch)
            raise

    def _leave(self, call: _Call, batch: _Batch) -> None:
        if batch.task is None:
            batch.calls.remove(call)
            batch.size -= len(call.encoded)
            return
        self._abandoned[call] = batch.task
        batch.task.add_done_callback(lambda _: self._abandoned.pop(call))
        if all(other.result.cancelled() for other in batch.calls):
            batch.task.cancel()

    async def _await_abandoned(self, message: NewMessage) -> None:
        """Keep a message behind a cancelled one with its order key or timer, whose batch may yet store it."""
        for call, task in list(self._abandoned.items()):
            ours, theirs = message.fields, call.message.fields
            related = any(ours.get(name) and ours.get(name) == theirs.get(name) for name in ("order_key", "timer"))
            if related and message.topic == call.message.topic:
                await asyncio.wait([task])

    def _hold(self, topic: str) -> Callable[[], None]:
        """Keep a topic's messages back until the result is called, or MAX_HOLD has passed."""
        lane = self._lanes.setdefault(topic, _Lane())
        lane.holds += 1

        def release() -> None:
            if timer.cancelled():
                return
            timer.cancel()
            lane.holds -= 1
            if lane.next.calls:
                self._send_next(topic)
            if lane.holds == 0:
                del self._lanes[topic]

        timer = asyncio.get_running_loop().call_later(MAX_HOLD, release)
        return release

    def _send_next(self, topic: str) -> None:
        lane = self._lanes[topic]
        batch = lane.next
        lane.next = _Batch()
        release = self._hold(topic)
        # With an empty context, no caller's trace is given to the others' messages.
        batch.task = asyncio.create_task(self._answer(batch.calls, release), context=contextvars.Context())
        self._sending.add(batch.task)
        batch.task.add_done_callback(self._sending.discard)
        # This runs after the callers have woken, so those who publish again at once are in the next batch.
        batch.task.add_done_callback(lambda _: release())

    async def _answer(self, calls: list[_Call], failed: Callable[[], None]) -> None:
        try:
            for call, result in zip(calls, await self._send(calls, failed), strict=True):
                if not call.result.done():
                    call.result.set_result(result)
        except Exception as error:
            for call in calls:
                if not call.result.done():
                    unknown = OutcomeUnknownError(str(error))
                    unknown.__cause__ = error
                    call.result.set_exception(unknown)

    async def _send(self, calls: list[_Call], failed: Callable[[], None]) -> list[schema.Published | HalfpastError]:
        """Store a batch. Repeat it only if it may have been written, as it must then stay whole under its key."""
        content = b'{"messages":[%b]}' % b",".join(call.encoded for call in calls)
        request = Request("POST", "/v1/publish", header=_key_header(None), content=content)
        attempts = self._attempts()
        try:
            reply = await self._transport.send(request)
        except HalfpastError as error:
            failed()
            if not may_have_written(error):
                return [error] * len(calls)
            await attempts.pause(error)
            reply = await attempts.run(lambda: self._transport.send(request))
        return list(reply["messages"])
