"""Django's SQLite back end, over a connection that knows FOR UPDATE."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from django.core.management.commands import migrate
from django.db import connections
from django.db.backends.sqlite3 import base, creation, features

from .._dbapi import Cursor, factory_with
from . import lock, several_writes

MIGRATION_LOCK = "django:migrate"


class DatabaseFeatures(features.DatabaseFeatures):
    has_select_for_update = True
    has_select_for_update_nowait = True
    has_select_for_update_skip_locked = True
    has_select_for_update_of = True
    has_select_for_no_key_update = True


class DatabaseCreation(creation.DatabaseCreation):
    """Tests get a file, as connections to a database in memory cannot wait for each other."""

    def _get_test_db_name(self) -> Any:
        settings = self.connection.settings_dict
        if not settings["TEST"]["NAME"] and not self.is_in_memory_db(settings["NAME"]):
            path = Path(str(settings["NAME"]).removeprefix("file:").partition("?")[0])
            settings["TEST"]["NAME"] = str(path.with_name(f"test_{path.name}"))
        return super()._get_test_db_name()

    def test_db_signature(self) -> Any:
        self._get_test_db_name()
        return super().test_db_signature()

    def _clone_test_db(self, *arguments: Any, **options: Any) -> None:
        # It copies the file alone, so nothing may be left in the WAL.
        with self.connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        super()._clone_test_db(*arguments, **options)

    def _destroy_test_db(self, test_database_name: Any, verbosity: int) -> None:
        super()._destroy_test_db(test_database_name, verbosity)
        if test_database_name and not self.is_in_memory_db(test_database_name):
            for suffix in "-wal", "-shm", "-locks", "-locks-durable", "-locks-history":
                Path(f"{test_database_name}{suffix}").unlink(missing_ok=True)

    def setup_worker_connection(self, _worker_id: int) -> None:
        if self.connection.is_in_memory_db():
            super().setup_worker_connection(_worker_id)
        else:
            # SQLite's own would move a spawned worker into memory.
            super(creation.DatabaseCreation, self).setup_worker_connection(_worker_id)


class CursorWrapper(base.SQLiteCursorWrapper, Cursor):
    pass


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures
    creation_class = DatabaseCreation
    connection: Any
    _lock_blocks = 0

    def get_connection_params(self) -> dict[str, Any]:
        parameters = super().get_connection_params()
        return {**parameters, "factory": factory_with(parameters.get("factory"))}

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        if self.transaction_mode:
            connection.begin_statement = f"BEGIN {self.transaction_mode}"
        return connection

    def ensure_connection(self) -> None:
        if self.connection is not None and self.connection.is_inherited:
            self._lock_blocks = 0
            self.close()
        super().ensure_connection()

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor(CursorWrapper)

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        """Closing the connection would free its locks."""
        self._lock_blocks += 1
        try:
            yield
        finally:
            self._lock_blocks = max(self._lock_blocks - 1, 0)

    def close(self) -> None:
        if self.in_atomic_block or not self._lock_blocks:
            super().close()


def _one_at_a_time(handle: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(handle)
    def locked(command: object, *arguments: Any, **options: Any) -> Any:
        if not isinstance(connections[options["database"]], DatabaseWrapper):
            return handle(command, *arguments, **options)
        with lock(MIGRATION_LOCK, timeout_ms=-1, using=options["database"]):
            return handle(command, *arguments, **options)

    return locked


# Django tells a back end when `migrate` starts, but not when it ends or fails, and only an
# installed application can replace a command.
migrate.Command.handle = _one_at_a_time(migrate.Command.handle)
several_writes.install()
