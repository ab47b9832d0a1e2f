"""Small pieces of English for messages."""

from collections.abc import Iterable
from typing import SupportsInt


def count(number: SupportsInt, noun: str, plural: str | None = None) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{int(number):,} {noun if int(number) == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], limit: int = 6) -> str:
    """The first few items, quoted, and the number of the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
