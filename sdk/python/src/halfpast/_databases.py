"""What the barrier needs of a database's driver."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from ._threads import Workers

Tx_co = TypeVar("Tx_co", covariant=True)
Tx = TypeVar("Tx")

Dialect: TypeAlias = Literal["postgresql", "mysql"]
Params: TypeAlias = Mapping[str, object]
"""The values of a statement's `%(name)s` placeholders."""


class Result(NamedTuple):
    changed: int
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Local(Generic[Tx_co]):
    """An open local transaction. `tx` is what the user's work gets."""

    tx: Tx_co
    execute: Callable[[str, Params], Result]
    afterwards: list[tuple[str, Params]] = field(default_factory=list)
    """For MySQL: statements that must run on the connection once the transaction has ended, or else it is closed."""


@dataclass(frozen=True)
class AsyncLocal(Generic[Tx_co]):
    tx: Tx_co
    execute: Callable[[str, Params], Awaitable[Result]]
    afterwards: list[tuple[str, Params]] = field(default_factory=list)


class Database(Protocol[Tx_co]):
    dialect: Dialect

    def begin(self) -> AbstractContextManager[Local[Tx_co]]:
        """Run a transaction on a connection of its own. It commits unless the block raises."""


class AsyncDatabase(Protocol[Tx_co]):
    dialect: Dialect

    def begin(self) -> AbstractAsyncContextManager[AsyncLocal[Tx_co]]: ...


class InPlace(Generic[Tx]):
    """A blocking database for coroutines that `finish` runs: each step blocks the caller's own thread."""

    def __init__(self, database: Database[Tx]) -> None:
        self._database = database
        self.dialect = database.dialect

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[AsyncLocal[Tx]]:
        with self._database.begin() as local:

            async def execute(sql: str, params: Params) -> Result:
                return local.execute(sql, params)

            yield AsyncLocal(local.tx, execute, local.afterwards)


class InThreads(Generic[Tx]):
    """A blocking database for `AsyncHalfpast`. Your work gets its blocking connection: use `asyncio.to_thread`."""

    def __init__(self, database: Database[Tx]) -> None:
        self._database = database
        self.dialect = database.dialect

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[AsyncLocal[Tx]]:
        # With one thread for each transaction, its end waits for a statement whose caller was cancelled.
        thread = Workers(1)
        stack = ExitStack()
        try:
            local = await thread.run(lambda: stack.enter_context(self._database.begin()))

            async def execute(sql: str, params: Params) -> Result:
                return await thread.run(lambda: local.execute(sql, params))

            yield AsyncLocal(local.tx, execute, local.afterwards)
        except BaseException:
            undone = RuntimeError("the local transaction is rolled back")
            await asyncio.shield(thread.run(lambda: stack.__exit__(RuntimeError, undone, None)))
            raise
        else:
            await asyncio.shield(thread.run(stack.close))
        finally:
            thread.close()
