"""What `./run package all` made. Each is installed outside the checkout, and resolves a deadlock
where this machine can run it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import ROOT

HERE = Path(__file__).parent
TOOLS = ROOT / "build-newest"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
WINE = [HERE / "wine.sh"]


class Target(NamedTuple):
    wheel_tag: str
    file_says: str
    npm: str
    python: list | None = None
    node: list | None = None
    launcher: list = []


TARGETS = {
    "linux-x86_64": Target("manylinux2014_x86_64", "ELF.*x86-64", "linux x64 glibc",
                           [sys.executable], ["node"]),
    "linux-aarch64": Target("manylinux2014_aarch64", "ELF.*aarch64", "linux arm64 glibc",
                            [TOOLS / "arm/bin/python-in-qemu"], None, QEMU),
    "musl-x86_64": Target("musllinux_1_2_x86_64", "ELF.*x86-64", "linux x64 musl",
                          [TOOLS / "musl/bin/python3"]),
    "windows-x86_64": Target("win_amd64", "PE32.*x86-64", "win32 x64",
                             [*WINE, TOOLS / "windows/python.exe"],
                             [*WINE, TOOLS / "windows-node/node.exe"], WINE),
    "macos-aarch64": Target("macosx_13_0_arm64", "Mach-O.*arm64", "darwin arm64"),
    "macos-x86_64": Target("macosx_13_0_x86_64", "Mach-O.*x86_64", "darwin x64"),
}
each_target = pytest.mark.parametrize("name, target", TARGETS.items(), ids=TARGETS)


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*command):
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def packed(pattern):
    [path] = (ROOT / "dist/ports").glob(pattern)
    return path


def check_extension_in(folder, target):
    [extension] = folder.glob("lockgraph.*")
    assert re.search(target.file_says, run("file", extension))
    assert bytes(ROOT) not in extension.read_bytes()
    assert "Niels Lohmann" in (folder / "NOTICES.txt").read_text()
    return extension


@each_target
def test_wheel(name, target):
    run(sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--target", "installed",
        "--platform", target.wheel_tag, "--only-binary=:all:", packed(f"*-{target.wheel_tag}.whl"))
    extension = check_extension_in(Path("installed/lockgraph"), target)
    if target.python:
        shutil.copy(HERE / "main_job.py", ".")
        older, younger, loaded = run(*target.python, "main_job.py", "installed").split()
        assert (older, younger) == ("granted", "deadlock")
        assert loaded.replace("\\", "/").endswith(str(extension))


@each_target
def test_npm_package(name, target):
    Path("package.json").write_text("{}")
    # Forced, as npm refuses a package for another platform.
    run("npm", "install", "--offline", "--force", "--no-audit", packed(f"*-{name}.tgz"))
    check_extension_in(Path("node_modules/lockgraph/lib"), target)
    fields = json.loads(Path("node_modules/lockgraph/package.json").read_text())
    assert fields["os"] + fields["cpu"] + fields.get("libc", []) == target.npm.split()
    if target.node:
        shutil.copy(HERE / "main_job.mjs", ".")
        run(*target.node, "--no-warnings", "main_job.mjs")
        assert Path("outcomes").read_text() == "deadlock granted"


@each_target
def test_archive(name, target):
    shutil.unpack_archive(packed(f"*-{name}.{'zip' if 'windows' in name else 'tar.xz'}"))
    [top] = Path().iterdir()
    extension = check_extension_in(top, target)
    [program] = (top / "bin").iterdir()
    assert re.search(target.file_says, run("file", program))
    assert (top / "docs/install.md").exists()
    if target.python:
        code = ("import sqlite3, sys; db = sqlite3.connect('app.db'); db.enable_load_extension(1);"
                f"db.load_extension('./{extension}');"
                "print(*db.execute('SELECT lock_try(1), lock_try(?)', ['a']).fetchone())")
        python = target.python[len(target.launcher):] if target.launcher == WINE else target.python
        free, held = run(*target.launcher, program, "run", "--create", "app.db", "a", "--",
                         *map(os.fspath, python), "-c", code).split()
        assert int(free) > 0 and held == "0"


@pytest.mark.parametrize("name", ["linux-x86_64", "linux-aarch64"])
def test_it_needs_no_more_than_glibc_2_17(name):
    shutil.unpack_archive(packed(f"*-{name}.tar.xz"))
    for binary in *Path().glob("*/lockgraph.so"), *Path().glob("*/bin/lockgraph"):
        dynamic = run("readelf", "--dynamic", "--version-info", binary)
        needed = set(re.findall(r"Shared library: \[(.*?)\.so", dynamic))
        assert needed <= {"libc", "libm", "libdl", "libpthread", "librt", "ld-linux-x86-64",
                          "ld-linux-aarch64"}
        versions = re.findall(r"Name: (\w+?)_([\d.]+)", dynamic)
        assert {library for library, _ in versions} == {"GLIBC"}
        assert max([*map(int, number.split("."))] for _, number in versions) <= [2, 17]
        # Such a symbol would be missing from an old glibc, with no version to show it.
        symbols = run("readelf", "--dyn-syms", "--wide", binary)
        assert re.findall(r"GLOBAL +DEFAULT +UND (\w+)\n", symbols) == []
