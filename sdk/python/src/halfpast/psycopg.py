"""Local transactions on psycopg 3. Your work gets the connection."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any

from psycopg import AsyncConnection, Connection
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from ._databases import AsyncLocal, Dialect, Local, Params, Result
from ._errors import RolledBackError

__all__ = ["AsyncPsycopg", "Psycopg"]


def _check_idle(connection: Connection[Any] | AsyncConnection[Any]) -> None:
    # Inside another transaction ours would be a savepoint, whose commit makes nothing durable.
    if connection.info.transaction_status != TransactionStatus.IDLE:
        raise ValueError("the connection is already in a transaction")


def _check_committed(committed: bool) -> None:
    # psycopg swallows a Rollback that the work raises, and that must not pass for a commit.
    if not committed:
        raise RolledBackError("the work raised psycopg.Rollback")


class Psycopg:
    """`connect` is a pool's `connection` method, or a connection string to connect to for each transaction."""

    dialect: Dialect = "postgresql"

    def __init__(self, connect: Callable[[], AbstractContextManager[Connection[Any]]] | str) -> None:
        self._connect = (lambda: Connection.connect(connect)) if isinstance(connect, str) else connect

    @contextmanager
    def begin(self) -> Iterator[Local[Connection[Any]]]:
        def execute(sql: str, params: Params) -> Result:
            with connection.cursor(row_factory=tuple_row) as cursor:
                cursor.execute(sql, params)
                return Result(cursor.rowcount, cursor.fetchall() if cursor.description else [])

        committed = False
        with self._connect() as connection:
            _check_idle(connection)
            with connection.transaction():
                yield Local(connection, execute)
                committed = True
        _check_committed(committed)


@asynccontextmanager
async def _connect_async(conninfo: str) -> AsyncIterator[AsyncConnection[Any]]:
    async with await AsyncConnection.connect(conninfo) as connection:
        yield connection


class AsyncPsycopg:
    """`connect` is an asynchronous pool's `connection` method, or a connection string."""

    dialect: Dialect = "postgresql"

    def __init__(self, connect: Callable[[], AbstractAsyncContextManager[AsyncConnection[Any]]] | str) -> None:
        self._connect = (lambda: _connect_async(connect)) if isinstance(connect, str) else connect

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[AsyncLocal[AsyncConnection[Any]]]:
        async def execute(sql: str, params: Params) -> Result:
            async with connection.cursor(row_factory=tuple_row) as cursor:
                await cursor.execute(sql, params)
                return Result(cursor.rowcount, await cursor.fetchall() if cursor.description else [])

        committed = False
        async with self._connect() as connection:
            _check_idle(connection)
            async with connection.transaction():
                yield AsyncLocal(connection, execute)
                committed = True
        _check_committed(committed)
