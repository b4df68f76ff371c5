"""How long-running work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes what is being done, how much is done, and the total, which is 0 if unknown."""


def silent(task: str, done: int, total: int) -> None:
    """Report nothing."""
