"""Local transactions on SQLAlchemy 2, with PostgreSQL, MySQL or MariaDB. Your work gets a session."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from sqlalchemy import Connection, Engine, text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession
from sqlalchemy.orm import Session

from ._databases import AsyncLocal, Dialect, Local, Params, Result

__all__ = ["AsyncSQLAlchemy", "SQLAlchemy"]

_DIALECTS: dict[str, Dialect] = {"postgresql": "postgresql", "mysql": "mysql", "mariadb": "mysql"}


def _dialect(engine: Engine | AsyncEngine) -> Dialect:
    if engine.name not in _DIALECTS:
        raise ValueError(f"the barrier needs PostgreSQL, MySQL or MariaDB, and the engine is for {engine.name}")
    return _DIALECTS[engine.name]


def _execute(connection: Connection, sql: str, params: Params) -> Result:
    result = connection.execute(text(re.sub(r"%\((\w+)\)s", r":\1", sql)), params)
    return Result(result.rowcount, result.all() if result.returns_rows else [])


def _check_transactional(connection: Connection) -> None:
    driver = connection.connection.dbapi_connection
    if driver is not None and connection.dialect.detect_autocommit_setting(driver):
        raise ValueError("the engine is in AUTOCOMMIT, so the barrier's row would not share the work's outcome")


def _restore(connection: Connection, statements: list[tuple[str, Params]]) -> None:
    """Keep MySQL's named locks and settings, which outlast a transaction, out of the application's pool."""
    try:
        for sql, params in statements:
            _execute(connection, sql, params)
    except SQLAlchemyError:
        connection.invalidate()


class SQLAlchemy:
    """`sessions` may be your `sessionmaker`. The session is flushed and committed after your work."""

    def __init__(self, engine: Engine, sessions: Callable[..., Session] = Session) -> None:
        self._engine = engine
        self._sessions = sessions
        self.dialect = _dialect(engine)

    @contextmanager
    def begin(self) -> Iterator[Local[Session]]:
        afterwards: list[tuple[str, Params]] = []
        with self._engine.connect() as connection:
            _check_transactional(connection)
            try:
                with connection.begin(), self._sessions(bind=connection) as session:
                    yield Local(session, lambda sql, params: _execute(connection, sql, params), afterwards)
                    session.commit()  # This only flushes, as the transaction is the connection's.
            finally:
                _restore(connection, afterwards)


class AsyncSQLAlchemy:
    """`sessions` may be your `async_sessionmaker`."""

    def __init__(self, engine: AsyncEngine, sessions: Callable[..., AsyncSession] = AsyncSession) -> None:
        self._engine = engine
        self._sessions = sessions
        self.dialect = _dialect(engine)

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[AsyncLocal[AsyncSession]]:
        afterwards: list[tuple[str, Params]] = []
        async with self._engine.connect() as connection:
            await connection.run_sync(_check_transactional)
            try:
                async with connection.begin(), self._sessions(bind=connection) as session:
                    yield AsyncLocal(
                        session, lambda sql, params: connection.run_sync(_execute, sql, params), afterwards
                    )
                    await session.commit()
            finally:
                await connection.run_sync(_restore, afterwards)
