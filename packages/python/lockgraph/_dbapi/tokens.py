"""SQL as a tree of tokens and parentheses, whose pieces can be put together again in any order."""

from __future__ import annotations

import re
import sqlite3
import string
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

SPACE = r"(?:[ \t\n\f\r\ufeff]|--[^\n]*|/\*.*?(?:\*/|\Z))*"
_WORD = r"[\w$\x80-\U0010ffff]+"
_TOKEN = re.compile(
    rf"""({SPACE})(?:(\?\d*|[:@$]{_WORD})"""
    r"""|((?:[xX]?'[^']*')+|(?:"[^"]*")+|(?:`[^`]*`)+|\[[^\]]*\])"""
    rf"""|({_WORD}|.)|\Z)""", re.DOTALL | re.ASCII)
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_STRENGTHS = ("UPDATE", "SHARE", "NO", "KEY")


class Node(NamedTuple):
    """A token, or parentheses with what is between them."""

    # The spaces and comments before it.
    lead: str
    text: str
    # A bare word in upper case, or punctuation. Empty for anything quoted or qualified.
    word: str = ""
    inside: tuple[Node, ...] = ()
    # It begins a locking clause, or has one inside.
    locks: bool = False


Nodes = Sequence[Node]


def parameter(index: int) -> str:
    """Stands for a value in a piece of SQL, until `Query.of`. No statement can contain a NUL."""
    return f"\0{index}\0"


class Query(NamedTuple):
    sql: str
    indexes: list[int]

    @classmethod
    def of(cls, pieces: str) -> Query:
        # Not ?NNN, as SQLite takes quadratic time to bind those.
        parts = pieces.split("\0")
        return cls("?".join(parts[::2]), [int(index) for index in parts[1::2]])

    def pick(self, values: Sequence[object]) -> list[object]:
        return [values[index] for index in self.indexes]


class Tree:
    def __init__(self, sql: str) -> None:
        # Each parameter's name, or "?", in SQLite's numbering.
        self.parameters: list[str] = []
        self._indexes: dict[str, int] = {}
        levels: list[list[Node]] = [[]]
        for lead, variable, quoted, bare in _TOKEN.findall(sql):
            level = levels[-1]
            if variable:
                level.append(Node(lead, parameter(self._number(variable))))
            elif quoted or (not lead and level and level[-1].word == "."):
                level.append(Node(lead, quoted or bare))
            elif bare == ")" and len(levels) > 1:
                inside = tuple(levels.pop())
                levels[-1][-1] = Node(levels[-1][-1].lead, f"({text(inside)})", "(", inside,
                                      any(node.locks for node in inside))
            elif bare:
                word = bare.upper()
                if word in _STRENGTHS and level and level[-1].word == "FOR":
                    level[-1] = level[-1]._replace(locks=True)
                level.append(Node(lead, bare, word))
                if bare == "(":
                    levels.append([])
        self.nodes = levels[0]
        while self.nodes and self.nodes[-1].word == ";":
            self.nodes.pop()
        while self.nodes and self.nodes[0].word == ";":
            del self.nodes[0]
        self.is_one_statement = (len(levels) == 1 and "\0" not in sql
                                 and not any(node.word in (";", ")") for node in self.nodes))

    def _number(self, variable: str) -> int:
        if variable == "?":
            index = len(self.parameters)
        elif variable[0] == "?":
            index = int(variable[1:]) - 1
            if not 0 <= index < 250_000:
                raise sqlite3.OperationalError(f"variable number out of range: {variable}")
        else:
            index = self._indexes.setdefault(variable, len(self.parameters))
        self.parameters += [variable] * (index + 1 - len(self.parameters))
        return index

    def values(self, parameters: Any) -> list[object]:
        """The caller's parameters as a list, as sqlite3 would bind them."""
        if isinstance(parameters, Mapping):
            try:
                return [parameters[name[1:]] for name in self.parameters]
            except KeyError as missing:
                raise sqlite3.ProgrammingError(
                    f"You did not supply a value for binding parameter {missing}.") from None
        if len(parameters) != len(self.parameters):
            raise sqlite3.ProgrammingError(
                f"Incorrect number of bindings supplied. The current statement uses "
                f"{len(self.parameters)}, and there are {len(parameters)} supplied.")
        return list(parameters)


def text(nodes: Iterable[Node]) -> str:
    return "".join([node.lead + node.text for node in nodes])


def word_at(nodes: Nodes, at: int) -> str:
    return nodes[at].word if 0 <= at < len(nodes) else ""


def find(nodes: Nodes, words: Collection[str], start: int = 0) -> int:
    """Where the first of these words is, or else the end."""
    return next((at for at in range(start, len(nodes)) if nodes[at].word in words), len(nodes))


def split(nodes: Nodes, word: str = ",") -> list[list[Node]]:
    parts: list[list[Node]] = [[]]
    for node in nodes:
        if node.word == word:
            parts.append([])
        else:
            parts[-1].append(node)
    return parts


def fold(name: str) -> str:
    """SQLite ignores the case of ASCII letters only."""
    return name.translate(_LOWER)


def name_of(node: Node) -> str:
    """An identifier without its quotes, folded."""
    mark = node.text[0]
    if mark == "[":
        return fold(node.text[1:-1])
    return fold(node.text[1:-1].replace(2 * mark, mark) if mark in "\"'`" else node.text)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
