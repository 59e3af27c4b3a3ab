import subprocess
from pathlib import Path

import pytest

JARS = [f"/usr/share/java/{name}.jar"
        for name in ("sqlite-jdbc", "HikariCP", "slf4j-api", "slf4j-nop")]
# The quickest start.
JVM_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@pytest.fixture(scope="session")
def class_path(tmp_path_factory, examples):
    folder = tmp_path_factory.mktemp("classes")
    for number, code in enumerate(examples("jdbc.md", "java")):
        (folder / f"Example{number}.java").write_text(code)
    subprocess.run(["javac", *(f"-J{option}" for option in JVM_OPTIONS), "-cp", ":".join(JARS),
                    "-d", folder, *folder.iterdir(), Path(__file__).with_name("Scenarios.java")],
                   check=True)
    return ":".join([str(folder), *JARS])


@pytest.fixture
def scenario(start, class_path, db):
    db.executescript("CREATE TABLE account(id INTEGER PRIMARY KEY, n DEFAULT 0);"
                     "INSERT INTO account(id) VALUES (0), (1), (2), (3)")
    return lambda *name: start("java", *JVM_OPTIONS, "-cp", class_path, "Scenarios", *name).lines()


def test_transactions_that_read_lock_and_write_all_commit(scenario, db):
    db.call("lock_self")
    assert scenario("transfers") == ["ok"] * 8
    assert db.column("SELECT n FROM account") == [60] * 4
    assert db.stat("deadlocks") > 0


def test_a_refused_commit_leaves_the_driver_in_its_transaction(scenario):
    assert scenario("refused", "as-on-the-page") == ["killed", "ok", "0"]


def test_without_the_setting_later_statements_commit_by_themselves(scenario):
    commit, rollback, seen_by_others = scenario("refused", "default")
    assert (commit, seen_by_others) == ("killed", "2")
    assert "no transaction is active" in rollback


def test_the_pool_can_use_a_connection_again_after_a_refused_commit(scenario, db):
    assert scenario("returned") == ["killed", "true"]
    assert db.column("SELECT n FROM account") == [10] * 4


def test_what_ends_a_wait(scenario):
    *waits, loading = scenario("waits")
    assert waits == ["false", "interrupted", "deadlock"]
    assert "not authorized" in loading
