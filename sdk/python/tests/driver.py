"""The driver of both clients for e2e/clients, whose package comment has the protocol. Usage: driver.py sync|async

The blocking client runs on threads and serves WSGI; the other serves ASGI.
"""

import asyncio
import base64
import itertools
import json
import socket
import socketserver
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit
from wsgiref.simple_server import WSGIServer, make_server

import pymysql
import uvicorn

import halfpast
from halfpast import AsyncHalfpast, Gap, Halfpast, Message, NewMessage
from halfpast._values import dumps, loads
from halfpast.mysql import PyMySQL
from halfpast.psycopg import AsyncPsycopg, Psycopg

Line = dict[str, Any]

writing = threading.Lock()
numbers = itertools.count(1)
answers: dict[int, Future[str]] = {}


def describe(error: BaseException) -> Line:
    kinds = {
        halfpast.OutcomeUnknownError: "outcome_unknown",
        halfpast.OverruledError: "overruled",
        halfpast.ApiError: "refused",
    }
    return {"kind": kinds.get(type(error), "other"), "code": getattr(error, "code", ""), "text": repr(error)}


def outgoing(line: Line) -> tuple[str, object, Line]:
    body = base64.b64decode(line["body_base64"]) if "body_base64" in line else loads(line["body"].encode(), True)
    options = {name: line.get(name) for name in ("tag", "order_key", "priority", "timer")}
    return line["topic"], body, options | {"delay": line.get("delay_ms", 0) / 1000 or None}


def incoming(event: Message | Gap) -> Line:
    if isinstance(event, Gap):
        return {"gap": True, "cursor": event.cursor}
    line = {name: getattr(event, name) for name in ("id", "topic", "tag", "order_key", "attempt")}
    if isinstance(event.body, bytes):
        line["body_base64"] = base64.b64encode(event.body).decode()
    else:
        line["body"] = dumps(event.body).decode()
    return {"message": line, "cursor": event.cursor}


def obey(answer: str) -> None:
    errors = {
        "fail": RuntimeError("told to fail"),
        "retry": halfpast.RetryAfter(1, "told to fail"),
        "release": halfpast.ReleaseAfter(1),
        "dead": halfpast.DeadLetter("told to fail"),
    }
    if answer in errors:
        raise errors[answer]


def mysql(url: str) -> PyMySQL:
    parts = urlsplit(url)
    place: Line = {"host": parts.hostname, "port": parts.port, "user": parts.username, "database": parts.path[1:]}
    return PyMySQL(lambda: pymysql.connect(**place, ssl_disabled=True))


