"""SQLAlchemy's pysqlite dialect, over a connection that knows FOR UPDATE."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine, event, exc
from sqlalchemy.dialects.postgresql.base import PGCompiler
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from .._dbapi import Connection, factory_with
from .._dbapi.catalog import PRIVATE_SCHEMA

# Whether each level keeps a snapshot. Like PostgreSQL, it gives more than some of them ask for.
_LEVELS = {"READ COMMITTED": False, "READ UNCOMMITTED": False, "AUTOCOMMIT": False,
           "REPEATABLE READ": True, "SERIALIZABLE": True}


class Compiler(SQLiteCompiler):
    for_update_clause: Any = PGCompiler.for_update_clause


class Dialect(SQLiteDialect_pysqlite):
    driver = "lockgraph"
    supports_statement_cache = True
    statement_compiler = Compiler

    def connect(self, *cargs: Any, **cparams: Any) -> Any:
        cparams["factory"] = factory_with(cparams.get("factory"))
        return super().connect(*cargs, **cparams)

    def on_connect(self) -> Callable[[Any], None]:
        add_functions: Any = super().on_connect()

        def set_up(connection: Any) -> None:
            if not isinstance(connection, Connection):
                raise exc.ArgumentError(
                    "sqlite+lockgraph must open its own connections. In place of creator=, use "
                    'connect_args= or a listener for the "connect" event.')
            add_functions(connection)

        return set_up

    @classmethod
    def engine_created(cls, engine: Engine) -> None:
        event.listen(engine, "checkout", _refuse_inherited)

    def get_isolation_level_values(self, dbapi_connection: Any) -> Any:
        return list(_LEVELS)

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return "SERIALIZABLE" if dbapi_connection.keeps_snapshot else "READ COMMITTED"

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.isolation_level = None
        dbapi_connection.keeps_snapshot = _LEVELS[level]
        dbapi_connection.isolation_level = None if level == "AUTOCOMMIT" else ""

    def get_schema_names(self, connection: Any, **kw: Any) -> Any:
        names: Any = super().get_schema_names
        return [name for name in names(connection, **kw) if name != PRIVATE_SCHEMA]


def _refuse_inherited(connection: Connection, *_: object) -> None:
    if connection.is_inherited:
        raise exc.DisconnectionError("it was opened before a fork")
