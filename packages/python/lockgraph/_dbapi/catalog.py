"""A connection's tables: their keys, the names of their locks, and what else writes to them."""

from __future__ import annotations

import contextlib
import decimal
import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .statements import WRITING_VERBS, read_target
from .tokens import Tree, find, fold, identifier, literal, split, text, word_at

# Runs one statement with these parameters, and gives its rows.
Rows = Callable[..., "list[Any]"]

# What a plain UPDATE or DELETE takes on a row. It conflicts with FOR UPDATE and FOR SHARE, but not
# with itself: SQLite's write lock keeps writers apart, and a second queue could deadlock with it.
WRITER_MODE = "IX"
PRIVATE_SCHEMA = "lockgraph_private"
_LONGEST_NAME = 1024
_REPLACES = re.compile(r"\bCONFLICT\s+REPLACE\b", re.IGNORECASE)
_OUR_TRIGGERS = "type = 'trigger' AND name GLOB 'lockgraph:*'"


def spell_real(value: float) -> str:
    """As the extension does: a whole number plainly, any other in its shortest form."""
    if abs(value) == float("inf"):
        return repr(value)
    if value.is_integer() and -2 ** 63 <= value < 2 ** 63:
        return str(int(value))
    digits = decimal.Decimal(repr(value)).normalize()
    mantissa, exponent = f"{digits:e}".split("e")
    fixed = str(int(value)) if value.is_integer() else f"{digits:f}"
    return min(fixed, f"{mantissa}e{int(exponent):+03}", key=len)


class Column(NamedTuple):
    name: str
    is_nullable: bool
    default: str | None
    # From 1, or 0 for none.
    place_in_key: int
    is_hidden: bool


class UniqueKey(NamedTuple):
    # Each column, or None for an expression, with its collation.
    parts: list[tuple[str | None, str]]
    is_primary: bool
    ends_with_rowid: bool
    # SQL for each part, and for the rows that the index has. Only where a part is an expression.
    terms: tuple[str, ...] = ()
    condition: str = "1"


