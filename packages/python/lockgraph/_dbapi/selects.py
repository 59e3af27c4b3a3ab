"""Turns each SELECT with a locking clause into plain SQL, and the queries that find its rows.

The SELECT keeps its place in the statement, but sees only the rows that were locked for it. So it
reads them again after any wait, and drops those that no longer match.
"""

from __future__ import annotations

import sqlite3
from typing import NamedTuple

from .catalog import Catalog, Table
from .statements import (QUERY_VERBS, Joined, LockingClause, Waiting, read_locking_clause,
                         read_mention, split_clauses, split_joins, split_with)
from .tokens import (Node, Nodes, Query, find, identifier, name_of, parameter, split, text,
                     word_at)

_REFUSED = {"GROUP": "GROUP BY clause", "HAVING": "HAVING clause",
            **dict.fromkeys(["UNION", "INTERSECT", "EXCEPT"], "UNION/INTERSECT/EXCEPT")}
_CLAUSES = ("SELECT", "FROM", "WHERE", "ORDER", "LIMIT", *_REFUSED)

# The common table expressions that a piece of SQL can see: each one's name and definition.
Scope = dict[str, str]


def refusal(what: str) -> sqlite3.NotSupportedError:
    return sqlite3.NotSupportedError(f"FOR UPDATE and FOR SHARE are not allowed with {what}")


def within(scope: Scope, query: str) -> str:
    return f"WITH {', '.join(scope.values())} {query}" if scope else query


class Source(NamedTuple):
    """A table whose rows a SELECT locks."""

    table: Table
    qualifier: str
    clause: LockingClause
    # SQL for its rowid, where every row of the result has one.
    rowid: str | None


class LockingSelect(NamedTuple):
    sources: list[Source]
    # In the SELECT's order: each row's identity, its rowid, and a lock name for each source.
    candidates: Query
    # How many rows it gives from the locked ones.
    recount: Query
    # Its limit and offset.
    bounds: Query | tuple[int, int]
    # Gives a row if it is an aggregate.
    aggregate_probe: Query | None
    is_ordered: bool
    is_nested: bool
    # The first of its three values: the candidates' limit, and JSON of the identities and rowids.
    first_value: int


class Rewriter:
    def __init__(self, catalog: Catalog, value_count: int) -> None:
        self.catalog = catalog
        self.value_count = value_count
        # Inner ones first, as the queries of the outer ones contain them.
        self.selects: list[LockingSelect] = []

    def expression(self, nodes: Nodes, scope: Scope) -> str:
        return "".join([node.lead + (f"({self.query(node.inside, scope)})"
                                     if node.locks and node.inside else node.text)
                        for node in nodes])

    def with_clause(self, nodes: Nodes, scope: Scope) -> tuple[str, Nodes, Scope]:
        """The clause itself, what follows it, and what that can see."""
        definitions, rest = split_with(nodes)
        own: Scope = {}
        for definition in definitions:
            own[name_of(definition[0])] = self.expression(definition, {**scope, **own})
        return within(own, ""), rest, {**scope, **own}

    def query(self, nodes: Nodes, scope: Scope, inherited: LockingClause | None = None, *,
              is_nested: bool = True) -> str:
        """`inherited` is the clause of a SELECT that has this one in its FROM."""
        prefix, nodes, scope = self.with_clause(nodes, scope)
        clauses = split_clauses(nodes, _CLAUSES)
        if word_at(nodes, 0) != "SELECT" or not (inherited or "FOR" in clauses):
            return prefix + self.expression(nodes, scope)
        locking = [inherited] if inherited else []
        for written in split(clauses.get("FOR", []), "FOR")[1:]:
            clause = read_locking_clause(written)
            if clause is None:
                raise sqlite3.OperationalError(f'near "FOR{text(written)}": syntax error')
            locking.append(clause)
        return prefix + self._select(clauses, scope, locking, is_nested)

    def _select(self, clauses: dict[str, list[Node]], scope: Scope, locking: list[LockingClause],
                is_nested: bool) -> str:
        outputs = [*clauses["SELECT"], *clauses.get("ORDER", [])]
        for word, what in _REFUSED.items():
            if word in clauses:
                raise refusal(what)
        if word_at(outputs, 0) == "DISTINCT":
            raise refusal("DISTINCT clause")
        if _has_window(outputs):
            raise refusal("window functions")

        tables = _From(self, scope, locking, clauses.get("WHERE", []))
        joins = tables.rewrite(clauses.get("FROM", []))
        tables.check_names()
        columns, where, order, limit = (self.expression(clauses.get(word, []), scope)
                                        for word in ("SELECT", "WHERE", "ORDER", "LIMIT"))
        body = f"{joins and ' FROM '}{joins} WHERE ({where if 'WHERE' in clauses else 1})"
        order = order and f" ORDER{order}"
        tail = order + (limit and f" LIMIT {limit}")
        if not tables.sources:
            return f"SELECT {columns}{body}{tail}"

        first = self.value_count
        self.value_count += 3
        names = [source.table.row_name(source.qualifier) for source in tables.sources]
        rowid = next((source.rowid for source in tables.sources if source.rowid), None)
        only_locked = f" AND {rowid} IN {_members(first + 2)}" if rowid else ""
        if rowid and len(names) == 1 and tables.sources[0].table.is_keyed_by_rowid:
            identity = rowid
        else:
            identity = " || ',' || ".join(each.table.identity(each.qualifier)
                                          for each in tables.sources)
            only_locked += f" AND {identity} IN {_members(first + 1)}"

        # The columns stay, as the other clauses can refer to them by name or number.
        keys = {f"lockgraph_{at}": key for at, key in enumerate([identity, rowid or "0", *names])}
        labelled = ", ".join(f"{key} AS {label}" for label, key in keys.items())
        candidates = (f"SELECT {', '.join(keys)} FROM "
                      f"(SELECT {columns}, {labelled}{body}{order} LIMIT {parameter(first)})")
        count = f"SELECT count(*) FROM (SELECT {columns}{body}{only_locked})"
        probe = None
        if any(node.word == "(" for node in outputs):
            probe = Query.of(within(scope, f"SELECT {columns} FROM {joins} WHERE 0{order}"))
        self.selects.append(LockingSelect(
            tables.sources, Query.of(within(scope, candidates)), Query.of(within(scope, count)),
            _read_bounds(clauses.get("LIMIT", []), scope), probe, bool(tail), is_nested, first))
        return f"SELECT {columns}{body}{only_locked}{tail}"


