"""What must be locked for a statement, and the SQL that then runs in its place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .catalog import Catalog, Table, UniqueKey
from .selects import LockingSelect, Rewriter, Scope, within
from .statements import QUERY_VERBS, Kind, Mention, Statement, read_target, split_clauses
from .tokens import Node, Nodes, Query, find, identifier, name_of, split, text, word_at

# A transaction that writes more rows of one table than this locks the table instead.
MOST_ROW_LOCKS = 100_000


class Written(NamedTuple):
    """Rows that a statement will change."""

    table: Table
    # Their lock names. None where they cannot be known, and the table is locked instead.
    names: Query | None
    needs_foreign_keys: bool = False


class Plan:
    def __init__(self, statement: Statement, catalog: Catalog) -> None:
        self.tree = statement.tree
        self.target: Table | None = None
        self.written: list[Written] = []
        self.says_replace = False
        self._catalog = catalog
        self._rewriter = Rewriter(catalog, len(self.tree.parameters))
        if statement.kind is Kind.WRITE:
            plain, guarded = self._write(self.tree.nodes)
        elif statement.kind is Kind.LOCKING_READ:
            plain = guarded = self._rewriter.query(self.tree.nodes, {}, is_nested=False)
        else:
            plain = guarded = _without_locking(self.tree.nodes)
        self.selects: list[LockingSelect] = self._rewriter.selects
        self.value_count = self._rewriter.value_count
        self.plain = Query.of(plain)
        # The rows are found under the write lock, so the guard meets others only where the
        # condition is not deterministic, or a program outside the queue has just written.
        self.guarded = self.plain if guarded == plain else Query.of(guarded)

    def _write(self, nodes: Nodes) -> tuple[str, str]:
        prefix, nodes, scope = self._rewriter.with_clause(nodes, {})
        mention = read_target(nodes)
        self.says_replace = "REPLACE" in (word_at(nodes, 0), word_at(nodes, 2))
        table = self.target = mention and self._catalog.table(mention.schema, mention.name)
        if mention and nodes[0].word in ("INSERT", "REPLACE"):
            plain, guarded = self._insert(nodes, mention, scope)
        elif mention and table and not table.is_view:
            plain, guarded = self._change(nodes, mention, table, scope)
        else:
            plain = guarded = self._rewriter.expression(nodes, scope)
        return prefix + plain, prefix + guarded

    def _rewritten(self, nodes: Nodes, scope: Scope) -> list[Node]:
        """With no locking clause left inside, so that a piece can be used twice."""
        return [Node(node.lead, self._rewriter.expression([node._replace(lead="")], scope), "(")
                if node.locks else node for node in nodes]

    def _change(self, nodes: Nodes, mention: Mention, table: Table,
                scope: Scope) -> tuple[str, str]:
        nodes = self._rewritten(nodes, scope)
        words = ("SET", "FROM", "WHERE", "RETURNING", "ORDER", "LIMIT")
        clauses = split_clauses(nodes[mention.end:], words)

        def clause(word: str) -> str:
            return f" {word} {text(clauses[word])}" if word in clauses else ""

        others = text(clauses.get("FROM", []))
        if any(node.word == "JOIN" for node in clauses.get("FROM", [])):
            others = f"({others})"
        rows = (f"FROM {text(nodes[mention.start:mention.end])}{text(clauses[''])}"
                + (others and f", {others}") + clause("WHERE") + clause("ORDER") + clause("LIMIT"))
        if nodes[0].word == "UPDATE" and _replaces(nodes, table) and _sets_unique(clauses, table):
            self.written.append(Written(table, None))
        else:
            self._add(table, f"SELECT {table.row_name(mention.qualifier)} {rows}", scope)

        guard = table.guard(mention.qualifier)
        if nodes[0].word == "UPDATE":
            return text(nodes), _guard_assignments(nodes, guard)
        self._add_cascades(table, mention.qualifier, rows, scope, [])
        if "LIMIT" in clauses:
            return text(nodes), text(nodes)
        # SQLite tests a correlated subquery after the other conditions.
        end = find(nodes, ["RETURNING"])
        start = min(find(nodes, ["WHERE"]), end)
        condition = text(nodes[start + 1:end]) if start < end else "1"
        return text(nodes), (f"{text(nodes[:start])} WHERE ({condition}) AND (SELECT {guard}) "
                             + text(nodes[end:]))

    def _add(self, table: Table, names: str, scope: Scope, *, is_cascade: bool = False) -> None:
        query = within(scope, f"SELECT * FROM ({names}) LIMIT {MOST_ROW_LOCKS + 1}")
        self.written.append(Written(table, Query.of(query), is_cascade))

    def _add_cascades(self, parent: Table, qualifier: str, rows: str, scope: Scope,
                      path: list[str]) -> None:
        """The catalog's triggers guard any beyond a cycle, but wait with the write lock held."""
        for key in self._catalog.references():
            child = self._catalog.table(key.schema, key.child)
            if (child is None or (key.schema, key.parent) != (parent.schema, parent.name)
                    or key.on_delete in ("NO ACTION", "RESTRICT") or key.child in path):
                continue
            parents = _columns(qualifier, key.parent_columns or parent.primary_key)
            referring = _columns(child.sql_name, key.child_columns)
            children = f"FROM {child.sql_name} WHERE ({referring}) IN (SELECT {parents} {rows})"
            self._add(child, f"SELECT {child.row_name(child.sql_name)} {children}", scope,
                      is_cascade=True)
            if key.on_delete == "CASCADE" and len(path) < 4:
                self._add_cascades(child, child.sql_name, children, scope, [*path, key.child])

    def _insert(self, nodes: Nodes, mention: Mention, scope: Scope) -> tuple[str, str]:
        start = find(nodes, (*QUERY_VERBS, "DEFAULT"), mention.end)
        end = next((at for at in range(start, len(nodes)) if nodes[at].word == "RETURNING"
                    or (nodes[at].word, word_at(nodes, at + 1)) == ("ON", "CONFLICT")), len(nodes))
        source = self._rewriter.query(nodes[start:end], scope)
        head, tail = f"{text(nodes[:start])} {source}", self._rewritten(nodes[end:], scope)
        table = self.target
        if table is None or table.is_view:
            return head + text(tail), head + text(tail)
        replaces = _replaces(nodes, table)
        if replaces or any(node.word == "UPDATE" for node in tail):
            if word_at(nodes, start) == "DEFAULT":
                given, source = ["lockgraph"], "VALUES (0)"
            elif start > mention.end:
                given = [name_of(each[0]) for each in split(nodes[mention.end].inside) if each]
            else:
                given = [column.name for column in table.columns.values() if not column.is_hidden]
            for names in _clashes(table, given, source, replaces):
                if names:
                    self._add(table, names, scope)
                elif replaces:
                    self.written.append(Written(table, None))
        return head + text(tail), head + _guard_assignments(tail, table.guard(mention.qualifier))


