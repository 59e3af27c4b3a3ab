"""Real NATS servers and agents, each in a process that ends with the test."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess

from harness import (BUILD, DIE_WITH_PARENT, EXHAUSTIVE, PATIENCE_S, environment_without_sanitizer,
                     wait_until)

PROGRAM = BUILD / "bin" / "lockgraph"
NATS_SERVER = shutil.which("nats-server") or "/usr/sbin/nats-server"
# Long enough that a busy machine does not lose it, for the tests that are not about leases.
LONG_LEASE_MS = 20_000
SHORT_LEASE_MS = 1_500


def first_of(cases, count=1):
    """Parameters, of which the rest are only for the long form."""
    return cases if EXHAUSTIVE else cases[:count]


class Daemon:
    """A program whose output goes to a file."""

    def __init__(self, log_path, command, env=None):
        self.log_path = log_path
        self.command = [*DIE_WITH_PARENT, *map(str, command)]
        self.env = env
        self.start()

    def start(self):
        with open(self.log_path, "w") as log:
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)

    def log(self):
        return self.log_path.read_text()

    def wait_for(self, pattern):
        def seen():
            ended = self.popen.poll() is not None
            found = re.search(pattern, self.log())
            assert found or not ended, self.log()
            return found
        return wait_until(seen, f"{pattern!r} in {self.log_path}")

    def signal(self, number):
        self.popen.send_signal(number)
        if number in (signal.SIGSTOP, signal.SIGKILL) and self.popen.returncode is None:
            # Its other threads run on until each has taken the signal.
            os.waitid(os.P_PID, self.popen.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def terminate(self):
        self.signal(signal.SIGTERM)
        return self.popen.wait(PATIENCE_S)


class NatsServer(Daemon):
    """Listens on loopback, on a port that the kernel chooses."""

    def __init__(self, folder, settings=""):
        config = folder / "nats.conf"
        config.write_text(settings)
        super().__init__(folder / "nats.log",
                         [NATS_SERVER, "-c", config, "-a", "127.0.0.1", "-p", "-1"],
                         environment_without_sanitizer())
        self.port = int(self.wait_for(r"client connections on 127.0.0.1:(\d+)")[1])
        self.wait_for("Server is ready")
        self.command[-1] = str(self.port)
        self.url = f"nats://127.0.0.1:{self.port}"


class PlainClient:
    """Speaks the NATS protocol by hand, to watch the agents and send them what they would not."""

    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), PATIENCE_S)
        self.lines = self.socket.makefile("rb")
        self.lines.readline()
        self.socket.sendall(b"CONNECT %s\r\n" % json.dumps({"verbose": False}).encode())

    def publish(self, subject, payload):
        self.socket.sendall(b"PUB %s %d\r\n%s\r\n" % (subject.encode(), len(payload), payload))

    def subscribe(self, subject):
        self.socket.sendall(b"SUB %s 1\r\n" % subject.encode())
        self.received()

    def received(self):
        """The (subject, payload) pairs that have come so far."""
        self.socket.sendall(b"PING\r\n")
        messages = []
        while (line := self.lines.readline()) != b"PONG\r\n":
            if line.startswith(b"MSG"):
                _, subject, _, size = line.split()
                messages.append((subject.decode(), self.lines.read(int(size) + 2)[:-2]))
        return messages

    def close(self):
        self.lines.close()
        self.socket.close()


def serve_command(space, name, url, *options):
    return [PROGRAM, "serve", space.path, "--nats", url, "--host", name, *options]


def refused(command, status):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True,
                          timeout=PATIENCE_S)
    assert done.returncode == status, done.stderr
    return done.stderr


class Host:
    """A database, its agent, and a connection `db` to it. Its site is its name in capitals."""

    def __init__(self, space, name, command):
        self.space = space
        self.name = name
        self.site = name.upper()
        self.db = space.connect()
        self.db.call("lock_add_site", self.site)
        self.agent = Daemon(space.path.with_suffix(".log"), command)

    def state_of(self, site):
        return self.db.column("SELECT state FROM lock_sites WHERE site = ?", site)

    def wait_to_see(self, other, state="up"):
        wait_until(lambda: self.state_of(other.site) == [state], f"{other.site} to be {state}")

    def reboot(self):
        self.agent.kill()
        self.space.close()
        self.space.side_file.unlink()
        self.db = self.space.connect()


class Cluster:
    def __init__(self, folder, new_space):
        self.folder = folder
        self.new_space = new_space
        self.hosts = []
        self.daemons = []
        self.server = None

    def keep(self, daemon):
        self.daemons.append(daemon)
        return daemon

    def start_server(self, settings=""):
        self.server = self.keep(NatsServer(self.folder, settings))

    def add(self, name, *options, url=None, prefix=()):
        space = self.new_space(f"host{len(self.hosts)}.db")
        command = serve_command(space, name, url or self.server.url, *options)
        self.hosts.append(Host(space, name, [*prefix, *command]))
        self.keep(self.hosts[-1].agent)
        return self.hosts[-1]

    def start(self, names="ab", lease_ms=LONG_LEASE_MS, **settings):
        if self.server is None:
            self.start_server()
        hosts = [self.add(name, "--lease-ms", lease_ms) for name in names]
        self.configure(**settings)
        self.wait_until_joined()
        return hosts

    def configure(self, **settings):
        for host in self.hosts:
            for key, value in settings.items():
                host.db.call("lock_config", key, value)

    def wait_until_joined(self):
        for host in self.hosts:
            for other in self.hosts:
                host.wait_to_see(other)

    def close(self):
        ended = [daemon for daemon in self.daemons if daemon.popen.poll() is not None]
        for daemon in self.daemons:
            daemon.kill()
            print(f"--- {daemon.log_path.name}\n{daemon.log()}")
        crashes = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE)
        assert not [daemon.command for daemon in ended if daemon.popen.returncode in crashes]
