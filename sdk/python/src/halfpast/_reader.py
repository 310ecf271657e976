"""Following a topic without a group."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import TypedDict

from ._errors import HalfpastError, NetworkError
from ._http import Request, Transport
from ._messages import Gap, Message
from ._retry import FOREVER, Attempts
from ._values import loads


class ReadOptions(TypedDict, total=False):
    cursor: str | None
    """From an earlier message or gap: where to go on."""
    start: str | None
    """Without a cursor: `earliest`, `latest` (the default) or a time."""
    tags: str | None
    filter: str | None


async def follow(transport: Transport, topic: str, options: ReadOptions) -> AsyncGenerator[Message | Gap, None]:
    query = dict(options)
    attempts = Attempts(FOREVER)
    while True:
        request = Request("GET", "/v1/topics/{topic}/stream", {"topic": topic}, query)
        try:
            async with aclosing(transport.stream(request)) as chunks, aclosing(_events(chunks)) as events:
                async for kind, cursor, data in events:
                    if cursor != query.get("cursor"):
                        attempts = Attempts(FOREVER)
                    query["cursor"] = cursor
                    if kind == "":
                        yield Message.from_fields(loads(data, transport.settings.decimals), cursor)
                    elif kind == "gap":
                        yield Gap(loads(data)["detail"], cursor)
            raise NetworkError(f"the stream of {topic} ended")
        except HalfpastError as error:
            await attempts.pause(error)


async def _events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[tuple[str, str, bytes], None]:
    """Yield each event's name, id and data, which the server keeps to one line.

    This splits bytes, as httpx's own lines also end at characters such as U+2028, which a body may hold.
    """
    fields: dict[bytes, bytes] = {}
    unfinished: list[bytes] = []
    async for chunk in chunks:
        unfinished.append(chunk)
        if b"\n" not in chunk:
            continue
        *lines, rest = b"".join(unfinished).split(b"\n")
        unfinished = [rest]
        for line in lines:
            if line:
                name, _, value = line.partition(b":")
                fields[name] = value.removeprefix(b" ")
                continue
            if b"data" in fields and b"id" in fields:
                yield fields.get(b"event", b"").decode(), fields[b"id"].decode(), fields[b"data"]
            fields = {}