class Table:
    def __init__(self, rows: Rows, paths: dict[str, str], schema: str, name: str,
                 sql: str) -> None:
        self._rows = rows
        self.schema, self.name = schema, name
        self.sql_name = f"{identifier(schema)}.{identifier(name)}"
        self.is_view = sql.startswith("CREATE VIEW")
        self.is_virtual = sql.startswith("CREATE VIRTUAL")
        self.replaces = bool(_REPLACES.search(sql))
        self.write_lock = write_lock_of(paths[schema])
        self._label = f"{_file_label(paths, schema)}.{name}"
        self.lock_name = f"table:{self._label}".encode()[:_LONGEST_NAME]

    def _pragma(self, pragma: str, name: str) -> list[Any]:
        return self._rows(f"PRAGMA {identifier(self.schema)}.{pragma}({identifier(name)})")

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        return {fold(name): Column(fold(name), not not_null, default, place, bool(hidden))
                for _, name, _, not_null, default, place, hidden
                in self._pragma("table_xinfo", self.name)}

    @functools.cached_property
    def _unique_indexes(self) -> list[tuple[str, bool]]:
        return [(name, origin == "pk")
                for _, name, is_unique, origin, _ in self._pragma("index_list", self.name)
                if is_unique]

    def _read_index(self, index: str, is_primary: bool) -> UniqueKey:
        parts = self._pragma("index_xinfo", index)
        key = UniqueKey([(name and fold(name), collation)
                         for _, _, name, _, collation, is_key in parts if is_key],
                        is_primary, parts[-1][1] == -1)
        if all(name for name, _ in key.parts):
            return key
        [[sql]] = self._rows(f"SELECT sql FROM {identifier(self.schema)}.sqlite_master "
                             "WHERE type = 'index' AND name = ?", [index])
        nodes = Tree(sql).nodes
        at = find(nodes, ["("])
        terms = [term[:find(term, ("ASC", "DESC"))] for term in split(nodes[at].inside)]
        return key._replace(terms=tuple(f"({text(term)})" for term in terms),
                            condition=text(nodes[at + 2:]) or "1")

    @functools.cached_property
    def _primary_index(self) -> UniqueKey | None:
        return next((self._read_index(*index) for index in self._unique_indexes if index[1]), None)

    @functools.cached_property
    def unique_keys(self) -> list[UniqueKey]:
        keys = [self._read_index(*index) for index in self._unique_indexes]
        return [UniqueKey([(self.rowid, "BINARY")], False, True), *keys] if self.rowid else keys

    @functools.cached_property
    def primary_key(self) -> list[str]:
        return [column.name for column in sorted(self.columns.values(), key=_place_in_key)
                if column.place_in_key]

    @functools.cached_property
    def is_keyed_by_rowid(self) -> bool:
        return self._primary_index is None

    @functools.cached_property
    def rowid(self) -> str | None:
        """A column that gives it, or None for a table without one."""
        if self._primary_index and not self._primary_index.ends_with_rowid:
            return None
        if self.is_keyed_by_rowid and self.primary_key and not self.is_virtual:
            return self.primary_key[0]
        return next((name for name in ("rowid", "_rowid_", "oid") if name not in self.columns),
                    "rowid")

    def row_name(self, qualifier: str) -> str:
        """SQL for the name of a row's lock, the one that row-locked tables use."""
        prefix = literal(f"row:{self._label}:")
        rowid = f"{qualifier}.{identifier(self.rowid or '')}"
        if self._primary_index is None:
            key = rowid
            if len(prefix) < _LONGEST_NAME // 5:
                return f"({prefix} || {key})"
        else:
            parts = self._primary_index.parts
            key = " || ',' || ".join(_spell(f"{qualifier}.{identifier(name or '')}", collation)
                                     for name, collation in parts)
            if self.rowid and any(self.columns[name or ""].is_nullable for name, _ in parts):
                key = f"coalesce({key}, 'rowid=' || {rowid})"
        return f"substr(CAST({prefix} || {key} AS BLOB), 1, {_LONGEST_NAME})"

    def identity(self, qualifier: str) -> str:
        """SQL for text that tells rows apart, which their locks' names need not."""
        parts = self._primary_index.parts if self._primary_index else []
        names = [name or "" for name, _ in parts]
        if self.rowid and (not names or any(self.columns[name].is_nullable for name in names)):
            names.append(self.rowid)
        columns = [f"{qualifier}.{identifier(name)}" for name in names]
        return " || ',' || ".join(f"typeof({each}) || hex({_spell(each, 'BINARY')})"
                                  for each in columns)

    def clash_guards(self) -> Iterator[str]:
        """For a trigger, SQL that guards the rows which a REPLACE would remove for NEW."""
        new = ", ".join(f"NEW.{name} AS {name}" for name in map(identifier, self.columns))
        for key in self.unique_keys:
            same = [f"{term} = (SELECT {term} FROM (SELECT {new}))" for term in key.terms] or [
                f"{identifier(name or '')} = NEW.{identifier(name or '')} "
                f"COLLATE {identifier(collation)}" for name, collation in key.parts]
            yield (f"SELECT {self.guard(identifier(self.name))} FROM {self.sql_name} "
                   f"WHERE {' AND '.join(same)} AND ({key.condition})")

    def guard(self, qualifier: str) -> str:
        """SQL that locks a row as it is written, and fails the statement if it cannot at once."""
        cases = [
            f"WHEN NOT lock_try_xact({name}, 0, '{WRITER_MODE}') THEN lockgraph_blocked({name})"
            for name in (f"x'{self.lock_name.hex()}'", self.row_name(qualifier))]
        return f"CASE {' '.join(cases)} ELSE 1 END"


