"""Messages on their way out and on their way in."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Self, TypedDict, Unpack, cast

from . import schema
from ._values import Duration, duration_text


class MessageOptions(TypedDict, total=False):
    """What a message may have beside its topic and body. `None` leaves one out."""

    tag: str | None
    properties: Mapping[str, str | float | bool] | None
    keys: Sequence[str] | None
    """Business keys to look the message up by."""
    order_key: str | None
    """Messages that share it go to one queue, in order."""
    priority: int | None
    content_type: str | None
    delay: Duration | None
    """Give at most one of `delay`, `deliver_at` and `delay_level` (RocketMQ's 1 to 18)."""
    deliver_at: datetime | None
    delay_level: int | None
    timer: str | None
    """Names a delayed message, so that it can be moved, replaced or cancelled."""
    ttl: Duration | None
    """Counted from when it enters the log. Past it, no group delivers the message."""


class NewMessage:
    """A message to publish. Its body is any JSON value, which may hold a `Decimal`, or else `bytes`."""

    def __init__(self, topic: str, body: object, **options: Unpack[MessageOptions]) -> None:
        fields: dict[str, object] = {"topic": topic}
        for name, value in options.items():
            if name not in MessageOptions.__annotations__:
                raise TypeError(f"a message has no option {name!r}")
            if value is not None:
                fields[name] = _to_json(name, value)
        if isinstance(body, bytes | bytearray | memoryview):
            fields["body_base64"] = base64.b64encode(body).decode()
        else:
            fields["body"] = body
        self.topic = topic
        self.fields = cast(schema.NewMessage, fields)

    def __repr__(self) -> str:
        return f"NewMessage({self.fields})"


def _to_json(name: str, value: object) -> object:
    if name in ("delay", "ttl") and isinstance(value, timedelta | int | float):
        return duration_text(value)
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError(f"{name} has no time zone")
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return value


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """A message that was delivered or read."""

    id: str
    """The same through delay, retry, redrive and seek."""
    topic: str
    body: Any
    """The JSON value, or `bytes`."""
    tag: str | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    keys: Sequence[str] = ()
    order_key: str | None = None
    content_type: str | None = None
    published_at: datetime | None = None
    """Missing only in a raw push."""
    attempt: int = 0
    """From 1 in a delivery."""
    receipt: str = ""
    """From `consume`: for `publish_batch(ack=...)`."""
    cursor: str = ""
    """From `read`: the place just after this message."""
    fields: schema.Message | None = field(default=None, repr=False)
    """All that the server said of it. Missing only in a raw push."""

    @classmethod
    def from_fields(cls, fields: schema.Message, cursor: str = "") -> Self:
        """Convert a message as `api` gives it."""
        return cls(
            id=fields["id"],
            topic=fields["topic"],
            body=base64.b64decode(fields["body_base64"]) if "body_base64" in fields else fields.get("body"),
            tag=fields.get("tag"),
            properties=fields.get("properties", {}),
            keys=fields.get("keys", ()),
            order_key=fields.get("order_key"),
            content_type=fields.get("content_type"),
            published_at=datetime.fromisoformat(fields["published_at"]),
            attempt=fields.get("attempt", 0),
            receipt=fields.get("receipt", ""),
            cursor=cursor,
            fields=fields,
        )


@dataclass(frozen=True, slots=True)
class Gap:
    """Messages were missed: retention overtook the cursor, or its log is gone. Reading goes on from `cursor`."""

    detail: str
    cursor: str
