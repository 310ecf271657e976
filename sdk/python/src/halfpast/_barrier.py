"""The table halfpast_barrier, which settles the race between a local transaction and a check.

Both insert the same key, so the database makes the later one wait for the earlier, and one row stands. The clients in
other languages run the same statements, which the manual's page on transactions explains.
"""

import hashlib
from abc import ABC, abstractmethod
from datetime import UTC, datetime

from ._databases import AsyncLocal, Dialect
from ._errors import HalfpastError

_Local = AsyncLocal[object]

_READ = "SELECT state FROM halfpast_barrier WHERE producer = %(producer)s AND transaction_id = %(id)s"


class Barrier(ABC):
    """One producer's rows."""

    claim_sql: str
    bar_sql: str
    read_sql: str

    def __init__(self, producer: str) -> None:
        self.producer = producer

    async def claim(self, local: _Local, id: str) -> bool:
        """Insert the local transaction's row, unless the id has one already."""
        result = await local.execute(self.claim_sql, {"producer": self.producer, "id": id})
        return result.changed > 0

    async def state(self, local: _Local, id: str) -> str | None:
        result = await local.execute(self.read_sql, {"producer": self.producer, "id": id})
        return str(result.rows[0][0]) if result.rows else None

    async def judge(self, local: _Local, id: str) -> str | None:
        """Insert the check's row, and return the state of the one that stands."""
        await self.bound_wait(local)
        await local.execute(self.bar_sql, {"producer": self.producer, "id": id})
        return await self.state(local, id)

    def digest(self, order_key: str) -> bytes:
        return hashlib.sha256(f"{self.producer}/{order_key}".encode()).digest()[:8]

    @abstractmethod
    async def create(self, local: _Local) -> None: ...

    @abstractmethod
    async def bound_wait(self, local: _Local) -> None:
        """Keep a long local transaction from pinning a connection for each check, or outlasting its timeout."""

    @abstractmethod
    def still_open(self, error: BaseException) -> bool:
        """Say whether the driver's error from `judge` means that it gave up waiting."""

    @abstractmethod
    async def lock(self, local: _Local, order_key: str) -> None:
        """Hold an order key until the local transaction has ended."""

    @abstractmethod
    async def prune(self, local: _Local, after: str, oldest: datetime | None) -> tuple[str | None, int]:
        """Delete old rows among the next ones after an id. Return the id to go on from, if any, and how many."""


class _Postgres(Barrier):
    _insert = """INSERT INTO halfpast_barrier (producer, transaction_id, state) VALUES (%(producer)s, %(id)s, '{}')
        ON CONFLICT DO NOTHING"""
    claim_sql = _insert.format("commit")
    bar_sql = _insert.format("rollback")
    read_sql = _READ
    # A statement needs a snapshot newer than the last one's wait, whatever the database's default.
    _isolation = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"

    async def create(self, local: _Local) -> None:
        # Two concurrent CREATE TABLE IF NOT EXISTS can fail, so they take turns.
        await local.execute("SELECT pg_advisory_xact_lock(hashtext('halfpast_barrier'))", {})
        table = """CREATE TABLE IF NOT EXISTS halfpast_barrier (
            producer       text NOT NULL,
            transaction_id text NOT NULL,
            state          text NOT NULL CHECK (state IN ('commit', 'rollback')),
            created_at     timestamptz NOT NULL DEFAULT now(),
            PRIMARY KEY (producer, transaction_id)
        )"""
        await local.execute(table, {})

    async def bound_wait(self, local: _Local) -> None:
        await local.execute(self._isolation, {})
        await local.execute("SET LOCAL lock_timeout = '5s'", {})

    def still_open(self, error: BaseException) -> bool:
        return "55P03" in (getattr(error, "sqlstate", None), getattr(error, "pgcode", None))

    async def lock(self, local: _Local, order_key: str) -> None:
        number = int.from_bytes(self.digest(order_key), signed=True)
        await local.execute("SELECT pg_advisory_xact_lock(CAST(%(number)s AS bigint))", {"number": number})

    async def prune(self, local: _Local, after: str, oldest: datetime | None) -> tuple[str | None, int]:
        await local.execute(self._isolation, {})
        params = {"producer": self.producer, "after": after}
        find = """SELECT max(transaction_id) FROM (
            SELECT transaction_id FROM halfpast_barrier WHERE producer = %(producer)s AND transaction_id > %(after)s
            ORDER BY transaction_id LIMIT 5000) b"""
        last = (await local.execute(find, params)).rows[0][0]
        if last is None:
            return None, 0
        delete = """DELETE FROM halfpast_barrier
            WHERE producer = %(producer)s AND transaction_id > %(after)s AND transaction_id <= %(last)s
            AND created_at + interval '24 hours' < least(now() - interval '72 hours', CAST(%(oldest)s AS timestamptz))
            """
        return last, (await local.execute(delete, {**params, "last": last, "oldest": oldest})).changed


