"""Django's own calls that would write first and need a row afterwards, and so could deadlock.

The application cannot change their order. These wrappers add what a lone caller needs to wait.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connections, router, transaction
from django.db.models import QuerySet, sql
from django.db.models.deletion import Collector

from .._dbapi import Connection

_KEYS_IN_QUERY = 200
# Each time, another has made the row and yet another has deleted it.
_MOST_LOOKS = 5


def _yet_to_write(alias: str) -> Connection | None:
    connection = connections[alias].connection
    return connection if isinstance(connection, Connection) and not connection.is_writing else None


def _rows_to_change(collector: Any) -> Iterator[Any]:
    """Parents first, which is how applications lock them."""
    groups = list(collector.data.values())
    query_sets = list(collector.fast_deletes)
    for updated in collector.field_updates.values():
        for rows in updated:
            (query_sets if isinstance(rows, QuerySet) else groups).append(rows)
    for instances in filter(None, map(list, groups)):
        keys = [instance.pk for instance in instances]
        for at in range(0, len(keys), _KEYS_IN_QUERY):
            yield QuerySet(type(instances[0])).filter(pk__in=keys[at:at + _KEYS_IN_QUERY])
    yield from query_sets


def _locking_rows_first(delete: Callable[..., Any]) -> Callable[..., Any]:
    """The children go first, and even a DELETE of none of them takes SQLite's write lock."""
    @functools.wraps(delete)
    def wrapper(collector: Any) -> Any:
        database = connections[collector.using]
        if database.vendor != "sqlite":
            return delete(collector)
        database.ensure_connection()
        connection = _yet_to_write(collector.using)
        if connection is None:
            return delete(collector)
        with transaction.atomic(using=collector.using, savepoint=False):
            for rows in _rows_to_change(collector):
                query = rows.query.chain(sql.DeleteQuery)
                with contextlib.suppress(EmptyResultSet), database.wrap_database_errors:
                    text, parameters = query.get_compiler(collector.using).as_sql()
                    connection.lock_rows_of(text % (("?",) * len(parameters)), parameters)
            return delete(collector)

    return wrapper


def _creating_in_turn(get_or_create: Callable[..., Any]) -> Callable[..., Any]:
    """An INSERT that loses the race keeps SQLite's write lock, and then the row is locked."""
    @functools.wraps(get_or_create)
    def wrapper(rows: Any, defaults: Any = None, **lookups: Any) -> Any:
        alias = rows._db or router.db_for_write(rows.model, **rows._hints)
        connection = rows.query.select_for_update and _yet_to_write(alias)
        if connection:
            locking, plain = rows.using(alias), rows.using(alias)
            plain.query.select_for_update = False
            for _ in range(_MOST_LOOKS):
                with contextlib.suppress(rows.model.DoesNotExist):
                    return locking.get(**lookups), False
                with connections[alias].wrap_database_errors:
                    if connection.take_turn_unless(plain.filter(**lookups).exists):
                        break
        return get_or_create(rows, defaults, **lookups)

    return wrapper


def install() -> None:
    Collector.delete = _locking_rows_first(Collector.delete)
    QuerySet.get_or_create = _creating_in_turn(QuerySet.get_or_create)
