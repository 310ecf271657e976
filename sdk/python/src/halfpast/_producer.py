"""The two faces of a producer."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar, Unpack

from . import schema
from ._threads import call_async, call_blocking, finish
from ._transactions import Transactions, TransactOptions
from ._values import Duration
from ._webhooks import AsgiHandler, WsgiHandler, signed

Tx = TypeVar("Tx")


class Producer(Generic[Tx]):
    """Publishes if and only if a transaction in your own database commits. Threads may share it.

    Create it on the server with `api.put_producer`, and its table with `create_barrier`. Then serve `check_handler` or
    call `resolve` regularly: they decide what a crashed process left undecided. All processes that use one producer
    name must use one database.
    """

    def __init__(self, transactions: Transactions[Tx]) -> None:
        self._transactions = transactions

    def create_barrier(self) -> None:
        """Create the table halfpast_barrier unless it exists."""
        finish(self._transactions.create_barrier())

    def transact(self, work: Callable[[Tx], object], **options: Unpack[TransactOptions]) -> schema.Decision:
        """Prepare messages, run `work` in a local transaction on this thread, and give them that one's outcome.

        `work` must neither commit nor roll back. If this returns, the local transaction has committed and the messages
        will be delivered: by a check, if the state is still `prepared`. If `id` has committed, `work` is not run.

        Raises:
            OutcomeUnknownError: The database went away during its commit. The messages follow whichever way that went.
            OverruledError: An operator had decided the other way.
            Exception: Any other, such as that of `work`, means that this call committed nothing.
        """

        async def run(tx: Tx) -> None:
            call_blocking(work, tx)

        return finish(self._transactions.transact(run, options))

    def check_handler(self, secret: str) -> WsgiHandler:
        """Return the application to serve at the producer's `check_url`. What `secret` did not sign is a 401."""
        return WsgiHandler(signed(secret, lambda _, body: self._transactions.answer_check(body)))

    def resolve(self, older_than: Duration = 60) -> int:
        """Decide, as a check would, every undecided transaction of at least that age, and return how many.

        Any age is safe, but a short one rolls back transactions that were about to begin. Those that the server
        refuses are raised as an `ExceptionGroup`, after the others are decided.
        """
        return finish(self._transactions.resolve(older_than))

    def prune_barrier(self) -> int:
        """Delete the rows of halfpast_barrier that nothing can need again, and return how many. Call it hourly."""
        return finish(self._transactions.prune_barrier())


class AsyncProducer(Generic[Tx]):
    """`Producer` for asyncio. A `transact` that is cancelled is decided by a check, or by `resolve`."""

    def __init__(self, transactions: Transactions[Tx]) -> None:
        self._transactions = transactions

    async def create_barrier(self) -> None:
        await self._transactions.create_barrier()

    async def transact(
        self, work: Callable[[Tx], Awaitable[object]], **options: Unpack[TransactOptions]
    ) -> schema.Decision:
        return await self._transactions.transact(lambda tx: call_async(work, tx), options)

    def check_handler(self, secret: str) -> AsgiHandler:
        return AsgiHandler(signed(secret, lambda _, body: self._transactions.answer_check(body)))

    async def resolve(self, older_than: Duration = 60) -> int:
        return await self._transactions.resolve(older_than)

    async def prune_barrier(self) -> int:
        return await self._transactions.prune_barrier()
