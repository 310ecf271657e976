"""Places and pays an order in Halfpast transactions, and consumes its events."""

import json
import os
import sys
import uuid
from typing import Any, TypedDict
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

URL = (os.environ.get("HALFPAST_URL") or "http://127.0.0.1:1230").rstrip("/")
TOKEN = os.environ.get("HALFPAST_TOKEN")

PRODUCER = "/v1/producers/py-shop"
GROUP = "/v1/topics/py-orders/groups/billing"


class Message(TypedDict):
    tag: str
    body: dict[str, str]


class Problem(Exception):
    """A refusal by the server. Its code is stable; its detail is for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(f"{code}: {detail}")
        self.code = code


def call(method: str, path: str, **body: object) -> Any:
    request = Request(URL + path, json.dumps(body).encode(), method=method)
    request.add_header("Content-Type", "application/json")
    if TOKEN:
        request.add_header("Authorization", f"Bearer {TOKEN}")
    try:
        with urlopen(request, timeout=60) as reply:  # longer than a poll's wait
            return json.load(reply)
    except HTTPError as error:
        if error.headers.get_content_type() != "application/problem+json":
            raise
        problem = json.load(error)
        raise Problem(problem["code"], problem["detail"]) from None


def transact(transaction: str, **content: object) -> None:
    call("POST", f"{PRODUCER}/transactions", id=transaction, **content)
    # Commit in your own database here. If that fails, call rollback instead.
    call("POST", f"{PRODUCER}/transactions/{transaction}/commit")


def main() -> None:
    call("PUT", PRODUCER)
    call("PUT", GROUP)

    order = f"A-{uuid.uuid4().hex[:8]}"
    body = {"order": order, "customer": "张三"}
    event = {"topic": "py-orders", "order_key": order, "body": body}
    timer = {"topic": "py-timeouts", "timer": f"unpaid-{order}"}

    timeout = timer | {"delay": "30m", "body": order}
    transact(f"place-{order}", messages=[event | {"tag": "created"}, timeout])

    reminder = event | {"tag": "reminder", "delay": "1s"}  # 48h in life
    messages = [event | {"tag": "paid"}, reminder]
    transact(f"pay-{order}", messages=messages, cancel_timers=[timer])

    consumer = f"worker-{os.getpid()}"
    reminded = False
    while not reminded:
        batch = call("POST", f"{GROUP}/receive", consumer=consumer, wait="20s")
        received: list[Message] = batch["messages"]
        for message in received:
            print(message["tag"], message["body"]["order"], message["body"]["customer"])
            reminded |= message["tag"] == "reminder" and message["body"] == body
        # Only after the work: what is not committed comes again.
        if received:
            call("POST", f"{GROUP}/commit", consumer=consumer, offsets=batch["offsets"])


if __name__ == "__main__":
    try:
        main()
    except (Problem, URLError) as error:
        sys.exit(f"{URL}: {error}")
