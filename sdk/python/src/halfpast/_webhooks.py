"""Serving the server's signed requests, under WSGI or ASGI."""

import asyncio
import base64
import hmac
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, MutableMapping
from http import HTTPStatus
from typing import Any, NamedTuple, Self, TypeAlias
from wsgiref.types import StartResponse, WSGIEnvironment

from ._threads import finish

# This is twice the server's default limit on a prepare, whose messages a check carries.
MAX_BODY_BYTES = 64 << 20
# How far, in seconds, a request's time may be from ours, as Standard Webhooks' own libraries have it.
TOLERANCE = 300


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @classmethod
    def text(cls, status: int, text: str, headers: Mapping[str, str] | None = None) -> Self:
        plain = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
        return cls(status, {**plain, **(headers or {})}, text.encode())


Respond: TypeAlias = Callable[[Mapping[str, str], bytes], Coroutine[Any, Any, Reply]]

_TOO_LARGE = Reply.text(413, f"the request is over {MAX_BODY_BYTES} bytes")


def signed(secret: str, respond: Respond) -> Respond:
    """Pass on only requests that are signed as Standard Webhooks specifies, with their header names in lower case."""
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("the secret is not one that the server gave; those start with whsec_")

    async def verify(headers: Mapping[str, str], body: bytes) -> Reply:
        headers = {name.lower(): value for name, value in headers.items()}
        fault = _signature_fault(key, headers, body)
        if fault:
            return Reply.text(401, f"the signature is refused: {fault}")
        try:
            return await respond(headers, body)
        except ValueError as error:
            return Reply.text(400, f"the request could not be read: {error}")

    return verify


def _signature_fault(key: bytes, headers: Mapping[str, str], body: bytes) -> str | None:
    try:
        sent_at = int(headers["webhook-timestamp"])
        prefix = f"{headers['webhook-id']}.{sent_at}.".encode()
        signatures = headers["webhook-signature"].encode().split()
    except (KeyError, ValueError):
        return "a webhook-* header is missing or malformed"
    if abs(int(time.time()) - sent_at) > TOLERANCE:
        return "its time is more than 5 minutes from this machine's"
    expected = b"v1," + base64.b64encode(hmac.digest(key, prefix + body, "sha256"))
    # While a secret is being rotated there are two.
    if not any(hmac.compare_digest(signature, expected) for signature in signatures):
        return "it was not made with this secret"
    return None


class AsgiHandler:
    """An ASGI application, which answers on any path."""

    def __init__(self, respond: Respond) -> None:
        self._respond = respond

    async def handle(self, headers: Mapping[str, str], body: bytes) -> Reply:
        """Answer a request from within a framework's own view."""
        return await self._respond(headers, body)

    async def __call__(
        self,
        scope: MutableMapping[str, Any],
        receive: Callable[[], Awaitable[MutableMapping[str, Any]]],
        send: Callable[[MutableMapping[str, Any]], Awaitable[None]],
    ) -> None:
        if scope["type"] != "http":
            return
        body = bytearray()
        more = True
        while more and len(body) <= MAX_BODY_BYTES:
            event = await receive()
            if event["type"] == "http.disconnect":
                return
            body += event.get("body", b"")
            more = event.get("more_body", False)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        reply = _TOO_LARGE if len(body) > MAX_BODY_BYTES else await self.handle(headers, bytes(body))
        fields = [(name.lower().encode(), value.encode()) for name, value in reply.headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": fields})
        await send({"type": "http.response.body", "body": reply.body})


class WsgiHandler:
    """A WSGI application, which answers on any path. Its `asgi` serves the same code under ASGI, on threads."""

    def __init__(self, respond: Respond) -> None:
        self._respond = respond
        self.asgi = AsgiHandler(lambda headers, body: asyncio.to_thread(self.handle, headers, body))

    def handle(self, headers: Mapping[str, str], body: bytes) -> Reply:
        """Answer a request from within a framework's own view."""
        return finish(self._respond(headers, body))

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        headers = {name[5:].replace("_", "-"): value for name, value in environ.items() if name.startswith("HTTP_")}
        if environ.get("CONTENT_TYPE"):
            headers["Content-Type"] = environ["CONTENT_TYPE"]
        length = str(environ.get("CONTENT_LENGTH", ""))
        # A proxy may have made the request chunked, which can be read only if the WSGI server says so.
        unsized = MAX_BODY_BYTES + 1 if environ.get("wsgi.input_terminated") else 0
        body = environ["wsgi.input"].read(min(int(length[:20]), MAX_BODY_BYTES + 1) if length.isdecimal() else unsized)
        reply = _TOO_LARGE if len(body) > MAX_BODY_BYTES else self.handle(headers, body)
        start_response(f"{reply.status} {HTTPStatus(reply.status).phrase}", list(reply.headers.items()))
        return [reply.body]
