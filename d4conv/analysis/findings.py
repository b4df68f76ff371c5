"""What `check` reports."""

from typing import Literal

import msgspec

from d4conv.columns.base import Rows

Severity = Literal["error", "warning", "advice", "note"]
EXAMPLES = 5


class Finding(msgspec.Struct, frozen=True):
    code: str
    severity: Severity
    count: int
    rows: list[int]
    message: str
    remedy: str


def at_rows(code: str, severity: Severity, rows: Rows, message: str, remedy: str) -> list[Finding]:
    """One finding, or none if there are no `rows`."""
    return [Finding(code, severity, len(rows), rows[:EXAMPLES].tolist(), message, remedy)] if len(rows) else []
