"""Stores one of everything with a released build, and dumps the files. See README.md."""

import os
import sqlite3
import sys
import tempfile
from pathlib import Path

STATEMENTS = """
SELECT lock_add_site('east'), lock_add_site('west');
SELECT lock_config('deadlock', 'centralized'), lock_config('victim', 'least-work');
SELECT lock_config('coordinator', 'east'), lock_config('max_mb', 64);

SELECT lock_begin('transfer', 7), lock_request('transfer', 'account:1');
SELECT lock_request('transfer', 'ledger', 'IX', 'east'), lock_request('transfer', x'00ff', 'S');
SELECT lock_prepare('transfer', 'move 5 to the café');
SELECT lock_begin('audit'), lock_request('audit', 'books', 'U', 'west');
SELECT lock_prepare('audit', x'fe00');
SELECT lock_begin('paid'), lock_request('paid', 'a'), lock_prepare('paid'), lock_commit('paid');
SELECT lock_begin('void'), lock_request('void', 'a'), lock_prepare('void'), lock_rollback('void');
SELECT lock_stop_site('west');

SELECT switch_add('gone', 1, 0), switch_set('gone', 1, 1), switch_remove('gone');
SELECT switch_add('hall', 3, 4), switch_add('blind', 2, 0), switch_add('new', 1);
SELECT switch_config('hall', 'ttl_ms', 600000), switch_config('hall', 'retry_ms', 500);
SELECT switch_config('blind', 'interlock', '[[1, 2]]'), switch_config('blind', 'gap_ms', 20);
SELECT switch_set('hall', 1, 1), switch_next('hall'), switch_set('hall', 2, 1);
"""


def dump(path: str, target: Path) -> None:
    db = sqlite3.connect(path)
    marks = [f"PRAGMA {mark} = {db.execute(f'PRAGMA {mark}').fetchone()[0]};"
             for mark in ("application_id", "user_version")]
    target.write_text("\n".join([*marks, *db.iterdump(), ""]), encoding="utf-8")
    db.close()


def main(extension: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = os.path.join(scratch, "app.db")
        db = sqlite3.connect(path, isolation_level=None)
        db.enable_load_extension(True)
        db.load_extension(extension)
        db.executescript(STATEMENTS)
        db.close()
        dump(path, Path(folder, "main.sql"))
        dump(f"{path}-locks-durable", Path(folder, "durable.sql"))


if __name__ == "__main__":
    main(*sys.argv[1:])