def _file_label(paths: dict[str, str], schema: str) -> str:
    """The same under whatever name the file is attached."""
    if not paths[schema]:
        return schema
    # On Windows, SQLite keeps the letter case that the file was opened with.
    path, main = (each and os.path.realpath(each) for each in (paths[schema], paths["main"]))
    if path == main:
        return "main"
    folder = os.path.dirname(main) or "/"
    on_one_drive = os.path.splitdrive(path)[0] == os.path.splitdrive(folder)[0]
    return os.path.splitext(os.path.relpath(path, folder) if on_one_drive else path)[0]


def _place_in_key(column: Column) -> int:
    return column.place_in_key


def _spell(column: str, collation: str) -> str:
    # With ICU, lower() changes more letters than NOCASE does.
    as_text = {"nocase": "lockgraph_fold({})", "rtrim": "rtrim({})"}.get(fold(collation), "{}")
    return (f"CASE typeof({column}) WHEN 'text' THEN {as_text.format(column)} "
            f"WHEN 'real' THEN lockgraph_spell_real({column}) "
            f"WHEN 'blob' THEN 'x''' || lower(hex({column})) || '''' ELSE {column} END")


def write_lock_of(path: str) -> str | None:
    """The write queue's name for SQLite's write lock on a file."""
    return f"sqlite:write:{path}" if path else None


class Reference(NamedTuple):
    """A foreign key with an action."""

    schema: str
    child: str
    parent: str
    child_columns: list[str]
    # Empty for the primary key.
    parent_columns: list[str]
    on_delete: str


