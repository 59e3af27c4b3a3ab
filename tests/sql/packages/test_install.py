"""The packages, each installed outside the checkout and made to resolve a deadlock."""

import os
import platform
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SANITIZED, SQLITE3, long_form, raises

pytestmark = pytest.mark.skipif(SANITIZED, reason="packages are not made from a sanitized build")


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          stdin=subprocess.DEVNULL, text=True, **{"cwd": "/", **options})
    assert done.returncode == 0, done.stdout
    return done.stdout


def play_a_deadlock(space, **options):
    older, younger = space.processes(2, **options)
    older.call("lock_acquire", "a")
    younger.call("lock_acquire", "b")
    older.start("SELECT lock_acquire('b')")
    younger.wait_for_waiters(1)
    with raises("deadlock", "'a'", "'b'"):
        younger.call("lock_acquire", "a")
    younger.call("lock_release_all")
    assert older.result() > 0
    return Path(f"/proc/{older.pid}/maps").read_text()


def check_installed(prefix, space):
    """LD_LIBRARY_PATH stands in for the system's search path, which has the real prefix."""
    search = {"LD_LIBRARY_PATH": str(prefix / "lib")}
    assert str(prefix) in play_a_deadlock(space, extension="lockgraph", env=search)
    assert "edge-chasing aborted" in run(prefix / "bin/lockgraph", "status", space.path)
    assert "money_off_by" in run(prefix / "bin/lockgraph-bench", "stress", "--seconds", "0.01")
    example = prefix / "share/lockgraph/sql/deadlock.sql"
    assert "aborted" in run(SQLITE3, "-init", os.devnull, ":memory:", ".load lockgraph",
                            f".read '{example}'", env={**os.environ, **search})
    assert (prefix / "share/doc/lockgraph/README.md").exists()


def test_cmake_install(tmp_path, space):
    root = tmp_path / "root"
    run("cmake", "--install", BUILD, "--prefix", "/usr/local", env={**os.environ, "DESTDIR": root})
    check_installed(root / "usr/local", space)
    (root / "etc").mkdir()
    (root / "etc/ld.so.conf").write_text("/usr/local/lib\n")
    run("/sbin/ldconfig", "-r", root)
    listed = [line.split() for line in run("/sbin/ldconfig", "-r", root, "-p").splitlines()]
    assert ("lockgraph.so", "/usr/local/lib/lockgraph.so") in [(w[0], w[-1]) for w in listed]


def test_deb_packages(tmp_path, space):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "DEB", "-B", tmp_path)
    [main], [bench] = tmp_path.glob("lockgraph_*.deb"), tmp_path.glob("lockgraph-bench_*.deb")
    depends = run("dpkg-deb", "--field", main, "Depends")
    assert "libsqlite3-0" in depends and "libdb" not in depends
    # The server usually runs on another machine.
    assert "libnats" in depends and "nats-server" not in depends
    assert "nats-server" in run("dpkg-deb", "--field", main, "Suggests")
    assert "lockgraph (=" in run("dpkg-deb", "--field", bench, "Depends")
    for package in main, bench:
        run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_installed(tmp_path / "root/usr", space)


def test_tar_package(tmp_path, space):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TGZ", "-B", tmp_path)
    [archive] = tmp_path.glob("*.tar.gz")
    run("tar", "-xf", archive, "-C", tmp_path)
    check_installed(tmp_path / archive.name.removesuffix(".tar.gz"), space)


@long_form
@pytest.mark.timeout(600)
def test_a_wheel_built_from_a_git_url(tmp_path, space, db):
    """The one test that compiles: pip clones, and CMake builds the extension and nothing else."""
    repository = tmp_path / "lockgraph.git"
    run("git", "init", "-q", "--bare", repository)
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test",
           "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run(*git, "add", "-A", cwd=ROOT)
    run(*git, "commit", "-qm", "The working tree", cwd=ROOT)
    unwanted = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON"
                for name in ("GTest", "CLI11", "PkgConfig")]
    pip = [sys.executable, "-m", "pip", "--isolated", "--no-cache-dir"]
    run(*pip, "wheel", "--no-index", "--no-build-isolation", "-w", tmp_path,
        f"git+file://{repository}",
        env={**os.environ, "CMAKE_ARGS": " ".join(["-DCMAKE_BUILD_TYPE=None", *unwanted])})
    version = db.call("lock_version")
    wheel = tmp_path / f"lockgraph-{version}-py3-none-linux_{platform.machine()}.whl"
    with zipfile.ZipFile(wheel) as files:
        assert {"lockgraph/py.typed", "lockgraph/django/base.py", "lockgraph/_dbapi/plans.py",
                "lockgraph/sqlalchemy/dialect.py"} <= set(files.namelist())
        assert b"sqlite.lockgraph" in files.read(f"lockgraph-{version}.dist-info/entry_points.txt")

    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(*pip, "--python", python, "install", "--no-index", wheel)
    path = run(python, "-c", "import lockgraph, sqlite3\n"
               f"connection = sqlite3.connect({str(space.path)!r})\n"
               "lockgraph.load(connection)\n"
               "with lockgraph.lock(connection, 'a'): print(lockgraph.loadable_path())").strip()
    assert path.startswith(str(tmp_path / "venv"))
    assert path in play_a_deadlock(space, extension=path)
