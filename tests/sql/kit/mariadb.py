"""A throwaway MariaDB server that listens only on a Unix socket."""

import contextlib
import os
import subprocess
import tempfile

import pymysql

from harness import DIE_WITH_PARENT, environment_without_sanitizer, wait_until


@contextlib.contextmanager
def running_server():
    """Yields a function that connects. Named locks need no tables, so the server has none."""
    with tempfile.TemporaryDirectory(prefix="lockgraph-mariadb-") as folder:
        socket = f"{folder}/socket"

        def connect():
            return pymysql.connect(unix_socket=socket, autocommit=True, charset="utf8mb4")

        def is_up():
            assert process.poll() is None, "MariaDB did not start"
            with contextlib.suppress(pymysql.OperationalError):
                return os.path.exists(socket) and connect().close() is None

        process = subprocess.Popen(
            [*DIE_WITH_PARENT, "/usr/sbin/mariadbd", "--no-defaults", f"--datadir={folder}",
             f"--socket={socket}", "--skip-networking", "--skip-grant-tables", "--skip-innodb",
             "--default-storage-engine=MyISAM", f"--user={os.geteuid()}"],
            env=environment_without_sanitizer(), stderr=subprocess.DEVNULL)
        try:
            wait_until(is_up, "MariaDB to start")
            yield connect
        finally:
            process.kill()
            process.wait()
