"""What the shared scenarios cannot ask of every language."""

import asyncio
import multiprocessing
import signal
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import pytest

from halfpast import ApiError, AsyncHalfpast, Halfpast, Message, NewMessage


def first(h: Halfpast, topic: str) -> Message:
    event = next(h.read(topic, start="earliest"))
    assert isinstance(event, Message)
    return event


def test_no_body_keeps_a_reader_from_its_reply(url: str, name: str) -> None:
    body = {"lines": "a\u2028b\x85c\n", "huge": Decimal("9" * 5000), "price": Decimal("0.10")}
    with Halfpast(url + "\n", decimals=True) as h:
        h.publish(name, body)
        assert first(h, name).body == body


@pytest.mark.parametrize(
    ("body", "options", "error"),
    [
        (float("nan"), {}, "JSON"),
        (Decimal("NaN"), {}, "JSON"),
        (object(), {}, "JSON"),
        ("\ud800", {}, "surrogates"),
        (1, {"deliver_at": datetime(2030, 1, 1)}, "time zone"),
        (1, {"tags": "paid"}, "no option 'tags'"),
        (1, {"keys": "A-1"}, "keys"),
        (1, {"idempotency_key": "a\nb"}, "control character"),
    ],
)
def test_a_mistake_is_named(h: Halfpast, name: str, body: object, options: dict[str, Any], error: str) -> None:
    with pytest.raises((TypeError, ValueError, ApiError), match=error):
        h.publish(name, body, **options)
    assert h.api.get_topic(name)["appended"] == 0


@pytest.mark.parametrize("url", ["", "localhost:1230", "ftp://127.0.0.1", "http://", "http://127.0.0.1/?a=b"])
def test_a_bad_url_fails_at_once(url: str) -> None:
    with pytest.raises(ValueError, match="not a server's URL"):
        Halfpast(url)


def test_the_rest_of_the_api(h: Halfpast, name: str) -> None:
    due = datetime(2030, 1, 1, tzinfo=UTC)
    h.publish(name, 1, deliver_at=due, timer="a:b", ttl=timedelta(hours=1))
    assert datetime.fromisoformat(h.api.get_timer(name, "a:b")["deliver_at"]) == due
    with pytest.raises(ValueError, match="not a name"):
        h.api.cancel_timer(name, "..")
    assert h.publish_batch(cancel_timers=[(name, "a:b")])["timers"][0]["cancelled"]
    raw = h.api.publish_raw(name, b"\x00\xff", key=["a", "b"])
    assert h.api.get_raw_body(name, raw["id"]) == b"\x00\xff"
    assert first(h, name).keys == ["a", "b"]
    assert h.api.put_group(name, "g", rate=5)["rate"] == 5
    assert "rate" not in h.api.put_group(name, "g", rate=None)
    h.api.delete_topic(name, force=True)


def test_a_forked_child_publishes(h: Halfpast, name: str) -> None:
    child = multiprocessing.get_context("fork").Process(target=h.publish, args=(name, "child"), daemon=True)
    child.start()
    child.join(30)
    h.publish(name, "parent")
    assert [m["body"] for m in h.api.read_messages(name)["messages"]] == ["child", "parent"]


def test_ctrl_c_stops_gracefully_and_a_batch_acks(h: Halfpast, name: str) -> None:
    h.api.put_group(name, "g", mode="shared", tags="in")
    h.publish(name, 1, tag="in")

    def handle(message: Message) -> None:
        assert threading.main_thread().ident
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        h.publish_batch([NewMessage(name, message.body + 1)], ack=[message])

    with pytest.raises(KeyboardInterrupt):
        h.consume(name, "g", handle)
    assert h.api.get_topic(name)["appended"] == 2
    assert h.api.get_group(name, "g")["in_flight"] == 0


def test_a_cancelled_consumer_releases_what_outlasts_its_grace(h: Halfpast, url: str, name: str) -> None:
    h.api.put_group(name, "g", lease="1h")
    h.publish_batch([NewMessage(name, 1), NewMessage(name, 2)])

    async def main() -> None:
        async def hang(_: Message) -> None:
            task.cancel()
            await asyncio.Event().wait()

        async with AsyncHalfpast(url) as client:
            task = asyncio.create_task(client.consume(name, "g", hang, grace=0.01, consumer="c"))
            await asyncio.wait([task])
            assert task.cancelled()

    asyncio.run(main())
    assert [m["attempt"] for m in h.api.receive_messages(name, "g", consumer="c")["messages"]] == [1, 1]
