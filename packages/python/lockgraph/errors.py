"""An exception class for each word in `lockgraph: <word>: ...`."""

import contextlib
import sqlite3
from collections.abc import Iterator


class Error(sqlite3.OperationalError):
    """Any error from the extension."""

    word = ""


class Aborted(Error):
    """The transaction was aborted: roll back, release its locks, and try again."""


class Deadlock(Aborted):
    word = "deadlock"


class Died(Aborted):
    word = "died"


class Wounded(Aborted):
    word = "wounded"


class Killed(Aborted):
    word = "killed"


class LeaseLost(Aborted):
    word = "lease_lost"


class Conflict(Aborted):
    word = "conflict"


class Timeout(Error):
    word = "timeout"


class InDoubt(Error):
    word = "in_doubt"


class SiteDown(Error):
    word = "site_down"


class NotHeld(Error):
    word = "not_held"


class Invalid(Error):
    word = "invalid"


class Limit(Error):
    word = "limit"


class Io(Error):
    word = "io"


class UnknownState(Error):
    word = "unknown_state"


class Interlock(Error):
    word = "interlock"


class Interrupted(Error):
    word = "interrupted"


_KINDS = [kind for kind in Error.__subclasses__() + [*Aborted.__subclasses__()] if kind.word]


def typed(plain: sqlite3.Error) -> "Error | None":
    """The same error in its class above, where it is the extension's and not in that yet."""
    for kind in _KINDS:
        if not isinstance(plain, Error) and str(plain).startswith(f"lockgraph: {kind.word}: "):
            error = kind(*plain.args)
            vars(error).update(vars(plain))
            return error
    return None


@contextlib.contextmanager
def typed_errors() -> Iterator[None]:
    """Raises the extension's errors in the block as the classes above. Others pass unchanged."""
    try:
        yield
    except sqlite3.Error as plain:
        if error := typed(plain):
            raise error.with_traceback(plain.__traceback__) from None
        raise
