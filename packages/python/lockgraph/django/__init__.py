"""The Django back end: `"ENGINE": "lockgraph.django"`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, OperationalError, connections

from .._dbapi import Connection
from .._holding import Request, both_classes, holding, mode_for
from ..errors import Error

__all__ = ["lock"]


@contextlib.contextmanager
def lock(name: str | bytes | int, *, mode: str = "X", timeout_ms: float | None = None,
         site: str | None = None, permits: int | None = None,
         using: str | None = None) -> Iterator[int]:
    """Holds a named lock for the block, and gives its fencing token.

    Where the block ends inside `atomic()`, the lock stays until that transaction has ended too.
    """
    database = connections[using or DEFAULT_DB_ALIAS]
    database.ensure_connection()
    if not isinstance(database.connection, Connection):
        raise ImproperlyConfigured(
            f'lockgraph.django.lock() needs "ENGINE": "lockgraph.django" for {database.alias!r}.')
    database.validate_thread_sharing()
    request = Request(name, mode_for(mode, permits), timeout_ms, site)
    with holding(database.connection, request, _errors) as token, database.kept_open():
        yield token


@contextlib.contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise both_classes(OperationalError, type(error))(*error.args) from error
