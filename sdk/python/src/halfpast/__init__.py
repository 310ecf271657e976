"""The client for Halfpast, a message service with transactional and delayed messages.

`Halfpast` blocks and `AsyncHalfpast` is for asyncio. The databases for transactions are in `halfpast.psycopg`,
`halfpast.sqlalchemy` and `halfpast.mysql`, each of which needs its own driver.
"""

from ._async_client import AsyncHalfpast
from ._client import Halfpast
from ._databases import InThreads
from ._errors import (
    ApiError,
    DeadLetter,
    HalfpastError,
    NetworkError,
    OutcomeUnknownError,
    OverruledError,
    ReleaseAfter,
    RetryAfter,
    RolledBackError,
)
from ._messages import Gap, Message, NewMessage
from ._producer import AsyncProducer, Producer
from ._push import asgi_push_handler, wsgi_push_handler
from ._webhooks import AsgiHandler, Reply, WsgiHandler

__all__ = [
    "ApiError",
    "AsgiHandler",
    "AsyncHalfpast",
    "AsyncProducer",
    "DeadLetter",
    "Gap",
    "Halfpast",
    "HalfpastError",
    "InThreads",
    "Message",
    "NetworkError",
    "NewMessage",
    "OutcomeUnknownError",
    "OverruledError",
    "Producer",
    "ReleaseAfter",
    "Reply",
    "RetryAfter",
    "RolledBackError",
    "WsgiHandler",
    "asgi_push_handler",
    "wsgi_push_handler",
]
