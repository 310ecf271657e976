"""One request, and what its failure means."""

import asyncio
import email.utils
import functools
import ssl
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx

from ._errors import ApiError, NetworkError
from ._values import dumps, loads, seconds

# A proxy may send anything as an error.
MAX_ERROR_BYTES = 64 << 10
# The longest that a healthy stream stays silent.
KEEP_ALIVE = 15

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


@dataclass(frozen=True)
class Request:
    method: str
    route: str
    path: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, Any] = field(default_factory=dict)
    header: Mapping[str, str | None] = field(default_factory=dict)
    json: Mapping[str, Any] | None = None
    content: bytes | None = None
    decode: bool = True


@dataclass(frozen=True)
class Settings:
    """A client's arguments, checked."""

    url: str
    token: str = field(repr=False)
    timeout: float
    retry_for: float
    decimals: bool

    def __post_init__(self) -> None:
        valid = False
        with suppress(httpx.InvalidURL):
            parsed = httpx.URL(self.url)
            valid = parsed.scheme in ("http", "https") and parsed.host != "" and not {"?", "#"} & set(self.url)
        if not valid:
            raise ValueError(f"{self.url!r} is not a server's URL; write one such as http://127.0.0.1:1230")
        _check_header("the token", self.token)
        if self.timeout <= 0:
            raise ValueError("timeout must be above 0")


def _check_header(what: str, value: str) -> None:
    """Refuse here what httpx would report like a failure of the network."""
    if not value.isprintable() or value != value.strip():
        raise ValueError(f"{what} has a control character, or a space at one end")


# Loading the certificates takes longer than all else in making a client.
_tls = functools.cache(httpx.create_ssl_context)


class Transport:
    def __init__(self, settings: Settings, http: httpx.AsyncClient | None) -> None:
        self.settings = settings
        self._own = http is None
        self._http = http or httpx.AsyncClient(
            verify=_tls(), limits=httpx.Limits(max_connections=None, max_keepalive_connections=32)
        )

    async def aclose(self) -> None:
        if self._own:
            await self._http.aclose()

    async def send(self, request: Request) -> Any:
        wait = request.query.get("wait") or (request.json or {}).get("wait") or 0
        built = self._build(request, silence=None)
        with _as_network_error(built):
            async with asyncio.timeout(self.settings.timeout + seconds(wait)):
                reply = await self._open(built)
                try:
                    content = await reply.aread()
                finally:
                    await reply.aclose()
        if not request.decode:
            return content
        try:
            return loads(content, self.settings.decimals)
        except ValueError as error:
            raise NetworkError(f"the reply to {built.method} {built.url.path} is not JSON") from error

    async def stream(self, request: Request) -> AsyncGenerator[bytes, None]:
        built = self._build(request, silence=KEEP_ALIVE + self.settings.timeout)
        with _as_network_error(built):
            reply = await self._open(built)
            try:
                async for chunk in reply.aiter_bytes():
                    yield chunk
            finally:
                await reply.aclose()

    def _build(self, request: Request, silence: float | None) -> httpx.Request:
        for name, part in request.path.items():
            # These would address another resource, such as the topic in place of its timer.
            if part in ("", ".", ".."):
                raise ValueError(f"{name}: {part!r} is not a name")
        path = request.route.format_map({name: quote(part, safe="") for name, part in request.path.items()})
        headers = {b"Content-Type": b"application/json"}
        if self.settings.token:
            headers[b"Authorization"] = f"Bearer {self.settings.token}".encode()
        for name, value in request.header.items():
            if value is not None:
                _check_header(name, value)
                headers[name.encode()] = value.encode()
        # Connecting gives up before the request's own deadline, which could not tell that nothing was sent.
        connect = self.settings.timeout / 2
        return self._http.build_request(
            request.method,
            self.settings.url.rstrip("/") + path,
            params={name: value for name, value in request.query.items() if value is not None},
            headers=headers,
            content=request.content if request.json is None else dumps(request.json),
            timeout=httpx.Timeout(silence, connect=connect, pool=connect),
        )

    async def _open(self, request: httpx.Request) -> httpx.Response:
        # Following a redirect would turn a publish into a GET, which succeeds.
        reply = await self._http.send(request, stream=True, follow_redirects=False)
        if reply.is_success:
            return reply
        content = b""
        try:
            async for chunk in reply.aiter_bytes():
                content += chunk
                if len(content) > MAX_ERROR_BYTES:
                    break
        finally:
            await reply.aclose()
        raise _refusal(reply, content)


@contextmanager
def _as_network_error(request: httpx.Request) -> Iterator[None]:
    try:
        yield
    except (httpx.RequestError, OSError) as error:  # A TimeoutError is an OSError.
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        text = f"{request.method} {request.url.netloc.decode()}{request.url.path}: {str(error) or type(error).__name__}"
        raise NetworkError(text, sent=not isinstance(error, _NEVER_SENT), lasting=cause is not None) from error


def _refusal(reply: httpx.Response, content: bytes) -> ApiError:
    after = _retry_after(reply.headers.get("Retry-After", ""))
    with suppress(ValueError, LookupError, TypeError):
        problem = loads(content)
        return ApiError(reply.status_code, problem["code"], problem["detail"], problem.get("field"), after)
    detail = f"{reply.reason_phrase}, in a reply that is not Halfpast's"
    if reply.has_redirect_location:
        detail = f"redirected to {reply.headers['Location']}"
    return ApiError(reply.status_code, "", detail, retry_after=after)


def _retry_after(header: str) -> float:
    if header.isdecimal():
        return float(header)
    try:
        return max(0, email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return 0
