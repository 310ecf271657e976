"""What the client raises, and what a handler may raise."""

from ._values import Duration, seconds


class HalfpastError(Exception):
    """The base of the errors that the client raises."""


class ApiError(HalfpastError):
    """A reply that is not a 2xx. `code` is stable, and is empty if the reply is not Halfpast's, as from a proxy."""

    def __init__(self, status: int, code: str, detail: str, field: str | None = None, retry_after: float = 0) -> None:
        super().__init__(status, code, detail, field, retry_after)
        self.status = status
        self.code = code
        self.detail = detail
        self.field = field
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.detail} ({self.code or f'HTTP {self.status}'})"


class NetworkError(HalfpastError):
    """No whole reply came. `sent` says whether the request may have reached the server."""

    def __init__(self, text: str, sent: bool = True, lasting: bool = False) -> None:
        super().__init__(text)
        self.sent = sent
        self.lasting = lasting


class OutcomeUnknownError(HalfpastError):
    """The write may or may not have happened. After any other error, it has not."""


class RolledBackError(HalfpastError):
    """The transaction was rolled back through no fault of its work. Go on under a new id."""


class OverruledError(HalfpastError):
    """The server had already decided the other way: by an operator, or by `on_exhausted: rollback`.

    `state` is the server's, and the local transaction had the opposite outcome.
    """

    def __init__(self, transaction_id: str, state: str) -> None:
        super().__init__(transaction_id, state)
        self.transaction_id = transaction_id
        self.state = state

    def __str__(self) -> str:
        return f"transaction {self.transaction_id} is {self.state} on the server, the opposite of its local outcome"


class RetryAfter(Exception):
    """Raised by a handler, it has the message come again after `delay`, in place of the group's backoff."""

    def __init__(self, delay: Duration, reason: str = "") -> None:
        super().__init__(reason)
        self.delay = seconds(delay)


class ReleaseAfter(Exception):
    """Raised by a handler, it says "not yet": the message comes again after `delay`, at no cost in attempts."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = seconds(delay)


class DeadLetter(Exception):
    """Raised by a handler, it has the message dead-lettered at once."""


def describe(error: BaseException) -> str:
    """Return a handler's error as text that the server keeps whole and cannot refuse."""
    text = f"{type(error).__name__}: {error}".replace("\0", "")
    return text.encode(errors="replace")[:2048].decode(errors="ignore")
