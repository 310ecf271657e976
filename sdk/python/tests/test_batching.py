"""The rules of batching, against a server that each test plays by hand. A message's id is its body."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import httpx
import pytest

from halfpast import ApiError, AsyncHalfpast, OutcomeUnknownError, schema


@dataclass
class Sent:
    key: str
    bodies: list[int]
    code: asyncio.Future[str] = field(default_factory=asyncio.Future)


class Script:
    def __init__(self) -> None:
        self.requests: asyncio.Queue[Sent] = asyncio.Queue()
        http = httpx.AsyncClient(transport=httpx.MockTransport(self.serve))
        self.client = AsyncHalfpast("http://127.0.0.1", http=http, batching=True)

    async def serve(self, request: httpx.Request) -> httpx.Response:
        body = json.loads(request.content)
        sent = Sent(request.headers["Idempotency-Key"], [m["body"] for m in body.get("messages", [body])])
        self.requests.put_nowait(sent)
        code = await sent.code
        ids = [{"id": str(body)} for body in sent.bodies]
        status = {"": 201, "invalid": 400, "outcome_unknown": 503}[code]
        return httpx.Response(status, json={**ids[0], "messages": ids, "code": code, "detail": code})

    def publish(self, body: int, **options: Any) -> asyncio.Task[schema.Published]:
        return asyncio.create_task(self.client.publish("orders", body, **options))

    async def next(self, *bodies: int) -> Sent:
        sent = await self.requests.get()
        assert sent.bodies == list(bodies)
        return sent

    async def answer(self, code: str, *bodies: int) -> Sent:
        sent = await self.next(*bodies)
        sent.code.set_result(code)
        return sent


def scripted(test: Callable[[Script], Awaitable[None]]) -> Callable[[], None]:
    return lambda: asyncio.run(asyncio.wait_for(test(Script()), 30))


@scripted
async def test_a_key_of_the_callers_is_never_merged(s: Script) -> None:
    calls = [s.publish(0), s.publish(1), s.publish(2, idempotency_key="mine"), s.publish(3)]
    await s.answer("", 0)
    assert (await s.answer("", 2)).key == "mine"
    await s.answer("", 1, 3)
    assert [(await call)["id"] for call in calls] == ["0", "1", "2", "3"]


@scripted
async def test_a_refused_batch_is_split(s: Script) -> None:
    calls = [s.publish(i) for i in range(3)]
    await s.answer("", 0)
    await s.answer("invalid", 1, 2)
    await s.answer("invalid", 1)
    await s.answer("", 2)
    with pytest.raises(ApiError):
        await calls[1]
    assert (await calls[2])["id"] == "2"


@scripted
async def test_a_batch_that_may_be_stored_is_never_split(s: Script) -> None:
    calls = [s.publish(i) for i in range(3)]
    await s.answer("", 0)
    first = await s.answer("outcome_unknown", 1, 2)
    assert (await s.answer("invalid", 1, 2)).key == first.key
    for call in calls[1:]:
        with pytest.raises(OutcomeUnknownError):
            await call


@scripted
async def test_a_cancelled_call_disturbs_no_other_and_is_not_overtaken(s: Script) -> None:
    calls = [s.publish(0), s.publish(1, order_key="A"), s.publish(2), s.publish(3)]
    await asyncio.sleep(0)
    calls[3].cancel()
    await s.answer("", 0)
    batch = await s.next(1, 2)
    calls[1].cancel()
    later = s.publish(4, order_key="A")
    batch.code.set_result("outcome_unknown")
    await s.answer("", 1, 2)
    await s.answer("", 4)
    assert [(await call)["id"] for call in (calls[2], later)] == ["2", "4"]
