"""The npm package, packed and installed. The tests that run on it are in node/."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cluster_kit import SHORT_LEASE_MS, Cluster
from harness import EXTENSION, ROOT, Space

PACKAGE = ROOT / "packages/node"
NODE = ROOT / "build-newest/node/bin/node"
ENV = {"PATH": f"{NODE.parent}:{os.environ['PATH']}", "NODE_NO_WARNINGS": "1"}

pytestmark = pytest.mark.skipif(not NODE.exists(), reason="./run test has not installed Node")


def run(*command, cwd, **env):
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **ENV, **env}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    archive = run(PACKAGE / "pack.sh", EXTENSION, folder, cwd=folder).split()[-1]
    (folder / "package.json").write_text("{}")
    run("npm", "install", "--offline", "--no-audit", f"./{archive}", cwd=folder)
    for name in "better-sqlite3", "@types":
        (folder / "node_modules" / name).symlink_to(PACKAGE / "node_modules" / name)
    return folder / "node_modules"


@pytest.fixture
def project(tmp_path, installed):
    shutil.copytree(Path(__file__).with_name("node"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "node_modules").symlink_to(installed)
    return tmp_path


@pytest.mark.parametrize("driver", ["node:sqlite", "better-sqlite3"])
def test_the_package(project, examples, driver):
    first, second = examples("node.md", "js")
    if driver == "better-sqlite3":
        first = (first.replace("{ DatabaseSync }", "Database").replace("node:sqlite", driver)
                 .replace('Sync("app.db", { allowExtension: true })', '("app.db")'))
        assert "DatabaseSync" not in first
    (project / "first.mjs").write_text(first)
    (project / "second.mjs").write_text(second)
    report = run("node", "--test", "--test-reporter=tap", "--test-timeout=100000", cwd=project,
                 DRIVER=driver)
    assert "an invoice is charged once" in report


def test_its_types_and_version(project, db):
    run(PACKAGE / "node_modules/.bin/tsc", "--noEmit", "--strict", "--module", "nodenext",
        "--types", "node", "types.mts", cwd=project)
    manifest = json.loads((project / "node_modules/lockgraph/package.json").read_text())
    assert manifest["version"] == db.call("lock_version")


def test_work_learns_of_a_lost_lease_at_another_host(project, start):
    cluster = Cluster(project, lambda name: Space(project / name))
    try:
        a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
        b.db.call("lock_acquire", "n", -1, "X", "B")
        program = start(NODE, "--input-type=module", "-e", f"""
            import {{ hold, open, until }} from "./kit.mjs";
            const holder = await hold(open("{a.space.path}"), "n", {{ site: "B" }});
            console.log(holder.token);
            await until(() => holder.lost.aborted);
            await holder.end().catch((error) => console.log(error.word));""", **ENV)
        b.db.wait_for_waiters(1)
        b.db.call("lock_release", "n", "X", "B")
        assert b.db.call("lock_check", "n", int(program.stdout.readline()), "B") == 1
        a.agent.kill()
        assert program.lines() == ["lease_lost"]
    finally:
        cluster.close()
        for host in cluster.hosts:
            host.space.close()
