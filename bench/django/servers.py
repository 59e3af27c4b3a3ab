"""The shop under gunicorn, and PostgreSQL. Both listen only on Unix sockets."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg

HERE = Path(__file__).resolve().parent


@contextlib.contextmanager
def _running(command: list[Any], stop_signal: str, user: list[str],
             **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(["setpriv", "--pdeathsig", stop_signal, *user, *command], **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def postgres(folder: Path, *, syncs: bool) -> Iterator[dict[str, Any]]:
    """Gives the settings of its database."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not installed:
        sys.exit("This needs Debian's postgresql package.")
    folder.mkdir()
    user = []
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        user = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
    subprocess.run(["setpriv", *user, installed[-1] / "initdb", "-D", "data", "-U", "postgres",
                    "--auth=trust", "--no-sync"], check=True, cwd=folder, stdout=subprocess.DEVNULL)
    command = [installed[-1] / "postgres", "-D", "data", "-k", folder, "--listen_addresses=",
               "--log_min_messages=panic", f"--synchronous_commit={'on' if syncs else 'off'}"]
    with _running(command, "QUIT", user, cwd=folder) as server:
        while True:
            try:
                psycopg.connect(host=str(folder), user="postgres").close()
                break
            except psycopg.OperationalError:
                if server.poll() is not None:
                    raise
                time.sleep(0.05)
        yield {"ENGINE": "django.db.backends.postgresql", "HOST": str(folder), "NAME": "postgres",
               "USER": "postgres"}


class Shop:
    def __init__(self, address: Path) -> None:
        self._address = str(address)

    def request(self, path: str) -> Any:
        """The answer, or None for an error."""
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(self._address)
            client.sendall(f"POST /{path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            reply = b"".join(iter(lambda: client.recv(65536), b""))
        head, _, body = reply.partition(b"\r\n\r\n")
        return json.loads(body) if head.split()[1:2] == [b"200"] else None


@contextlib.contextmanager
def shop(address: Path, database: dict[str, Any], packages: Path, workers: int,
         work_ms: float) -> Iterator[Shop]:
    env = {**os.environ, "PYTHONPATH": f"{packages}:{HERE}", "SHOP_WORK_MS": str(work_ms),
           "DJANGO_SETTINGS_MODULE": "shop.settings", "SHOP_DATABASE": json.dumps(database)}
    subprocess.run([sys.executable, "-m", "django", "migrate", "--run-syncdb", "-v0"], env=env,
                   check=True)
    # Requests queue on a socket that is listening already, so there is no start to wait for.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen(1024)
        command = [sys.executable, "-m", "gunicorn", "--preload", f"--workers={workers}",
                   f"--bind=fd://{listener.fileno()}", "--log-level=error", "--no-control-socket",
                   "django.core.wsgi:get_wsgi_application()"]
        with _running(command, "TERM", [], env=env, pass_fds=[listener.fileno()]):
            listener.close()
            yield Shop(address)