def _columns(qualifier: str, names: list[str]) -> str:
    return ", ".join(f"{qualifier}.{identifier(name)}" for name in names)


def _replaces(nodes: Nodes, table: Table) -> bool:
    if word_at(nodes, 1) == "OR":
        return word_at(nodes, 2) == "REPLACE"
    return nodes[0].word == "REPLACE" or table.replaces


def _sets_unique(clauses: dict[str, list[Node]], table: Table) -> bool:
    unique = {name for key in table.unique_keys for name, _ in key.parts}
    return None in unique or any(
        name_of(node) in unique for assignment in split(clauses.get("SET", []))
        for target in assignment[:1] for node in target.inside or [target])


def _clashes(table: Table, given: list[str], source: str, replaces: bool) -> Iterator[str | None]:
    """For each unique key, SQL for the rows that the new ones clash with, or None if unknown."""

    def is_new_in(key: UniqueKey) -> bool:
        # A column that is left out is NULL, or a new rowid.
        left_out = [table.columns.get(name) for name, _ in key.parts if name and name not in given]
        return any(column is None or (column.default is None and not column.is_hidden)
                   for column in left_out)

    new = f"WITH lockgraph_new({', '.join(map(identifier, given))}) AS ({source})"
    for key in table.unique_keys:
        if key.terms and not replaces:
            # Where this misses a row, the guard in DO UPDATE meets it.
            same = " AND ".join(f"{term} IN (SELECT {term} FROM lockgraph_new)"
                                for term in key.terms)
            yield (f"{new} SELECT {table.row_name('old')} FROM {table.sql_name} AS old "
                   f"WHERE {same} AND ({key.condition})")
        elif all(name in given for name, _ in key.parts):
            same = " AND ".join(
                f"old.{identifier(name or '')} = new.{identifier(name or '')} "
                f"COLLATE {identifier(collation)}" for name, collation in key.parts)
            yield (f"{new} SELECT {table.row_name('old')} FROM lockgraph_new AS new "
                   f"CROSS JOIN {table.sql_name} AS old ON {same}")
        elif not is_new_in(key):
            yield None


def _guard_assignments(nodes: Nodes, guard: str) -> str:
    """Puts the guard in the first value after each SET, as that is computed for each row."""
    pieces = [node.lead + node.text for node in nodes]
    for at, node in enumerate(nodes):
        if node.word != "SET":
            continue
        ends = (",", "FROM", "WHERE", "RETURNING", "ORDER", "LIMIT", "ON")
        start = find(nodes, ["="], at) + 1
        start += word_at(nodes, start) == "="
        end = find(nodes, ends, start)
        while word_at(nodes, end - 1) == "DISTINCT":
            end = find(nodes, ends, end + 1)
        if start >= end:
            continue
        value = text(nodes[start:end])
        if len(split(nodes[at + 1].inside)) == 1:
            value = f" CASE WHEN {guard} THEN ({value}) END"
        elif word_at(nodes[start].inside, 0) in QUERY_VERBS or not nodes[start].inside:
            value = f" (SELECT * FROM {value} WHERE {guard})"
        else:
            first, *rest = map(text, split(nodes[start].inside))
            value = f" (CASE WHEN {guard} THEN ({first}) END, {','.join(rest)})"
        pieces[start:end] = [value] + [""] * (end - start - 1)
    return "".join(pieces)


def _without_locking(nodes: Nodes) -> str:
    kept, is_locking = [], False
    for node in nodes:
        is_locking = (node.word == "FOR" and node.locks) or (is_locking and node.word != "LIMIT")
        if not is_locking:
            kept.append(node.lead + (f"({_without_locking(node.inside)})" if node.locks
                                     else node.text))
    return "".join(kept)