def _members(value: int) -> str:
    return f"(SELECT value FROM json_each({parameter(value)}))"


def _has_window(nodes: Nodes) -> bool:
    return any((node.word == "OVER" and word_at(nodes, at - 1) == "(")
               or (word_at(node.inside, 0) not in QUERY_VERBS and _has_window(node.inside))
               for at, node in enumerate(nodes))


def _mentions(nodes: Nodes, alias: str) -> bool:
    return any((word_at(nodes, at + 1) == "." and name_of(node) == alias)
               or _mentions(node.inside, alias) for at, node in enumerate(nodes))


def _read_bounds(nodes: Nodes, scope: Scope) -> Query | tuple[int, int]:
    if not nodes:
        return -1, 0
    at = find(nodes, (",", "OFFSET"))
    limit, offset = text(nodes[:at]).strip(), text(nodes[at + 1:]).strip() or "0"
    if word_at(nodes, at) == ",":
        limit, offset = offset, limit
    if limit.isdecimal() and offset.isdecimal():
        return int(limit), int(offset)
    return Query.of(within(scope, f"SELECT CAST(({limit}) AS INT), CAST(({offset}) AS INT)"))


class _From:
    """Finds the tables of one FROM clause that its locking clauses cover."""

    def __init__(self, rewriter: Rewriter, scope: Scope, locking: list[LockingClause],
                 where: Nodes) -> None:
        self._rewriter, self._scope, self._locking, self._where = rewriter, scope, locking, where
        self._aliases: set[str] = set()
        self.sources: list[Source] = []

    def rewrite(self, nodes: Nodes, is_nullable: bool = False, is_nested: bool = False) -> str:
        return "".join(
            text(item.operator)
            + self._item(item._replace(is_nullable=item.is_nullable or is_nullable), is_nested)
            for item in split_joins(nodes))

    def check_names(self) -> None:
        for name in {name for clause in self._locking for name in clause.of} - self._aliases:
            raise sqlite3.ProgrammingError(
                f'relation "{name}" in FOR UPDATE clause not found in FROM clause')

    def _item(self, item: Joined, is_nested: bool) -> str:
        nodes, rewriter = item.nodes, self._rewriter
        mention = read_mention(nodes, 0, needs_as=False)
        if mention is None or word_at(nodes, 1) == "(":
            return rewriter.expression(nodes, self._scope)
        if nodes[0].word == "(":
            inside = nodes[0].inside
            if word_at(inside, 0) in QUERY_VERBS:
                inner = rewriter.query(inside, self._scope, self._clause(mention.alias, item))
            else:
                inner = self.rewrite(inside, item.is_nullable, is_nested=True)
            return f"{nodes[0].lead}({inner}){rewriter.expression(nodes[1:], self._scope)}"

        self._aliases.add(mention.alias)
        is_cte = mention.schema is None and mention.name in self._scope
        table = None if is_cte else rewriter.catalog.table(mention.schema, mention.name)
        clause = table and self._clause(mention.alias, item)
        if table and clause:
            if table.is_view:
                raise refusal(f'the view "{table.name}": select from its tables')
            # Older versions of SQLite hide the rowid of a table in parentheses.
            has_rowid = table.rowid in table.columns or (table.rowid and not is_nested)
            rowid = f"{mention.qualifier}.{identifier(table.rowid or '')}"
            self.sources.append(Source(table, mention.qualifier, clause,
                                       rowid if has_rowid and not item.is_nullable else None))
        return rewriter.expression(nodes, self._scope)

    def _clause(self, alias: str, item: Joined) -> LockingClause | None:
        self._aliases.add(alias)
        covering = [clause for clause in self._locking if not clause.of or alias in clause.of]
        if not covering:
            return None
        # PostgreSQL allows it where a condition on that side makes the join an inner one.
        if item.is_nullable and not _mentions(self._where, alias):
            raise sqlite3.NotSupportedError(
                "FOR UPDATE cannot be applied to the nullable side of an outer join")
        return LockingClause(all(clause.is_shared for clause in covering),
                             Waiting(max(clause.waiting for clause in covering)))
