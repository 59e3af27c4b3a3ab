"""Random schemas and statements, for comparing row-locked tables with plain ones.

It leaves out what SQLite 3.40 itself gets wrong. That finds no parent for a REAL child of an
INTEGER key, lets REPLACE leave an orphan in a table that refers to itself, sorts a virtual REAL
column into integers, and does not sort texts that equal one CAST number. It checks a generated
column's STRICT type only in a table with an index, and forgets the AUTOINCREMENT keys of a
statement that OR FAIL has stopped.
"""

from dataclasses import dataclass, field

TYPES = ["INTEGER", "INTEGER", "TEXT", "TEXT", "REAL", "NUMERIC", "", "BLOB", "VARCHAR(9)"]
STRICT_TYPES = ["INT", "TEXT", "REAL", "ANY"]
ACTIONS = ["NO ACTION", "CASCADE", "CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT"]
ODD_VALUES = [None, None, 2.0, 2.5, -1, "2", "02", "3.0", "a", "A", "a ", "b", "B", "", b"a", b"2",
              2 ** 53 + 1, float(2 ** 53)]


@dataclass
class Table:
    name: str
    columns: list = field(default_factory=list)
    writable: list = field(default_factory=list)
    # What puts all rows in one order.
    identity: list = field(default_factory=lambda: ["rowid"])
    key_type: str = "INTEGER"
    can_be_parent: bool = False
    refers_to_itself: bool = False
    autoincrements: bool = False
    has_one_order: bool = True


@dataclass
class Statement:
    sql: str
    parameters: list
    is_ordered: bool = False
    # SQL leaves open which row is written first, and so which of two errors comes.
    has_one_error: bool = True


