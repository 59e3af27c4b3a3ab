"""Machines on one switch, as network namespaces that have no way out and end with the test."""

import contextlib
import subprocess

from cluster_kit import Daemon
from harness import DIE_WITH_PARENT, environment_without_sanitizer, in_namespaces


def entering(keeper):
    """A prefix for commands. Entering a namespace clears the signal for a parent's death."""
    return ["nsenter", f"--target={keeper.popen.pid}", "--user", "--net",
            "--preserve-credentials", *DIE_WITH_PARENT]


def configure(keeper, *commands):
    subprocess.run([*entering(keeper), "ip", "-batch", "-"], input="\n".join(commands) + "\n",
                   text=True, check=True, env=environment_without_sanitizer())


class Network:
    def __init__(self, cluster, count):
        def keeper(name, prefix):
            command = [*prefix, *DIE_WITH_PARENT, "sh", "-c", "echo made; exec sleep infinity"]
            daemon = cluster.keep(Daemon(cluster.folder / f"{name}.log", command,
                                         environment_without_sanitizer()))
            daemon.wait_for("made")
            return daemon

        self.switch = keeper("switch", in_namespaces("--net"))
        configure(self.switch, "link add hub up type bridge")
        self.addresses = [f"192.0.2.{index + 1}" for index in range(count)]
        self.prefixes = []
        for index, address in enumerate(self.addresses):
            machine = keeper(f"machine{index}", [*entering(self.switch), "unshare", "--net"])
            configure(self.switch, f"link add port{index} up master hub type veth "
                                   f"peer name wire netns {machine.popen.pid}")
            configure(machine, "link set lo up", f"address add {address}/24 dev wire",
                      "link set wire up")
            self.prefixes.append(entering(machine))

    @contextlib.contextmanager
    def unplugged(self, index):
        """Its packets vanish, and neither end is told."""
        configure(self.switch, f"link set port{index} nomaster")
        yield
        configure(self.switch, f"link set port{index} master hub")

    @contextlib.contextmanager
    def parted(self, *indexes):
        """These cannot reach each other, but all reach the rest."""
        def isolate(state):
            configure(self.switch, *(f"link set port{index} type bridge_slave isolated {state}"
                                     for index in indexes))
        isolate("on")
        yield
        isolate("off")
