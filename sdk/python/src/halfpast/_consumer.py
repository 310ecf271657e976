"""One call to `consume`."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypedDict, TypeVar

from . import schema
from ._errors import DeadLetter, HalfpastError, ReleaseAfter, RetryAfter, describe
from ._holdings import ACK, RELEASE, Holdings, Outcome
from ._messages import Message
from ._retry import FOREVER, Attempts, log
from ._values import Duration, duration_text, seconds
from .api import AsyncApi

T = TypeVar("T")

DEFAULT_MAX_IN_FLIGHT = 10
# This is below the idle timeouts that proxies commonly have.
POLL_WAIT = "20s"
# How long a stop waits for the server, for the last receive and again to settle.
LAST_CALL_TIMEOUT = 5.0


class ConsumeOptions(TypedDict, total=False):
    concurrency: int
    """How many handlers may run at once. Default 1. In `cluster` and `broadcast`, each queue still goes in order."""
    consumer: str | None
    """This process's own name. A broadcast group requires it, and keeps offsets under it. Default: a random one."""
    max_in_flight: int | None
    """Bounds the messages that are received and not yet settled. Default 10, or `concurrency` if that is more."""
    lease: Duration | None
    """Replaces the group's. It is extended meanwhile, so it only says how soon a dead process's messages come again."""


class Consumer:
    def __init__(
        self,
        api: AsyncApi,
        topic: str,
        group: str,
        handler: Callable[[Message], Awaitable[object]],
        grace: float | None,
        options: ConsumeOptions,
    ) -> None:
        for name in options.keys() - ConsumeOptions.__annotations__.keys():
            raise TypeError(f"consume has no option {name!r}")
        concurrency = options.get("concurrency", 1)
        self._max_in_flight = options.get("max_in_flight") or max(DEFAULT_MAX_IN_FLIGHT, concurrency)
        if min(concurrency, self._max_in_flight) < 1:
            raise ValueError("concurrency and max_in_flight must be at least 1")
        self._api = api
        self._topic = topic
        self._group = group
        self._handler = handler
        self._grace = grace
        self._options = options
        self._name = options.get("consumer") or f"python-{secrets.token_hex(6)}"
        self._slots = asyncio.Semaphore(concurrency)
        self._working: set[asyncio.Task[None]] = set()
        self.stopping = asyncio.Event()

    async def run(self) -> None:
        """Consume until `stopping` is set. Receiving stops first, then handlers, then settling."""
        group = await self._until_stop(Attempts(FOREVER).run(lambda: self._api.get_group(self._topic, self._group)))
        if group is None:
            return
        if group["mode"] == "broadcast" and not self._options.get("consumer"):
            raise ValueError("a broadcast group needs a consumer name that stays the same from run to run")
        lease = seconds(self._options.get("lease") or group["lease"])
        held = Holdings(self._api, self._topic, self._group, lease)
        upkeep = [asyncio.create_task(held.keep_settling()), asyncio.create_task(held.keep_extending())]
        for task in upkeep:
            # One ends early only by a fault, and receiving must not go on without it.
            task.add_done_callback(lambda _: self.stopping.set())
        try:
            await self._receive_all(held, lease, by_offset=group["mode"] in ("cluster", "broadcast"))
        finally:
            self.stopping.set()
            try:
                await self._wind_down(held)
            finally:
                for task in (*upkeep, *self._working):
                    task.cancel()
                await asyncio.wait(upkeep)
        for task in upkeep:
            if not task.cancelled():
                task.result()

    async def _wind_down(self, held: Holdings) -> None:
        if self._working:
            _, late = await asyncio.wait(self._working, timeout=self._grace)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        try:
            await asyncio.wait_for(held.until_at_most(0), LAST_CALL_TIMEOUT)
        except TimeoutError:
            log.warning("%d messages of %s could not be settled, and will come again", len(held), held)

    async def _until_stop(self, work: Coroutine[Any, Any, T], linger: float = 0) -> T | None:
        """Return the result of some work, or None if it is still running `linger` after the stop."""
        task = asyncio.create_task(work)
        stop = asyncio.create_task(self.stopping.wait())
        try:
            await asyncio.wait([task, stop], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                await asyncio.wait([task], timeout=linger)
        finally:
            stop.cancel()
            task.cancel()
            await asyncio.wait([task])
        if task.cancelled() or (self.stopping.is_set() and isinstance(task.exception(), HalfpastError)):
            return None
        return task.result()

    async def _receive_all(self, held: Holdings, lease: float, by_offset: bool) -> None:
        # In the offset modes a receive repeats what is unsettled, so it waits for the whole batch.
        most_held = 0 if by_offset else self._max_in_flight - 1
        idle = False
        while True:
            await self._until_stop(held.until_at_most(most_held))
            if self.stopping.is_set():
                return
            received = await self._receive(self._max_in_flight - len(held), lease, idle)
            idle = not received
            # A lane is a run of messages that must be handled in order.
            lanes: dict[int, list[Message]] = {}
            for i, fields in enumerate(received):
                lanes.setdefault(fields["queue"] if by_offset else i, []).append(Message.from_fields(fields))
            for lane in lanes.values():
                held.add(lane)
            for lane in lanes.values():
                await self._start(held, lane)

    async def _receive(self, room: int, lease: float, idle: bool) -> list[schema.Message]:
        """Wait only when the group was idle.

        A stop cuts such a poll short, but lets any other finish: messages in an abandoned reply could not be released.
        """
        request = schema.ReceiveRequest(consumer=self._name, max=room, lease=duration_text(lease))
        if idle:
            request["wait"] = POLL_WAIT
        attempts = Attempts(FOREVER, stop=self.stopping)
        receiving = attempts.run(lambda: self._api.receive_messages(self._topic, self._group, **request))
        reply = await self._until_stop(receiving, linger=0 if idle else LAST_CALL_TIMEOUT)
        return reply["messages"] if reply else []

    async def _start(self, held: Holdings, lane: list[Message]) -> None:
        if self.stopping.is_set() or not await self._until_stop(self._slots.acquire()):
            held.record(lane, RELEASE)
            return
        task = asyncio.create_task(self._work(held, lane))
        self._working.add(task)
        task.add_done_callback(self._working.discard)
        task.add_done_callback(lambda _: self._slots.release())

    async def _work(self, held: Holdings, lane: list[Message]) -> None:
        """Handle a lane up to its first failure, which the messages behind must not overtake."""
        for i, message in enumerate(lane):
            outcome = RELEASE if self.stopping.is_set() or held.is_lost(message) else await self._handle(message)
            held.record([message], outcome)
            if outcome != ACK:
                held.record(lane[i + 1 :], outcome if outcome.call == "release" else RELEASE)
                return

    async def _handle(self, message: Message) -> Outcome:
        try:
            await self._handler(message)
        except RetryAfter as error:
            return Outcome("nack", describe(error), delay=duration_text(error.delay))
        except ReleaseAfter as error:
            return Outcome("release", delay=duration_text(error.delay))
        except DeadLetter as error:
            return Outcome("nack", describe(error), dead=True)
        except (Exception, asyncio.CancelledError) as error:
            # The stop may be the very reason for the failure.
            if self.stopping.is_set():
                return RELEASE
            log.exception("the handler of %s/%s failed on message %s", self._topic, self._group, message.id)
            return Outcome("nack", describe(error))
        return ACK
