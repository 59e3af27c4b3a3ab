"""Usage: main_job.py INSTALLED. Two processes deadlock through the wheel installed there."""

import sqlite3
import subprocess
import sys

sys.path.insert(0, sys.argv[1])
import lockgraph  # noqa: E402

db = sqlite3.connect("app.db", isolation_level=None)
lockgraph.load(db)
if sys.argv[2:] == ["younger"]:
    try:
        with lockgraph.lock(db, "b"):
            print("holding", flush=True)
            with lockgraph.lock(db, "a"):
                print("granted")
    except lockgraph.Deadlock:
        print("deadlock")
else:
    with lockgraph.lock(db, "a"):
        younger = subprocess.Popen([sys.executable, *sys.argv, "younger"], stdout=subprocess.PIPE,
                                   text=True)
        younger.stdout.readline()
        with lockgraph.lock(db, "b"):
            print("granted", younger.communicate()[0].strip(), lockgraph.loadable_path())
