"""What kind a statement is, and its clauses. It reads no more of SQL than locking needs."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Collection
from typing import NamedTuple

from .tokens import SPACE, Node, Nodes, Tree, find, name_of, split, text, word_at

WRITING_VERBS = ("INSERT", "REPLACE", "UPDATE", "DELETE")
QUERY_VERBS = ("SELECT", "VALUES", "WITH")
_JOIN_WORDS = ("NATURAL", "LEFT", "RIGHT", "FULL", "OUTER", "INNER", "CROSS")
_FIRST_WORDS = re.compile(rf"{SPACE}(?:;{SPACE})*(\w*){SPACE}(\w*)", re.DOTALL)
_MAY_LOCK = re.compile(r"\bfor\b", re.IGNORECASE)
_MAY_CHANGE_ROWS = re.compile(r"\b(?:for|update|replace)\b", re.IGNORECASE)
_INSERT_HEAD = re.compile(r'INSERT (?:OR \w+ )?INTO (?:(?:\w+|"[^"]+")\.)?(?:\w+|"[^"]+")(?= \()')
_LOCK_CALL = re.compile(r"\b(?:lock_\w+|pg_\w*advisory\w+|get_lock)(?=\s*\()", re.IGNORECASE)
_WAITS = re.compile(r"lock_acquire|lock_wait|pg_advisory_(xact_)?lock|get_lock")
_LONGEST_CACHED = 10_000


class Kind(enum.Enum):
    READ = enum.auto()
    LOCKING_READ = enum.auto()
    EXPLAIN_LOCKING = enum.auto()
    WRITE = enum.auto()
    DEFINITION = enum.auto()
    # It changes which tables the connection sees, and writes no file.
    PRIVATE_DEFINITION = enum.auto()
    BEGIN = enum.auto()
    BEGIN_WRITING = enum.auto()
    SAVEPOINT = enum.auto()
    ROLLBACK = enum.auto()
    VACUUM = enum.auto()
    CHECKPOINT = enum.auto()
    OTHER = enum.auto()


_KINDS = {
    **dict.fromkeys(QUERY_VERBS, Kind.READ), **dict.fromkeys(WRITING_VERBS, Kind.WRITE),
    **dict.fromkeys(["CREATE", "DROP", "ALTER", "ANALYZE", "REINDEX"], Kind.DEFINITION),
    **dict.fromkeys(["ATTACH", "DETACH"], Kind.PRIVATE_DEFINITION),
    "BEGIN": Kind.BEGIN, "SAVEPOINT": Kind.SAVEPOINT, "ROLLBACK": Kind.ROLLBACK,
    "VACUUM": Kind.VACUUM,
}


class Statement:
    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.is_cached = len(sql) <= _LONGEST_CACHED
        self.kind = self._read_kind()
        calls = " ".join(_LOCK_CALL.findall(sql)).lower() if "lock" in sql.lower() else ""
        self.may_wait = bool(_WAITS.search(calls))
        self.needs_transaction = "_xact" in calls or self.kind in (
            Kind.LOCKING_READ, Kind.WRITE, Kind.DEFINITION, Kind.SAVEPOINT)

    @functools.cached_property
    def tree(self) -> Tree:
        return Tree(self.sql)

    @functools.cached_property
    def plain_insert(self) -> tuple[str | None, str] | None:
        """The schema and table of an INSERT that locks nothing. It spares reading a long one."""
        head = _INSERT_HEAD.match(self.sql)
        target = head and not _MAY_CHANGE_ROWS.search(self.sql) and read_target(Tree(head[0]).nodes)
        return (target.schema, target.name) if target else None

    def _read_kind(self) -> Kind:
        match = _FIRST_WORDS.match(self.sql)
        assert match
        verb, second = match[1].upper(), match[2].upper()
        if verb == "WITH":
            verb = word_at(split_with(self.tree.nodes)[1], 0)
        kind = _KINDS.get(verb, Kind.OTHER)
        if ((kind is Kind.READ or verb == "EXPLAIN") and _MAY_LOCK.search(self.sql)
                and any(node.locks for node in self.tree.nodes)):
            return Kind.LOCKING_READ if kind is Kind.READ else Kind.EXPLAIN_LOCKING
        if kind is Kind.BEGIN and second in ("IMMEDIATE", "EXCLUSIVE"):
            return Kind.BEGIN_WRITING
        if verb == "PRAGMA" and "wal_checkpoint" in self.sql.lower():
            return Kind.CHECKPOINT
        if kind is Kind.DEFINITION:
            head = self.tree.nodes[:find(self.tree.nodes, ("(", "AS", "ON", "USING"))]
            if second in ("TEMP", "TEMPORARY") or any(
                    name_of(node) == "temp" and word_at(head, at + 1) == "."
                    for at, node in enumerate(head)):
                return Kind.PRIVATE_DEFINITION
        return kind


_cached_statement = functools.lru_cache(maxsize=1024)(Statement)


def read_statement(sql: str) -> Statement:
    return _cached_statement(sql) if len(sql) <= _LONGEST_CACHED else Statement(sql)


def split_with(nodes: Nodes) -> tuple[list[list[Node]], Nodes]:
    """The definitions of a leading WITH clause, and what follows it."""
    if word_at(nodes, 0) != "WITH":
        return [], nodes
    start = 2 if word_at(nodes, 1) == "RECURSIVE" else 1
    end = next((at for at in range(start, len(nodes)) if nodes[at - 1].word == "("
                and nodes[at].word in (*QUERY_VERBS, *WRITING_VERBS)), len(nodes))
    return [each for each in split(nodes[start:end]) if each], nodes[end:]


def split_clauses(nodes: Nodes, words: Collection[str]) -> dict[str, list[Node]]:
    """What follows each of these words. What comes first is under "", and locking under "FOR"."""
    clauses: dict[str, list[Node]] = {"": []}
    clause = clauses[""]
    for at, node in enumerate(nodes):
        if node.word == "FOR" and node.locks:
            clause = clauses.setdefault("FOR", [])
        elif node.word in words and (node.word, word_at(nodes, at - 1)) != ("FROM", "DISTINCT"):
            clause = clauses.setdefault(node.word, [])
            continue
        clause.append(node)
    return clauses


class Waiting(enum.IntEnum):
    """Where two clauses name a table, the greater applies, as in PostgreSQL."""

    WAIT = 0
    SKIP_LOCKED = 1
    NOWAIT = 2


class LockingClause(NamedTuple):
    is_shared: bool
    waiting: Waiting
    # Empty for all the tables.
    of: tuple[str, ...] = ()


_LOCKING_CLAUSE = re.compile(r"(?:(?:NO KEY )?UPDATE|(?:KEY )?SHARE)(?: OF \S*(?: , \S*)*)?"
                             r"(?: (NOWAIT|SKIP LOCKED))?")


def read_locking_clause(nodes: Nodes) -> LockingClause | None:
    """Of what follows one FOR. None where it is malformed."""
    match = _LOCKING_CLAUSE.fullmatch(" ".join(node.word for node in nodes))
    if not match:
        return None
    waiting = Waiting[(match[1] or "WAIT").replace(" ", "_")]
    names = nodes[find(nodes, ["OF"]) + 1:len(nodes) - len((match[1] or "").split()):2]
    return LockingClause("SHARE" in (word_at(nodes, 0), word_at(nodes, 1)), waiting,
                         tuple(map(name_of, names)))


class Mention(NamedTuple):
    """A table as a statement names it."""

    schema: str | None
    name: str
    # How its columns are qualified, as SQL, and that alias or name when folded.
    qualifier: str
    alias: str
    start: int
    end: int


def read_mention(nodes: Nodes, at: int, *, needs_as: bool) -> Mention | None:
    end = at + (3 if word_at(nodes, at + 1) == "." else 1)
    if end > len(nodes):
        return None
    schema = name_of(nodes[at]) if end - at == 3 else None
    name = name_of(nodes[end - 1])
    has_as = word_at(nodes, end) == "AS"
    has_alias = has_as or not (needs_as or word_at(nodes, end) in ("ON", "USING", "INDEXED", "NOT"))
    if has_alias and end + has_as < len(nodes):
        alias = nodes[end + has_as]
        return Mention(schema, name, alias.text, name_of(alias), at, end + has_as + 1)
    return Mention(schema, name, text(nodes[at:end]), name, at, end)


def read_target(nodes: Nodes, verb_at: int = 0) -> Mention | None:
    """The table of an INSERT, REPLACE, UPDATE or DELETE."""
    at = verb_at + (3 if word_at(nodes, verb_at + 1) == "OR" else 1)
    return read_mention(nodes, at + (word_at(nodes, at) in ("INTO", "FROM")), needs_as=True)


class Joined(NamedTuple):
    """One item of a FROM clause, with its ON."""

    operator: Nodes
    nodes: Nodes
    is_nullable: bool


def split_joins(nodes: Nodes) -> list[Joined]:
    items: list[Joined] = []
    operator_at = start = 0
    while start < len(nodes):
        end = next_at = find(nodes, (",", "JOIN"), start)
        while word_at(nodes, next_at) == "JOIN" and word_at(nodes, end - 1) in _JOIN_WORDS:
            end -= 1
        words = {node.word for node in nodes[operator_at:start]}
        if words & {"RIGHT", "FULL"}:
            items = [item._replace(is_nullable=True) for item in items]
        items.append(Joined(nodes[operator_at:start], nodes[start:end],
                            bool(words & {"LEFT", "FULL"})))
        operator_at, start = end, next_at + 1
    return items
