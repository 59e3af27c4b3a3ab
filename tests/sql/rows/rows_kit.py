"""What the tests of row-locked tables share."""

ACCOUNTS = """
    CREATE TABLE account(id INTEGER PRIMARY KEY, owner TEXT COLLATE NOCASE UNIQUE, city TEXT,
                         balance INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX account_city ON account(city);
    INSERT INTO account VALUES (1, 'ani', 'Jakarta', 100), (2, 'budi', 'Bandung', 100),
                               (3, 'citra', 'Bandung', 100)"""


def run(connection, script):
    """For a connection here or in another process. Returns it."""
    for sql in script.split(";"):
        connection.rows(sql)
    return connection


def create(space, script=ACCOUNTS, journal="WAL"):
    """Returns a connection without the extension."""
    plain = space.connect(extension=None)
    plain.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {journal}; {script}")
    return plain


def lock_rows(connection, *tables):
    connection.rows("PRAGMA synchronous = OFF")
    for table in tables or ["account"]:
        connection.rows(f"CREATE VIRTUAL TABLE temp.{table} USING lock_rows({table})")
    return connection


def held(connection):
    """The locks of row-locked tables, as a set of 'name mode'."""
    return set(connection.column("SELECT name || ' ' || mode FROM lock_table"
                                 " WHERE name LIKE 'row:%' OR name LIKE 'table:%'"))


def balances(connection, table="account"):
    return connection.column(f"SELECT balance FROM {table} ORDER BY id")