class Generator:
    def __init__(self, random):
        self.random = random
        self.tables = []
        self.parameters = []

    def chance(self, share):
        return self.random.random() < share

    def maybe(self, share, text):
        return text if self.chance(share) else ""

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, items, most):
        return self.random.sample(items, self.random.randint(1, min(most, len(items))))

    def collation(self, share=0.25):
        return self.maybe(share, f" COLLATE {self.pick('NOCASE', 'RTRIM', 'BINARY')}")

    def terms(self, columns):
        return ", ".join(c + self.collation(0.1) + self.maybe(0.2, " DESC") for c in columns)

    def schema(self):
        return [sql for number in range(self.pick(1, 2, 2, 3)) for sql in self.table(f"t{number}")]

    def table(self, name):
        table = Table(name)
        self.tables.append(table)
        is_strict = self.chance(0.1)
        types = STRICT_TYPES if is_strict else TYPES
        key = self.pick("integer", "integer", "autoincrement", "single", "composite", "none")
        without_rowid = key in ("integer", "single", "composite") and self.chance(0.35)
        if key not in ("integer", "autoincrement"):
            table.key_type = self.pick(*types) + self.collation()
        table.can_be_parent = key not in ("composite", "none")
        table.autoincrements = key == "autoincrement"
        parts = [f"k {table.key_type}" + " PRIMARY KEY" * table.can_be_parent
                 + " AUTOINCREMENT" * table.autoincrements]
        table.writable = ["k", "a", "b", "c"]
        parts += [self.column(column, types) for column in table.writable[1:]]
        table.columns = list(table.writable)
        if self.chance(0.15):
            expression = self.pick("a + 1", "lower(b)", "a || b")
            kind = "ANY" if is_strict else self.pick(*types)
            storage = "STORED" if kind == "REAL" else self.pick("STORED", "VIRTUAL")
            parts.append(f"g {kind} AS ({expression}) {storage}")
            table.columns.append("g")
        if key == "composite":
            parts.append(f"PRIMARY KEY ({self.terms(['k', 'a'])})")
        if without_rowid:
            table.identity = ["k", "a"] if key == "composite" else ["k"]
        options = ["STRICT"] * is_strict + ["WITHOUT ROWID"] * without_rowid
        yield f"CREATE TABLE {name}({', '.join(parts)}) {', '.join(options)}"
        indexes = self.pick(0, 1, 2, 3)
        # Without a rowid, SQLite scans any index that has the columns that it needs.
        table.has_one_order = not (without_rowid and (indexes or "UNIQUE" in " ".join(parts)))
        for number in range(indexes):
            terms = self.terms(self.some(table.columns, 2))
            yield (f"CREATE {self.maybe(0.3, 'UNIQUE')} INDEX {name}_{number} ON {name}"
                   f"({'lower(b)' if self.chance(0.1) else terms})"
                   + self.maybe(0.15, " WHERE a > 1"))

    def column(self, name, types):
        parents = [table for table in self.tables if table.can_be_parent]
        sql = f"{name} {self.pick(*types)}{self.collation()}"
        if name == "c" and parents and self.chance(0.6):
            parent = self.pick(*parents)
            parent.refers_to_itself |= parent is self.tables[-1]
            if parent is self.tables[-1] or (types is TYPES and self.chance(0.8)):
                sql = f"{name} {parent.key_type}"
            elif "REAL" in sql:
                sql = f"{name} INT"
            sql += (f" REFERENCES {parent.name}{self.maybe(0.5, '(k)')}"
                    f" ON DELETE {self.pick(*ACTIONS)} ON UPDATE {self.pick(*ACTIONS)}"
                    + self.maybe(0.2, " DEFERRABLE INITIALLY DEFERRED"))
        return (sql + self.maybe(0.1, " NOT NULL") + self.maybe(0.1, " UNIQUE")
                + self.maybe(0.25, f" DEFAULT {self.pick('1', '(1 + 2)', repr('4'))}")
                + self.maybe(0.1, f" CHECK ({name} <> 3)"))

    def value(self):
        value = self.pick(*ODD_VALUES) if self.chance(0.3) else self.random.randint(1, 7)
        if self.chance(0.5):
            self.parameters.append(value)
            return "?"
        if isinstance(value, bytes):
            return f"x'{value.hex()}'"
        return "NULL" if value is None else repr(value)

    def comparison(self, table, prefix):
        rowid = ["rowid"] if table.identity == ["rowid"] else []
        column = prefix + self.pick("k", *table.columns, *rowid)
        kind = self.pick("=", "=", "=", "<", "<=", ">", ">=", "IS", "in", "between", "select",
                         "cast")
        if kind == "in":
            return f"{column} IN ({self.value()}, {self.value()}, {self.value()})"
        if kind == "between":
            return f"{column} BETWEEN {self.value()} AND {self.value()}"
        if kind == "cast":
            return f"{column} = CAST({self.value()} AS {self.pick('INT', 'TEXT')})"
        others = [other for other in self.tables if other is not table]
        if kind == "select" and others:
            other = self.pick(*others)
            return f"{column} IN (SELECT {self.pick(*other.writable)} FROM {other.name})"
        return f"{column} {'=' if kind == 'select' else kind} {self.value()}{self.collation(0.05)}"

    def where(self, table, prefix=""):
        terms = [self.comparison(table, prefix) for _ in range(self.pick(1, 1, 1, 2, 2, 3))]
        return self.pick(" AND ", " AND ", " AND ", " OR ").join(terms)

    def conflict(self, table):
        replace = "" if table.refers_to_itself else " OR REPLACE"
        fail = "" if table.autoincrements else " OR FAIL"
        return self.pick("", "", "", " OR IGNORE", replace, fail, " OR ABORT",
                         self.maybe(0.2, " OR ROLLBACK"))

    def insert(self, table):
        conflict = self.conflict(table)
        head = f"INSERT{conflict} INTO {table.name}"
        if self.chance(0.03):
            return Statement(f"{head} DEFAULT VALUES", [])
        columns = table.writable if self.chance(0.5) else self.some(table.writable, 4)
        head += f"({', '.join(columns)})"
        if self.chance(0.07):
            source = self.pick(*self.tables)
            order = ", ".join(f"{column} COLLATE BINARY" for column in source.identity)
            return Statement(f"{head} SELECT {', '.join(columns)} FROM {source.name}"
                             f" ORDER BY {order} LIMIT 4", [])
        rows = [f"({', '.join(self.value() for _ in columns)})" for _ in range(self.pick(1, 1, 3))]
        returning = self.maybe(0.05, f" RETURNING {self.pick('*', *table.columns)}")
        return Statement(f"{head} VALUES {', '.join(rows)}{returning}", self.parameters)

    def update(self, table):
        # No index can serve the unary plus, so both go through the rows in one order.
        in_order = self.chance(0.5) and table.has_one_order
        sets = [f"{column} = " + (self.pick(f"{column} + 1", "b", "k")
                                  if in_order and self.chance(0.4) else self.value())
                for column in self.some(table.writable, 2)]
        where = self.where(table, "+" * in_order)
        conflict = self.conflict(table) if in_order else ""
        return Statement(f"UPDATE{conflict} {table.name} SET {', '.join(sets)} WHERE {where}",
                         self.parameters, has_one_error=in_order)

    def delete(self, table):
        # Whether changes() counts a row depends on whether a cascade gets to it first.
        if table.refers_to_itself and table.identity != ["rowid"]:
            where = f"k = {self.value()}"
        else:
            where = self.where(table, "+" * table.refers_to_itself)
        return Statement(f"DELETE FROM {table.name} WHERE {where}", self.parameters,
                         has_one_error=False)

    def select(self, table):
        columns = ", ".join(self.some(table.columns, 4))
        where = self.maybe(0.8, "WHERE") and f"WHERE {self.where(table)}"
        return Statement(f"SELECT {columns} FROM {table.name} {where}", self.parameters)

    def select_in_order(self, table):
        columns = self.some(table.columns, 2)
        direction = self.pick("", " DESC")
        where = self.maybe(0.6, "WHERE") and f"WHERE {self.where(table)}"
        return Statement(f"SELECT {', '.join(columns)} FROM {table.name} {where} ORDER BY "
                         + ", ".join(column + direction for column in columns),
                         self.parameters, is_ordered="CAST" not in where)

    def join(self, table):
        other = self.pick(*self.tables)
        left, right = f"x.{self.pick(*table.columns)}", f"y.{self.pick(*other.columns)}"
        kind, sign = self.pick("", "LEFT", "CROSS"), self.pick("=", "=", "<", ">=")
        return Statement(f"SELECT x.*, y.* FROM {table.name} x {kind} JOIN {other.name} y"
                         f" ON {left} {sign} {right}", [])

    def control(self, _):
        return Statement(self.pick("BEGIN", "BEGIN", "BEGIN", "BEGIN IMMEDIATE", "COMMIT", "COMMIT",
                                   "ROLLBACK", "SAVEPOINT a", "SAVEPOINT b", "ROLLBACK TO a",
                                   "ROLLBACK TO b", "RELEASE a", "RELEASE b"), [])

    def statement(self):
        self.parameters = []
        [make] = self.random.choices(
            [self.insert, self.update, self.delete, self.select, self.select_in_order, self.join,
             self.control], [30, 15, 5, 15, 8, 6, 12])
        return make(self.pick(*self.tables))
