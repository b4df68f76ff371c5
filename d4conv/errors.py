"""The errors that d4conv raises on purpose. Each says the cause and, where there is one, the fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class D4convError(Exception):
    """Bad input or bad usage."""

    subject: str | None = None
    """The source, recipe or output that the message is about."""

    def __str__(self) -> str:
        message = super().__str__()
        return f"{self.subject}: {message}" if self.subject else message


class AmbiguousError(D4convError):
    """The data fits two readings, and an option has to pick one."""


class DamagedError(D4convError):
    """A file is not what its own format says it must be."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Name `subject` in any error that does not yet say what it is about, and word the system's errors."""
    try:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f" ({error.filename})" if error.filename and str(error.filename) != str(subject) else ""
            raise D4convError(f"{error.strerror or error}{where}.") from error
        except MemoryError as error:
            raise D4convError("there is not enough memory for this. Free some, or use a smaller source.") from error
    except D4convError as error:
        error.subject = error.subject or str(subject)
        raise


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Report any failure to make sense of `what` as damage. Parsers fail on bad bytes with any kind of error."""
    try:
        yield
    except (D4convError, MemoryError, PermissionError):
        raise
    except Exception as error:
        detail = f"{error} is missing" if type(error) is KeyError and " " not in str(error) else str(error)[:300]
        raise DamagedError(f"{what} is damaged ({detail}). Download or copy it again.") from error


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known words nearest to `word`, or nothing."""
    from difflib import get_close_matches

    near = get_close_matches(word.strip().lower(), list(known), n=3)
    return f" Did you mean {' or '.join(near)}?" if near else ""