class _MySQL(Barrier):
    _into = """INTO halfpast_barrier (producer, transaction_id, state, created_at)
        VALUES (%(producer)s, %(id)s, '{}', UTC_TIMESTAMP())"""
    # Unlike that of ON DUPLICATE KEY UPDATE, the row count of IGNORE does not depend on the connection's flags.
    claim_sql = f"INSERT IGNORE {_into.format('commit')}"
    bar_sql = f"INSERT {_into.format('rollback')} ON DUPLICATE KEY UPDATE state = state"
    # A locking read sees the newest row at every isolation level.
    read_sql = f"{_READ} FOR UPDATE"

    async def create(self, local: _Local) -> None:
        table = """CREATE TABLE IF NOT EXISTS halfpast_barrier (
            producer       varchar(127) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
            transaction_id varchar(127) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
            state          enum('commit', 'rollback') NOT NULL,
            created_at     datetime NOT NULL,
            PRIMARY KEY (producer, transaction_id)
        ) ENGINE = InnoDB"""
        await local.execute(table, {})

    async def bound_wait(self, local: _Local) -> None:
        local.afterwards.append(("SET SESSION innodb_lock_wait_timeout = @halfpast_wait", {}))
        shorten = "SET @halfpast_wait = @@SESSION.innodb_lock_wait_timeout, SESSION innodb_lock_wait_timeout = 5"
        await local.execute(shorten, {})

    def still_open(self, error: BaseException) -> bool:
        return error.args[:1] in ((1205,), (1213,))  # The wait ended, or two checks deadlocked.

    async def lock(self, local: _Local, order_key: str) -> None:
        params = {"name": f"halfpast:{self.digest(order_key).hex()}"}
        local.afterwards.append(("DO RELEASE_LOCK(%(name)s)", params))
        result = await local.execute("SELECT GET_LOCK(%(name)s, 86400)", params)
        if result.rows[0][0] != 1:
            raise HalfpastError(f"the wait for the order key {order_key!r} ended without its lock")

    async def prune(self, local: _Local, after: str, oldest: datetime | None) -> tuple[str | None, int]:
        # A DELETE over a range would wait for open transactions and hold up new ones, so the ids are read first.
        find = """SELECT transaction_id FROM halfpast_barrier
            WHERE producer = %(producer)s AND transaction_id > %(after)s AND created_at < LEAST(
                UTC_TIMESTAMP() - INTERVAL 72 HOUR, COALESCE(CAST(%(oldest)s AS datetime), UTC_TIMESTAMP())
            ) - INTERVAL 24 HOUR
            ORDER BY transaction_id LIMIT 500"""
        limit = oldest and f"{oldest.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        found = await local.execute(find, {"producer": self.producer, "after": after, "oldest": limit})
        if not found.rows:
            return None, 0
        ids = {f"id{i}": row[0] for i, row in enumerate(found.rows)}
        delete = f"""DELETE b FROM halfpast_barrier b FORCE INDEX (PRIMARY)
            WHERE producer = %(producer)s AND transaction_id IN ({", ".join(f"%({name})s" for name in ids)})"""
        return found.rows[-1][0], (await local.execute(delete, {"producer": self.producer, **ids})).changed


def barrier_for(dialect: Dialect, producer: str) -> Barrier:
    return _Postgres(producer) if dialect == "postgresql" else _MySQL(producer)
