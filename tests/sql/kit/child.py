"""A process that runs SQL on request: one JSON line in, one JSON line out.

Usage: child.py EXTENSION DATABASE. Tests drive it through harness.Process.
"""

import json
import os
import sqlite3
import sys


def answer(connection, sql, parameters):
    try:
        return {"rows": connection.execute(sql, parameters).fetchall()}
    except sqlite3.Error as error:
        return {"error": str(error), "code": getattr(error, "sqlite_errorcode", None)}


def main(extension, database):
    connection = sqlite3.connect(database, isolation_level=None, timeout=30)
    connection.enable_load_extension(True)
    connection.load_extension(extension)
    names = {"db": connection, "os": os}
    print(json.dumps({"rows": []}), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "python" in request:
            exec(request["python"], names)
            reply = {"rows": [[names.pop("result", None)]]}
        else:
            reply = answer(connection, request["sql"], request["parameters"])
        print(json.dumps(reply), flush=True)
    connection.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