class Catalog:
    """What is known of the schema. Each transaction checks that nobody has changed it."""

    def __init__(self, rows: Rows, on_change: Callable[[], None]) -> None:
        self._rows = rows
        self._on_change = on_change
        self._versions: list[object] | None = None
        self._has_triggers = False
        self.forget()

    def forget(self) -> None:
        self._versions = None
        self._known_paths: dict[str, str] | None = None
        self._known_references: list[Reference] | None = None
        self._tables: dict[tuple[str | None, str], Table] = {}
        self._on_change()

    def _paths(self) -> dict[str, str]:
        """Of each schema, in the order in which SQLite looks for a table."""
        if self._known_paths is None:
            paths = {fold(schema): path for _, schema, path in self._rows("PRAGMA database_list")
                     if schema != PRIVATE_SCHEMA}
            self._known_paths = {"temp": "", **paths} if "temp" in paths else paths
        return self._known_paths

    def _shared_schemas(self) -> list[str]:
        return [schema for schema in self._paths() if schema != "temp"]

    def _read_versions(self) -> list[object]:
        return [self._rows(f"PRAGMA {identifier(schema)}.schema_version")
                for schema in self._shared_schemas()]

    def before_transaction(self) -> None:
        versions = self._read_versions()
        if versions != self._versions:
            if self._versions is not None:
                self.forget()
            self._guard_indirect_writes()
            self._versions = versions

    def after_rollback(self) -> None:
        # Only a transaction that changed the schema has no versions.
        if self._versions is None:
            self.forget()

    def table(self, schema: str | None, name: str) -> Table | None:
        """None for one that is missing, or that no other connection can see."""
        if (schema, name) not in self._tables:
            for each in self._paths():
                found = schema in (None, each) and self._rows(
                    f"SELECT sql FROM {identifier(each)}.sqlite_master WHERE name = ? "
                    "COLLATE NOCASE AND type IN ('table', 'view')", [name])
                if found:
                    [[sql]] = found
                    self._tables[schema, name] = Table(self._rows, self._paths(), each, name, sql)
                    break
        table = self._tables.get((schema, name))
        return table if table and table.schema != "temp" else None

    def references(self) -> list[Reference]:
        if self._known_references is None:
            self._known_references = [reference for schema in self._shared_schemas()
                                      for reference in self._read_references(schema)]
        return self._known_references

    def _read_references(self, schema: str) -> Iterator[Reference]:
        for [child] in self._rows(
                f"SELECT name FROM {identifier(schema)}.sqlite_master WHERE type = 'table' AND "
                "(sql LIKE '%references%on%delete%' OR sql LIKE '%references%on%update%')"):
            found: dict[int, Reference] = {}
            for number, _, parent, source, target, on_update, on_delete, _ in self._rows(
                    f"PRAGMA {identifier(schema)}.foreign_key_list({identifier(child)})"):
                if {on_update, on_delete} - {"NO ACTION", "RESTRICT"}:
                    reference = found.setdefault(
                        number, Reference(schema, fold(child), fold(parent), [], [], on_delete))
                    reference.child_columns.append(source)
                    reference.parent_columns.extend([target] if target else [])
            yield from found.values()

    def _written_by_triggers(self) -> Iterator[tuple[Table | None, bool]]:
        """Each with whether the trigger says REPLACE."""
        for schema in self._paths():
            for [sql] in self._rows(f"SELECT sql FROM {identifier(schema)}.sqlite_master "
                                    f"WHERE type = 'trigger' AND NOT ({_OUR_TRIGGERS})"):
                nodes = Tree(sql).nodes
                for at, node in enumerate(nodes):
                    if node.word in WRITING_VERBS and word_at(nodes, at - 1) in ("BEGIN", ";"):
                        if target := read_target(nodes, at):
                            yield (self.table(None if schema == "temp" else schema, target.name),
                                   "REPLACE" in (node.word, word_at(nodes, at + 2)))

    def _guard_indirect_writes(self) -> None:
        """Puts temporary triggers on the tables that triggers and foreign keys change.

        No reading of a statement can tell which rows those are. This has to be done between
        transactions, or it would count as their first write.
        """
        tables = [self.table(each.schema, each.child) for each in self.references()]
        # When a trigger's write is a REPLACE. The statement that fires it can make it one.
        replaces: dict[str, str] = {}
        for table, says_so in self._written_by_triggers():
            tables.append(table)
            if table and replaces.get(table.sql_name) != "1":
                replaces[table.sql_name] = ("1" if says_so or table.replaces
                                            else "lockgraph_is_replacing()")
        guarded = {table.sql_name: table for table in tables
                   if table and not (table.is_view or table.is_virtual)}
        if not (guarded or self._has_triggers) or self._rows("PRAGMA query_only")[0][0]:
            return
        self._drop_triggers()
        self._has_triggers = True
        for table in guarded.values():
            own = [f"SELECT {table.guard('OLD')}"]
            clashes = [f"{guard} AND {replaces[table.sql_name]}" for guard in table.clash_guards()
                       if table.sql_name in replaces]
            for event, steps in ("INSERT", clashes), ("UPDATE", own + clashes), ("DELETE", own):
                name = identifier(f"lockgraph:{event}:{table.schema}.{table.name}")
                if steps:
                    self._rows(f"CREATE TEMP TRIGGER {name} BEFORE {event} ON {table.sql_name} "
                               f"WHEN NOT lockgraph_has_table(x'{table.lock_name.hex()}') "
                               f"BEGIN {'; '.join(steps)}; END")

    def _drop_triggers(self) -> None:
        listing = f"SELECT name FROM temp.sqlite_master WHERE {_OUR_TRIGGERS}"
        for [name] in self._rows(listing):
            self._rows(f"DROP TRIGGER IF EXISTS temp.{identifier(name)}")
        # SQLite cannot drop a trigger whose table another connection has dropped, and yet it
        # would make the next ALTER TABLE fail.
        if self._rows(listing):
            with contextlib.ExitStack() as restore:
                self._rows("PRAGMA writable_schema = ON")
                restore.callback(self._rows, "PRAGMA writable_schema = OFF")
                self._rows(f"DELETE FROM temp.sqlite_master WHERE {_OUR_TRIGGERS}")
