"""Handlers for a group that has its messages pushed."""

import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import cast
from urllib.parse import unquote

from . import schema
from ._errors import DeadLetter, ReleaseAfter, RetryAfter, describe
from ._messages import Message
from ._retry import log
from ._threads import call_async, call_blocking
from ._values import loads
from ._webhooks import AsgiHandler, Reply, Respond, WsgiHandler, signed

_ACK = Reply(204, {}, b"")


def wsgi_push_handler(secret: str, handler: Callable[[Message], object], *, decimals: bool = False) -> WsgiHandler:
    """Return the application to serve at a group's `push.url`. A request that `secret` did not sign is a 401.

    A handler that returns acks its message, and one that raises nacks it; `RetryAfter` sets the delay. A push cannot
    be dead-lettered early, so `DeadLetter` is a plain nack. In the formats `raw` and `cloudevents` the body is `bytes`
    unless its content type is JSON. A test push is answered without the handler.
    """

    async def handle(message: Message) -> None:
        call_blocking(handler, message)

    return WsgiHandler(_responder(secret, handle, decimals))


def asgi_push_handler(
    secret: str, handler: Callable[[Message], Awaitable[object]], *, decimals: bool = False
) -> AsgiHandler:
    """`wsgi_push_handler` for asyncio."""
    return AsgiHandler(_responder(secret, lambda message: call_async(handler, message), decimals))


def _responder(secret: str, handle: Callable[[Message], Awaitable[None]], decimals: bool) -> Respond:
    async def respond(headers: Mapping[str, str], body: bytes) -> Reply:
        if headers.get("halfpast-test") == "true":
            return _ACK
        message = (_raw if "halfpast-topic" in headers else _whole)(headers, body, decimals)
        try:
            await handle(message)
        except (RetryAfter, ReleaseAfter) as error:
            # A 429 would hold back the whole group.
            return Reply.text(503, describe(error), {"Retry-After": str(max(1, math.ceil(error.delay)))})
        except DeadLetter as error:
            return Reply.text(422, describe(error))
        except Exception as error:
            log.exception("the push handler failed on message %s", message.id)
            return Reply.text(500, describe(error))
        return _ACK

    return signed(secret, respond)


def _whole(headers: Mapping[str, str], body: bytes, decimals: bool) -> Message:
    fields = loads(body, decimals)
    # A raw push that has lost its headers holds a publisher's own text, which could pose as a message.
    if not isinstance(fields, dict) or fields.get("id") != headers["webhook-id"]:
        raise ValueError("its body is not the message that webhook-id names")
    return Message.from_fields(cast(schema.Message, fields))


def _raw(headers: Mapping[str, str], body: bytes, decimals: bool) -> Message:
    properties = {name: unquote(value) for name, value in headers.items() if name.startswith("ce-")}
    properties |= {name: headers[name] for name in ("traceparent", "tracestate", "baggage") if name in headers}
    value = body
    media = headers.get("content-type", "").partition(";")[0].strip().lower()
    if media == "application/json" or media.endswith("+json"):
        with suppress(ValueError, RecursionError):  # The type is only the publisher's label.
            value = loads(body, decimals)
    return Message(
        id=headers["webhook-id"],
        topic=headers["halfpast-topic"],
        body=value,
        tag=unquote(headers.get("halfpast-tag", "")) or None,
        properties=properties,
        content_type=headers.get("content-type"),
        attempt=int(headers.get("halfpast-attempt", "0")),
    )
