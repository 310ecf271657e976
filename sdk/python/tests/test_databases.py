"""SQLAlchemy, which the shared scenarios do not use, and work that would pass for committed and is not."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg
import pytest
from sqlalchemy import Engine, String, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from halfpast import AsyncHalfpast, Halfpast, NewMessage, RolledBackError
from halfpast.psycopg import Psycopg
from halfpast.sqlalchemy import AsyncSQLAlchemy, SQLAlchemy

POSTGRES = os.environ["DATABASE_URL"]
URLS = {
    "postgresql": "postgresql+psycopg:" + POSTGRES.partition(":")[2],
    "mysql": "mysql+pymysql:" + os.environ["MYSQL_URL"].partition(":")[2],
}


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    producer: Mapped[str] = mapped_column(String(100), primary_key=True)
    id: Mapped[str] = mapped_column(String(100), primary_key=True)


@pytest.fixture(params=URLS)
def engine(request: pytest.FixtureRequest) -> Iterator[Engine]:
    engine = create_engine(URLS[request.param], pool_size=1, max_overflow=0)
    yield engine
    engine.dispose()


def test_sqlalchemy(h: Halfpast, name: str, engine: Engine) -> None:
    producer = h.producer(name, SQLAlchemy(engine))
    producer.create_barrier()

    def failing(session: Session) -> None:
        session.add(Order(producer=name, id="failed"))
        session.commit()  # The transaction is not the session's to commit.
        raise KeyError("sold out")

    with pytest.raises(KeyError):
        producer.transact(failing, messages=[NewMessage(name, "failed")], order_key="A")
    for _ in range(2):
        paid = [NewMessage(name, "paid")]
        producer.transact(lambda session: session.add(Order(producer=name, id="paid")), messages=paid, id="paid")
    assert producer.prune_barrier() == 0

    assert [m["body"] for m in h.api.read_messages(name)["messages"]] == ["paid"]
    with Session(engine) as session:
        assert session.scalars(select(Order.id).filter_by(producer=name)).all() == ["paid"]
        if engine.name == "mysql":  # The pool's one connection is as it was.
            assert session.scalar(text("SELECT @@SESSION.innodb_lock_wait_timeout")) == 50
            assert session.scalar(select(func.release_all_locks())) == 0


def test_work_that_goes_on_after_a_rollback_publishes_nothing(h: Halfpast, name: str, engine: Engine) -> None:
    producer = h.producer(name, SQLAlchemy(engine))
    producer.create_barrier()

    def careless(session: Session) -> None:
        with suppress(DBAPIError):
            # A deadlock ends a transaction of MySQL's as this does.
            session.execute(text("ROLLBACK" if engine.name == "mysql" else "SELECT 1 / 0"))

    with pytest.raises((RolledBackError, DBAPIError)):
        producer.transact(careless, messages=[NewMessage(name, 1)], id="a")
    assert h.api.get_transaction(name, "a")["state"] == "rolled_back"


def test_an_engine_without_transactions_is_refused(h: Halfpast, name: str, engine: Engine) -> None:
    with pytest.raises(ValueError, match="AUTOCOMMIT"):
        h.producer(name, SQLAlchemy(engine.execution_options(isolation_level="AUTOCOMMIT"))).create_barrier()


def test_work_that_only_seems_done_publishes_nothing(h: Halfpast, name: str) -> None:
    producer = h.producer(name, Psycopg(POSTGRES))
    producer.create_barrier()

    def undone(_: psycopg.Connection[Any]) -> None:
        raise psycopg.Rollback

    for id, work in {"undone": undone, "never-awaited": lambda _: asyncio.sleep(0)}.items():
        with pytest.raises((RolledBackError, TypeError)):
            producer.transact(work, messages=[NewMessage(name, 1)], id=id)
        assert h.api.get_transaction(name, id)["state"] == "rolled_back"


def test_async_sqlalchemy(url: str, name: str) -> None:
    async def main() -> None:
        async def work(session: AsyncSession) -> None:
            session.add(Order(producer=name, id="paid"))

        engine = create_async_engine(URLS["postgresql"])
        async with AsyncHalfpast(url) as h:
            producer = h.producer(name, AsyncSQLAlchemy(engine))
            await producer.create_barrier()
            assert (await producer.transact(work, messages=[NewMessage(name, 1)], order_key="A"))[
                "state"
            ] == "committed"
        async with AsyncSession(engine) as session:
            assert await session.get(Order, (name, "paid"))
        await engine.dispose()

    asyncio.run(main())
