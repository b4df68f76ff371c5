"""Limits on what a source may declare. They lie far above real datasets, and refuse the rest before any reading."""

from d4conv.errors import D4convError

ROWS = 1_000_000_000
COLUMNS = 5_000
NESTING = 32
STRING_CHARACTERS = 1 << 24
ROW_BYTES = 1 << 28
CHUNK_BYTES = 1 << 32
EXPANSION = 5_000
"""Declared bytes per byte on disk. Deflate cannot pass 1,032, so only data that was never written comes near."""
ALWAYS_ALLOWED_BYTES = 1 << 26


def require(amount: int, limit: int, what: str) -> None:
    """Refuse an `amount` of `what` that is over `limit`."""
    if amount > limit:
        raise D4convError(f"it declares {amount:,} {what}; the limit is {limit:,}. If that is real, split the source.")


def require_backed(declared: int, on_disk: int) -> None:
    """Refuse a file that declares far more data than it can hold."""
    if declared > max(ALWAYS_ALLOWED_BYTES, EXPANSION * on_disk):
        raise D4convError(
            f"it declares {declared:,} bytes of data in a file of {on_disk:,}; the limit is {EXPANSION:,} times the "
            "file's size. Its arrays were sized but never filled: trim them to the rows that were written."
        )
