"""`lockgraph.lock()` for a Session or a Connection, of any SQLite dialect with the extension."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any, cast

from sqlalchemy import event, exc, orm
from sqlalchemy.engine import Connection, Engine

from .._holding import Request, both_classes, holding
from .._waiting import call
from ..errors import Error, Killed


@contextlib.contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise both_classes(exc.OperationalError, type(error))(None, None, error) from error


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


@contextlib.contextmanager
def holding_for(owner: Any, request: Request) -> Iterator[int]:
    if isinstance(owner, Connection):
        with holding(_driver(owner), request, _errors) as token:
            yield token
        return
    session = owner() if isinstance(owner, orm.scoped_session) else owner
    if not isinstance(session, orm.Session):
        raise TypeError("lockgraph.lock() takes a sqlite3 connection, or SQLAlchemy's Session or "
                        f"Connection, and not {type(owner).__name__}")
    bind = session.get_bind()
    if isinstance(bind, Connection):
        with holding(_driver(bind), request, _errors) as token:
            _expire_what_was_read(session)
            yield token
            session.flush()
    else:
        holder = session.info.get(_Holder) or _Holder(session, bind)
        with holder.holding(session, request) as token:
            _expire_what_was_read(session)
            yield token


def _expire_what_was_read(session: orm.Session) -> None:
    """The last holder may have changed it."""
    for instance in session.identity_map.values():
        state = orm.attributes.instance_state(instance)
        unchanged = state.unmodified.intersection(state.dict, state.mapper.attrs.keys())
        if unchanged and instance not in session.deleted:
            session.expire(instance, unchanged)


class _Holder:
    """Holds a Session's locks on a connection of its own.

    The Session's goes back to the pool at each commit, where another thread would get its locks.
    """

    def __init__(self, session: orm.Session, engine: Engine) -> None:
        # Not from the engine's pool, which those that wait for this lock may have emptied.
        pooled = engine.pool.recreate().connect()
        self._connection: Any = pooled.driver_connection
        pooled.detach()
        self._pooled = pooled
        self._engine = engine
        self._blocks = 0
        self._tokens: dict[Request, int] = {}
        # Those whose block has ended, in the Session's open transaction.
        self._until_commit: list[Request] = []
        session.info[_Holder] = self
        for name, listener in _LISTENERS:
            if not event.contains(session, name, listener):
                event.listen(session, name, listener)

    @contextlib.contextmanager
    def holding(self, session: orm.Session, request: Request) -> Iterator[int]:
        self._blocks += 1
        try:
            if session.in_transaction():
                self.join(session.connection())
            with _errors():
                token = request.acquire(self._connection, in_framework=True)
            if request.is_for_permit:
                try:
                    yield token
                finally:
                    with _errors():
                        request.release(self._connection)
                return
            self._tokens[request] = token
            try:
                yield token
                self.check()
            finally:
                self._until_commit.append(request)
        finally:
            self._blocks -= 1
            if not session.in_transaction():
                self.end_transaction(session)

    def join(self, connection: Connection) -> None:
        """Makes the two one waiter, so that a deadlock through both is seen."""
        if connection.engine.pool is self._engine.pool:
            [[name]] = _driver(connection).execute("SELECT lock_self()").fetchall()
            call(self._connection, "lock_join", name)
            # The Session hears of the end only once another thread may have that connection.
            for ending in "commit", "rollback":
                event.listen(connection, ending, self._leave)

    def _leave(self, _: Connection) -> None:
        with contextlib.suppress(sqlite3.Error):
            call(self._connection, "lock_join", None)

    def _stands(self, request: Request) -> bool:
        token = self._tokens[request]
        return bool(call(self._connection, "lock_check", request.name, token, request.site))

    def check(self) -> None:
        with _errors():
            for request in self._tokens:
                if not self._stands(request):
                    raise Killed(f"lockgraph: killed: the lock {request.name!r} was taken away")

    def end_transaction(self, session: orm.Session) -> None:
        if not self._blocks:
            del session.info[_Holder]
            self._pooled.close()
            return
        while self._until_commit:
            request = self._until_commit.pop()
            with contextlib.suppress(sqlite3.Error):
                request.release(self._connection)
            if request in self._tokens and not self._stands(request):
                del self._tokens[request]


def _on_begin(session: orm.Session, transaction: object, connection: Connection) -> None:
    if holder := session.info.get(_Holder):
        holder.join(connection)


def _on_commit(session: orm.Session) -> None:
    if holder := session.info.get(_Holder):
        holder.check()


def _on_end(session: orm.Session, transaction: orm.SessionTransaction) -> None:
    if transaction.parent is None and (holder := session.info.get(_Holder)):
        holder.end_transaction(session)


_LISTENERS: list[tuple[str, Any]] = [
    ("after_begin", _on_begin), ("before_commit", _on_commit), ("after_transaction_end", _on_end)]
