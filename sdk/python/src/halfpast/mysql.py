"""Local transactions on MySQL or MariaDB, through PyMySQL. For a pool of connections, use `halfpast.sqlalchemy`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from pymysql.connections import Connection
from pymysql.cursors import Cursor

from ._databases import Dialect, Local, Params, Result

__all__ = ["PyMySQL"]


class PyMySQL:
    """`connect` opens a connection, which your work gets, and which is closed after its transaction."""

    dialect: Dialect = "mysql"

    def __init__(self, connect: Callable[[], Connection[Any]]) -> None:
        self._connect = connect

    @contextmanager
    def begin(self) -> Iterator[Local[Connection[Any]]]:
        def execute(sql: str, params: Params) -> Result:
            with connection.cursor(Cursor) as cursor:
                return Result(cursor.execute(sql, dict(params)), cursor.fetchall())

        # Closing rolls back what is not committed, and ends the connection's locks and settings.
        with closing(self._connect()) as connection:
            # Otherwise, what follows a deadlock that the work has swallowed would commit statement by statement.
            connection.autocommit(False)
            connection.begin()
            yield Local(connection, execute)
            connection.commit()
