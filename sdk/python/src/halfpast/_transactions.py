"""All of a producer's logic, for both clients.

The blocking client runs these coroutines with no event loop, so they await only the database, the server and the work.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeAlias, TypedDict, TypeVar, cast

from . import schema
from ._barrier import barrier_for
from ._databases import AsyncDatabase, AsyncLocal
from ._errors import ApiError, HalfpastError, OutcomeUnknownError, OverruledError, RolledBackError
from ._messages import NewMessage
from ._retry import Attempts, log
from ._values import Duration, duration_text, loads
from ._webhooks import Reply
from .api import AsyncApi

T = TypeVar("T")
Tx = TypeVar("Tx")

Server: TypeAlias = Callable[[Callable[[AsyncApi], Awaitable[Any]]], Awaitable[Any]]
"""Runs a call on the client's event loop."""
Verdict: TypeAlias = Literal["commit", "rollback", "unknown"]

# How long a decision is tried for after its local transaction. A check finishes what that leaves.
DECIDE_FOR = 10.0


class TransactOptions(TypedDict, total=False):
    messages: Iterable[NewMessage]
    """They may be delayed; a delay counts from the call."""
    cancel_timers: Iterable[tuple[str, str]]
    """Each is a topic and a name. They are cancelled before the messages are published."""
    order_key: str | None
    """The transactions that share it take effect in the order of their local commits. Each message takes it."""
    id: str | None
    """Choose it to be able to repeat the call. An id that was rolled back stays so. Default: a random one."""
    check_after: Duration | None


@dataclass
class _Call(Generic[Tx]):
    """One call to `transact`, and how far it has got."""

    id: str
    new_id: bool
    request: schema.NewTransaction
    work: Callable[[Tx], Awaitable[None]]
    prepared: schema.Prepared | None = None
    may_have_committed: bool = False


def _new_call(work: Callable[[Tx], Awaitable[None]], options: TransactOptions) -> _Call[Tx]:
    for name in options.keys() - TransactOptions.__annotations__.keys():
        raise TypeError(f"transact has no option {name!r}")
    id = options.get("id") or secrets.token_hex(16)
    request = schema.NewTransaction(
        id=id,
        messages=[message.fields for message in options.get("messages", ())],
        cancel_timers=[{"topic": topic, "timer": timer} for topic, timer in options.get("cancel_timers", ())],
    )
    order_key = options.get("order_key")
    if order_key is not None and order_key != "":
        request["order_key"] = order_key
    check_after = options.get("check_after")
    if check_after is not None:
        request["check_after"] = duration_text(check_after)
    return _Call(id, not options.get("id"), request, work)