class ThreadingServer(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True


class Call:
    def __init__(self, request: Line) -> None:
        self.request = request
        self.stop = threading.Event()
        self.stop_async = asyncio.Event()
        self.settings: Line = {"token": request["token"], "decimals": True}
        self.settings["retry_for"] = request.get("retry_for_ms", 60_000) / 1000
        self.messages = [outgoing(line) for line in request.get("messages", [])]
        self.reading: Line = {"start": request.get("start"), "cursor": request.get("cursor")}
        self.consuming: Line = {
            "consumer": request.get("consumer"),
            "concurrency": request.get("concurrency", 1),
            "lease": request.get("lease_ms", 0) / 1000,
        }
        self.transaction: Line = {
            "id": request.get("transaction"),
            "order_key": request.get("order_key"),
            "messages": [NewMessage(topic, body, **options) for topic, body, options in self.messages],
            "cancel_timers": [(ref["topic"], ref["timer"]) for ref in request.get("cancel_timers", [])],
        }

    def write(self, line: Line) -> None:
        with writing:
            print(json.dumps({"id": self.request["id"], **line}), flush=True)

    def question(self, line: Line) -> Future[str]:
        answer: Future[str] = Future()
        number = next(numbers)
        answers[number] = answer
        self.write({"ask": number, **line})
        return answer

    def ask(self, line: Line) -> None:
        obey(self.question(line).result())

    async def ask_async(self, line: Line) -> None:
        obey(await asyncio.wrap_future(self.question(line)))

    def run_sync(self) -> Line:
        r = self.request
        with Halfpast(r["url"], **self.settings) as h:
            match r["op"]:
                case "publish":
                    together = threading.Barrier(len(self.messages))

                    def publish(message: tuple[str, object, Line]) -> Line:
                        together.wait()
                        try:
                            return dict(h.publish(message[0], message[1], **message[2]))
                        except Exception as error:
                            return {"error": describe(error)}

                    with ThreadPoolExecutor(len(self.messages)) as threads:
                        return {"published": list(threads.map(publish, self.messages))}
                case "consume":
                    h.consume(r["topic"], r["group"], lambda m: self.ask(incoming(m)), stop=self.stop, **self.consuming)
                case "read":
                    for event in h.read(r["topic"], stop=self.stop, **self.reading):
                        self.ask(incoming(event))
                case "serve_push":
                    self.serve(halfpast.wsgi_push_handler(r["secret"], lambda m: self.ask(incoming(m)), decimals=True))
                case _ if r["database"].startswith("mysql:"):
                    return self.produce(h.producer(r["producer"], mysql(r["database"])))
                case _:
                    return self.produce(h.producer(r["producer"], Psycopg(r["database"])))
        return {}

    def produce(self, producer: halfpast.Producer[Any]) -> Line:
        def work(connection: Any) -> None:
            connection.cursor().execute(self.request["sql"])
            self.ask({})

        match self.request["op"]:
            case "create_barrier":
                producer.create_barrier()
            case "serve_checks":
                self.serve(producer.check_handler(self.request["secret"]))
            case "transact":
                decision = producer.transact(work, **self.transaction)
                return {"state": decision["state"], "waiting_for": decision.get("waiting_for")}
            case "resolve":
                return {"count": producer.resolve(0)}
            case "prune":
                return {"count": producer.prune_barrier()}
            case other:
                raise ValueError(f"no call is named {other}")
        return {}

    def serve(self, application: halfpast.WsgiHandler) -> None:
        with make_server("127.0.0.1", 0, application, ThreadingServer) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self.ask({"url": f"http://127.0.0.1:{server.server_port}"})
            self.stop.wait()
            server.shutdown()

    async def run_async(self) -> Line:
        r = self.request

        async def handle(event: Message | Gap) -> None:
            await self.ask_async(incoming(event))

        async with AsyncHalfpast(r["url"], **self.settings) as h:
            match r["op"]:
                case "publish":
                    calls = [h.publish(topic, body, **options) for topic, body, options in self.messages]
                    ends = await asyncio.gather(*calls, return_exceptions=True)
                    return {"published": [{"error": describe(e)} if isinstance(e, BaseException) else e for e in ends]}
                case "consume":
                    await h.consume(r["topic"], r["group"], handle, stop=self.stop_async, **self.consuming)
                case "read":

                    async def read() -> None:
                        async for event in h.read(r["topic"], **self.reading):
                            await handle(event)

                    await self.until_stopped(read)
                case "serve_push":
                    await self.serve_async(halfpast.asgi_push_handler(r["secret"], handle, decimals=True))
                case _ if r["database"].startswith("mysql:"):
                    database = halfpast.InThreads(mysql(r["database"]))
                    return await self.produce_async(
                        h.producer(r["producer"], database), lambda c: asyncio.to_thread(c.cursor().execute, r["sql"])
                    )
                case _:
                    producer = h.producer(r["producer"], AsyncPsycopg(r["database"]))
                    return await self.produce_async(producer, lambda c: c.execute(r["sql"]))
        return {}

    async def until_stopped(self, run: Callable[[], Awaitable[None]]) -> None:
        task = asyncio.ensure_future(run())
        stopped = asyncio.create_task(self.stop_async.wait())
        stopped.add_done_callback(lambda _: task.cancel())
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    async def produce_async(
        self, producer: halfpast.AsyncProducer[Any], store: Callable[[Any], Awaitable[Any]]
    ) -> Line:
        async def work(connection: Any) -> None:
            await store(connection)
            await self.ask_async({})

        match self.request["op"]:
            case "create_barrier":
                await producer.create_barrier()
            case "serve_checks":
                await self.serve_async(producer.check_handler(self.request["secret"]))
            case "transact":
                decision = await producer.transact(work, **self.transaction)
                return {"state": decision["state"], "waiting_for": decision.get("waiting_for")}
            case "resolve":
                return {"count": await producer.resolve(0)}
            case "prune":
                return {"count": await producer.prune_barrier()}
            case other:
                raise ValueError(f"no call is named {other}")
        return {}

    async def serve_async(self, application: halfpast.AsgiHandler) -> None:
        server = uvicorn.Server(uvicorn.Config(application, log_config=None, access_log=False))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = asyncio.create_task(server.serve([listener]))
            await self.ask_async({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"})
            await self.stop_async.wait()
            server.should_exit = True
            await serving

    def end(self, result: Callable[[], Line]) -> None:
        try:
            self.write({"done": True, **result()})
        except Exception as error:
            self.write({"done": True, "error": describe(error)})


def main(face: str) -> None:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    calls: dict[int, Call] = {}
    for line in map(json.loads, sys.stdin):
        if "answer" in line:
            answer = answers.pop(line["answer"])
            if answer.set_running_or_notify_cancel():
                answer.set_result(line["do"])
        elif "stop" in line:
            calls[line["stop"]].stop.set()
            loop.call_soon_threadsafe(calls[line["stop"]].stop_async.set)
        else:
            call = calls[line["id"]] = Call(line)
            result = (
                call.run_sync if face == "sync" else asyncio.run_coroutine_threadsafe(call.run_async(), loop).result
            )
            threading.Thread(target=call.end, args=[result], daemon=True).start()


if __name__ == "__main__":
    main(sys.argv[1])
