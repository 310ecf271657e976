"""Keeps a consumer's messages leased from their receive until the server knows their outcome."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from . import schema
from ._errors import HalfpastError
from ._messages import Message
from ._retry import FOREVER, Attempts, log
from ._values import duration_text
from .api import AsyncApi

# One extension may fail without the lease ending.
EXTENDS_PER_LEASE = 3
# The least time that an extension gets, however short the lease.
MIN_EXTEND_TIMEOUT = 1.0


@dataclass(frozen=True, order=True)
class Outcome:
    """Messages that ended alike share a request. Acks sort first and releases last, which keeps a queue's order."""

    call: Literal["ack", "nack", "release"]
    error: str = ""
    delay: str = ""
    dead: bool = False


ACK = Outcome("ack")
RELEASE = Outcome("release")


class Holdings:
    def __init__(self, api: AsyncApi, topic: str, group: str, lease: float) -> None:
        self._api = api
        self._topic = topic
        self._group = group
        self._lease = lease
        self._lost: dict[str, bool] = {}  # by receipt, for every held message: has the server called it stale?
        self._pending: dict[Outcome, list[str]] = {}
        self._due = asyncio.Event()
        self._freed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._lost)

    async def until_at_most(self, count: int) -> None:
        while len(self) > count:
            self._freed.clear()
            await self._freed.wait()

    def add(self, messages: Sequence[Message]) -> None:
        self._lost.update((message.receipt, False) for message in messages)

    def is_lost(self, message: Message) -> bool:
        return self._lost.get(message.receipt, True)

    def record(self, messages: Sequence[Message], outcome: Outcome) -> None:
        if messages:
            self._pending.setdefault(outcome, []).extend(message.receipt for message in messages)
            self._due.set()

    async def keep_settling(self) -> None:
        """Send whatever queued up while the last requests ran."""
        while True:
            await self._due.wait()
            self._due.clear()
            pending = self._pending
            self._pending = {}
            for outcome, receipts in sorted(pending.items()):
                await self._settle(outcome, receipts)

    async def _settle(self, outcome: Outcome, receipts: list[str]) -> None:
        try:
            await Attempts(FOREVER).run(lambda: self._send(outcome, receipts))
        except HalfpastError as error:
            log.warning("%d messages of %s could not be settled, and will come again: %s", len(receipts), self, error)
        for receipt in receipts:
            self._lost.pop(receipt, None)
        self._freed.set()

    async def _send(self, outcome: Outcome, receipts: list[str]) -> None:
        """Ignore stale receipts: such a message is settled already, or will come again."""
        if outcome == ACK:
            await self._api.ack_messages(self._topic, self._group, receipts=receipts)
        elif outcome.call == "release":
            release = schema.ReleaseRequest(receipts=receipts)
            if outcome.delay:
                release["delay"] = outcome.delay
            await self._api.release_messages(self._topic, self._group, **release)
        else:
            nack = schema.NackRequest(receipts=receipts, error=outcome.error, dead=outcome.dead)
            if outcome.delay:
                nack["delay"] = outcome.delay
            await self._api.nack_messages(self._topic, self._group, **nack)

    async def keep_extending(self) -> None:
        interval = self._lease / EXTENDS_PER_LEASE
        began = time.monotonic()
        while True:
            await asyncio.sleep(began + interval - time.monotonic())
            began = time.monotonic()
            try:
                # A request that hangs must not use up the time of the next.
                async with asyncio.timeout(max(interval, MIN_EXTEND_TIMEOUT)):
                    await Attempts(interval).run(self._extend)
            except (HalfpastError, TimeoutError) as error:
                log.warning("the leases of %s could not be extended: %r", self, error)

    async def _extend(self) -> None:
        if not self._lost:
            return
        lease = duration_text(self._lease)
        reply = await self._api.extend_leases(self._topic, self._group, receipts=list(self._lost), lease=lease)
        for receipt in self._lost.keys() & reply["stale"]:
            self._lost[receipt] = True

    def __str__(self) -> str:
        return f"{self._topic}/{self._group}"