class Transactions(Generic[Tx]):
    def __init__(self, name: str, database: AsyncDatabase[Tx], server: Server, retry_for: float) -> None:
        self._name = name
        self._database = database
        self._barrier = barrier_for(database.dialect, name)
        self._server = server
        self._retry_for = retry_for

    async def _ask(self, send: Callable[[AsyncApi], Awaitable[T]]) -> T:
        return cast(T, await self._server(lambda api: Attempts(self._retry_for).run(lambda: send(api))))

    async def create_barrier(self) -> None:
        async with self._database.begin() as local:
            await self._barrier.create(local)

    async def transact(self, work: Callable[[Tx], Awaitable[None]], options: TransactOptions) -> schema.Decision:
        call = _new_call(work, options)
        try:
            await (self._run_in_order(call) if "order_key" in call.request else self._run(call))
        except Exception as error:
            if call.prepared is None:
                raise
            # A commit that reported an error may have happened, so the barrier decides.
            verdict = await self._judge_or_log(call.id)
            if verdict == "unknown" and call.may_have_committed:
                raise OutcomeUnknownError(f"the outcome of transaction {call.id} is unknown: {error}") from error
            if verdict == "rollback":
                await self._tell(call, verdict)
            if verdict != "commit":
                raise
        # After a cancellation or a KeyboardInterrupt nothing more is awaited, and a check decides.
        return await self._tell(call, "commit")

    async def _run(self, call: _Call[Tx]) -> None:
        await self._prepare(call)
        # An earlier call may have committed this id, which only the barrier can tell.
        call.may_have_committed = not call.new_id
        async with self._database.begin() as local:
            await self._claim_and_work(local, call)

    async def _run_in_order(self, call: _Call[Tx]) -> None:
        """Prepare under the key's lock, so that the server stores prepares in the order of their local commits."""
        async with self._database.begin() as local:
            await self._barrier.lock(local, call.request["order_key"])
            # The prepare's own reply cannot tell this, as it may be the reply to a retry.
            repeat = not call.new_id and await self._exists(call.id)
            await self._prepare(call)
            if repeat:
                # It took its place in the key's order back then, and other work on the key may have committed since.
                call.may_have_committed = True
                raise RolledBackError(f"an earlier call prepared transaction {call.id} and did not commit")
            await self._claim_and_work(local, call)

    async def _exists(self, id: str) -> bool:
        try:
            await self._ask(lambda api: api.get_transaction(self._name, id))
        except ApiError as error:
            if error.code != "not_found":
                raise
            return False
        return True

    async def _prepare(self, call: _Call[Tx]) -> None:
        """A prepare that is stored despite an error is harmless: its check rolls it back."""
        call.prepared = await self._ask(lambda api: api.prepare_transaction(self._name, **call.request))

    async def _claim_and_work(self, local: AsyncLocal[Tx], call: _Call[Tx]) -> None:
        if not await self._barrier.claim(local, call.id):
            raise RolledBackError(f"transaction {call.id} was decided before its local transaction began")
        call.may_have_committed = False
        await call.work(local.tx)
        # Work that swallows an error of the database leaves a transaction whose commit succeeds and stores nothing.
        if await self._barrier.state(local, call.id) != "commit":
            raise RolledBackError(f"the local transaction of {call.id} was rolled back, and the work went on")
        call.may_have_committed = True

    async def _tell(self, call: _Call[Tx], verdict: Verdict) -> schema.Decision:
        try:
            return await self._decide(call.id, verdict)
        except OverruledError:
            raise
        except HalfpastError as error:
            log.warning("the server did not take the %s of %s/%s: %s", verdict, self._name, call.id, error)
        assert call.prepared is not None
        return schema.Decision(id=call.id, state=call.prepared["state"], messages=call.prepared["messages"], timers=[])

    async def _decide(self, id: str, verdict: Verdict) -> schema.Decision:
        async def send(api: AsyncApi) -> schema.Decision:
            decide = api.commit_transaction if verdict == "commit" else api.rollback_transaction
            try:
                async with asyncio.timeout(DECIDE_FOR):
                    return await Attempts(self._retry_for).run(lambda: decide(self._name, id))
            except TimeoutError:
                raise HalfpastError(f"the server did not answer in {DECIDE_FOR:g} s") from None

        try:
            return cast(schema.Decision, await self._server(send))
        except ApiError as error:
            if error.code == "already_decided":
                raise OverruledError(id, "rolled_back" if verdict == "commit" else "committed") from error
            raise

    async def _judge(self, id: str) -> Verdict:
        """Find out what became of a local transaction, and bar it if it has not begun."""
        try:
            async with self._database.begin() as local:
                state = await self._barrier.judge(local, id)
        except Exception as error:
            # SQLAlchemy keeps the driver's error in orig.
            if self._barrier.still_open(getattr(error, "orig", None) or error):
                return "unknown"
            raise
        return cast(Verdict, state or "unknown")

    async def _judge_or_log(self, id: str) -> Verdict:
        try:
            return await self._judge(id)
        except Exception:
            log.exception("halfpast_barrier could not be read for %s/%s", self._name, id)
            return "unknown"

    async def answer_check(self, body: bytes) -> Reply:
        """A test check takes the same path, and so shows that the barrier works."""
        match loads(body):
            case {"producer": self._name, "transaction_id": str(id)}:
                pass
            case _:
                return Reply.text(400, f"this is not a check for producer {self._name}")
        try:
            verdict = await self._judge(id)
        except Exception:
            log.exception("the check of %s/%s could not be answered", self._name, id)
            return Reply.text(503, "halfpast_barrier could not be read; the producer's log has the cause")
        return Reply(200, {"Content-Type": "application/json"}, f'{{"state": "{verdict}"}}'.encode())

    async def resolve(self, older_than: Duration) -> int:
        decided = 0
        conflicts: list[HalfpastError] = []
        for state in ("prepared", "unresolved"):
            page: str | None = None
            while True:
                listed = await self._list(state, duration_text(older_than), page)
                for transaction in listed["transactions"]:
                    try:
                        decided += await self._resolve(transaction["id"])
                    except (OverruledError, ApiError) as error:
                        if isinstance(error, ApiError) and error.code != "forbidden":
                            raise
                        conflicts.append(error)  # It concerns this transaction alone.
                page = listed.get("next_page")
                if not page:
                    break
        if conflicts:
            raise ExceptionGroup(f"{decided} transactions were decided, and {len(conflicts)} could not be", conflicts)
        return decided

    async def _list(self, state: schema.TransactionState, age: str, page: str | None) -> schema.TransactionPage:
        return await self._ask(lambda api: api.list_transactions(self._name, state=state, older_than=age, page=page))

    async def _resolve(self, id: str) -> bool:
        verdict = await self._judge(id)
        if verdict != "unknown":
            await self._decide(id, verdict)
        return verdict != "unknown"

    async def prune_barrier(self) -> int:
        known = (await self._ask(lambda api: api.list_transactions(self._name, limit=1)))["transactions"]
        oldest = datetime.fromisoformat(known[0]["prepared_at"]) if known else None
        total = 0
        after: str | None = ""
        while after is not None:
            async with self._database.begin() as local:
                after, deleted = await self._barrier.prune(local, after, oldest)
            total += deleted
        return total
