"""A throwaway PostgreSQL server that listens only on a Unix socket."""

import contextlib
import os
import pwd
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg2

from harness import PATIENCE_S, environment_without_sanitizer, wait_until


class Server:
    def __init__(self, folder):
        self.folder = folder

    def connect(self, **options):
        """Autocommit, unless async_=True, which psycopg2 makes autocommit by itself."""
        connection = psycopg2.connect(
            host=self.folder, port=5432, user="postgres", dbname="postgres", **options)
        if not options.get("async_"):
            connection.autocommit = True
        return connection

    def is_up(self):
        try:
            self.connect().close()
        except psycopg2.OperationalError:
            return False
        return True


@contextlib.contextmanager
def running_server():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    assert installed, "these tests need Debian's postgresql package"
    programs = installed[-1].parent
    # Not under pytest's folder: that is private to its owner, and too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="lockgraph-pg-") as folder:
        prefix = ["setpriv", "--pdeathsig", "QUIT"]
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            prefix += [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        options = {"cwd": folder, "env": environment_without_sanitizer()}
        subprocess.run(
            [*prefix, programs / "initdb", "-D", "data", "-U", "postgres", "--auth=trust",
             "--no-sync", "--locale=C", "--encoding=UTF8"],
            check=True, stdout=subprocess.DEVNULL, **options)
        settings = ["listen_addresses=", "fsync=off", "autovacuum=off", "log_min_messages=fatal"]
        process = subprocess.Popen(
            [*prefix, programs / "postgres", "-D", "data", "-k", folder, "-p", "5432",
             *(f"--{setting}" for setting in settings)], **options)
        try:
            server = Server(folder)
            wait_until(server.is_up, "PostgreSQL to start")
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait(PATIENCE_S)
