"""sqlite3 with PostgreSQL's row locks, which the Django back end and the SQLAlchemy dialect share.

`tokens` and `statements` read SQL, `catalog` reads the schema, and `plans` makes of both the
queries that find a statement's rows. `row_locks` runs those and locks the rows. `connection` and
`cursor` put it all behind the DB-API.
"""

from .connection import Connection, factory_with
from .cursor import Cursor

__all__ = ["Connection", "Cursor", "factory_with"]
