"""`go test ./e2e/clients -run TestPython` starts the servers that these tests need, and runs them."""

import os
import uuid
from collections.abc import Iterator

import pytest

from halfpast import Halfpast


@pytest.fixture
def url() -> str:
    return os.environ["HALFPAST_URL"]


@pytest.fixture
def h(url: str) -> Iterator[Halfpast]:
    with Halfpast(url) as client:
        yield client


@pytest.fixture
def name(h: Halfpast) -> str:
    """The name of a new topic of one queue, and of a new producer."""
    name = f"t{uuid.uuid4().hex}"
    h.api.put_topic(name, queues=1)
    h.api.put_producer(name)
    return name
