"""Signatures and the raw formats, which the shared scenarios leave out."""

import asyncio
import queue
import threading
import time
from wsgiref.simple_server import demo_app, make_server

import httpx
import pytest

from halfpast import Halfpast, Message, wsgi_push_handler


@pytest.mark.parametrize("format", ["raw", "cloudevents"])
def test_raw_pushes_while_a_secret_is_rotated(h: Halfpast, name: str, format: str) -> None:
    got: queue.Queue[Message] = queue.Queue()
    with make_server("127.0.0.1", 0, demo_app) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        group = h.api.put_group(name, "g", push={"url": f"http://127.0.0.1:{server.server_port}", "format": format})
        server.set_app(wsgi_push_handler(group["push"]["secret"], got.put))
        h.api.rotate_group_secret(name, "g", overlap="1h")
        assert h.api.test_push(name, "g")["ok"]
        published = h.publish(name, b"\x00\xff", tag="付款", content_type="image/png")
        m = got.get(timeout=30)
        server.shutdown()
    assert (m.id, m.topic, m.body, m.tag, m.content_type) == (published["id"], name, b"\x00\xff", "付款", "image/png")


def test_an_old_request_is_refused_under_asgi_too() -> None:
    handler = wsgi_push_handler("whsec_c2VjcmV0\n", lambda _: pytest.fail("the handler ran"))
    headers = {"Webhook-Id": "a", "Webhook-Timestamp": str(int(time.time()) - 600), "Webhook-Signature": "v1,AAAA"}
    http = httpx.AsyncClient(transport=httpx.ASGITransport(handler.asgi))
    reply = asyncio.run(http.post("http://127.0.0.1/", headers=headers, content=b"{}"))
    assert reply.status_code == 401
    assert "5 minutes" in reply.text


@pytest.mark.parametrize("secret", ["", "whsec_", "not a secret"])
def test_a_bad_secret_fails_at_once(secret: str) -> None:
    with pytest.raises(ValueError, match="whsec_"):
        wsgi_push_handler(secret, print)
