"""Places and pays an order in Halfpast transactions, and consumes its events."""

import os
import threading
import uuid

from halfpast import Halfpast, Message, NewMessage
from halfpast.psycopg import Psycopg

h = Halfpast(os.environ.get("HALFPAST_URL") or "http://127.0.0.1:1230", token=os.environ.get("HALFPAST_TOKEN"))
database = Psycopg(os.environ.get("DATABASE_URL") or "postgres://localhost/shop")
with database.begin() as local:
    local.tx.execute("CREATE TABLE IF NOT EXISTS py_orders (id text PRIMARY KEY, paid boolean NOT NULL)")
h.api.put_producer("py-shop")
h.api.put_group("py-orders", "billing")
shop = h.producer("py-shop", database)
shop.create_barrier()
shop.resolve()  # This decides what a crashed run left. A service would serve shop.check_handler(secret).

order = f"A-{uuid.uuid4().hex[:8]}"
body = {"order": order, "customer": "张三"}
shop.transact(
    lambda db: db.execute("INSERT INTO py_orders VALUES (%s, false)", [order]),
    order_key=order,
    messages=[NewMessage("py-orders", body, tag="created"), NewMessage("py-timeouts", body, delay="30m", timer=order)],
)
shop.transact(
    lambda db: db.execute("UPDATE py_orders SET paid = true WHERE id = %s", [order]),
    order_key=order,
    messages=[NewMessage("py-orders", body, tag="paid"), NewMessage("py-orders", body, tag="reminder", delay="1s")],
    cancel_timers=[("py-timeouts", order)],
)
reminded = threading.Event()


def bill(message: Message) -> None:
    print(message.tag, message.body["order"], message.body["customer"])
    if message.tag == "reminder" and message.body == body:
        reminded.set()


h.consume("py-orders", "billing", bill, stop=reminded)
