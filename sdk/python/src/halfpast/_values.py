"""JSON that keeps every digit, and durations."""

import json
import math
import re
import secrets
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, TypeAlias

Duration: TypeAlias = timedelta | float | str
"""A number is seconds, and text is the API's: `250ms`, `1h30m`, `7d`."""

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+\.?\d*|\.\d+)(ms|s|m|h|d)"


def seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not isinstance(duration, str):
        return duration
    text = duration.replace(" ", "").lower()
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f'{duration!r} is not a duration; write one such as "30s" or "1h30m"')
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def duration_text(duration: Duration) -> str:
    """Round up to a millisecond, so that nothing is delivered early."""
    if isinstance(duration, str):
        return duration
    return f"{max(0, math.ceil(round(seconds(duration) * 1000, 6)))}ms"


def dumps(value: object) -> bytes:
    """Encode JSON. A `Decimal` becomes a number with exactly its digits."""
    mark = ""

    # The json module cannot write a number as given, so each goes in as marked text and then loses its quotes.
    def marked(other: object) -> str:
        nonlocal mark
        if not isinstance(other, Decimal):
            raise TypeError(f"a {type(other).__name__} cannot be written as JSON")
        if not other.is_finite():
            raise ValueError(f"{other} cannot be written as JSON")
        mark = mark or secrets.token_hex(16)
        return f"{mark}{other}"

    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=marked)
    if mark:
        text = re.sub(f'"{mark}([^"]*)"', r"\1", text)
    return text.encode()


def loads(data: bytes, decimals: bool = False) -> Any:
    """Decode JSON. No number may fail it, or one message would keep a consumer from all the others in its reply."""
    return json.loads(data, parse_int=_integer, parse_float=_decimal if decimals else None)


def _integer(digits: str) -> int | Decimal:
    try:
        return int(digits)
    except ValueError:  # Python refuses more than 4,300 digits.
        return Decimal(digits)


def _decimal(digits: str) -> Decimal | float:
    try:
        return Decimal(digits)
    except InvalidOperation:  # The exponent is out of range.
        return float(digits)
