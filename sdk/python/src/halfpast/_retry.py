"""Repeating a request that is safe to repeat."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from ._errors import ApiError, HalfpastError, NetworkError, OutcomeUnknownError

T = TypeVar("T")

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
FOREVER = math.inf

log = logging.getLogger("halfpast")


def is_temporary(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        return error.status >= 500 or error.status in (408, 429)
    return isinstance(error, NetworkError) and not error.lasting


def may_have_written(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        return error.status >= 500 and error.code != "unavailable"
    return isinstance(error, NetworkError) and error.sent


async def is_set_within(event: asyncio.Event, delay: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(delay):
            await event.wait()
    return event.is_set()


class Attempts:
    """What the attempts at one request have come to so far.

    `write` asks for `OutcomeUnknownError` where it applies. Once `stop` is set, no further attempt is made.
    """

    def __init__(self, retry_for: float, *, write: bool = False, stop: asyncio.Event | None = None) -> None:
        self._deadline = time.monotonic() + retry_for
        self._write = write
        self._stop = stop or asyncio.Event()
        self._backoff = FIRST_PAUSE
        # A later "nothing was written" speaks only of its own attempt.
        self._unknown = False

    async def run(self, send: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await send()
            except HalfpastError as error:
                await self.pause(error)

    async def pause(self, error: HalfpastError) -> None:
        """Wait until the attempt after a failure is due. If there is to be none, raise the request's error."""
        self._unknown = self._unknown or may_have_written(error)
        pause = random.uniform(self._backoff / 2, self._backoff)
        self._backoff = min(2 * self._backoff, LONGEST_PAUSE)
        if isinstance(error, ApiError):
            pause += error.retry_after
        if is_temporary(error) and time.monotonic() + pause <= self._deadline:
            log.warning("a request failed; trying again in %.2f s: %s", pause, error)
            if not await is_set_within(self._stop, pause):
                return
        if self._unknown and self._write:
            raise OutcomeUnknownError(f"the outcome is unknown: {error}") from error
        raise error
