"""Runs the code of docs/recipes.md as it is printed there."""

import asyncio
import re

import pytest
from harness import ROOT, ProcessDied, raises, scaled

PAGE = (ROOT / "docs" / "recipes.md").read_text()
CODE = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S))


@pytest.fixture
def recipes():
    names = {}
    exec(CODE, names)
    return names


@pytest.fixture
def db(space):
    connection = space.connect()
    connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
    return connection


def cooks(space, count):
    """Processes that have the recipes, and a connection with Python's default transactions."""
    started = space.processes(count)
    for process in started:
        process.start_python(f"{CODE}\ndb.isolation_level = ''\n"
                             "db.execute('PRAGMA synchronous = OFF')")
    for process in started:
        process.finish()
    return started


def test_a_migration_runs_once_though_its_first_runner_is_killed(space, db):
    db.executescript("PRAGMA user_version = 0; SELECT lock_acquire('migrate')")
    steps = ["CREATE TABLE t(x)", "INSERT INTO t VALUES (1); SELECT hazard()",
             "UPDATE t SET x = x + 1"]
    doomed, *others = cooks(space, 3)
    for place, process in enumerate([doomed, *others]):
        hazard = "lambda: os.kill(os.getpid(), 9)" if process is doomed else "int"
        process.start_python(f"db.create_function('hazard', 0, {hazard}); migrate(db, {steps})")
        db.wait_for_waiters(place + 1)
    db.call("lock_release", "migrate")
    with pytest.raises(ProcessDied):
        doomed.finish()
    for process in others:
        process.finish()
    assert (db.value("SELECT x FROM t"), db.value("PRAGMA user_version")) == (2, 3)


def test_a_singleton_skips_while_another_runs(space, db, recipes):
    run_alone, other, ran = recipes["run_alone"], space.connect(), []
    assert run_alone(db, "cron", lambda: ran.append(run_alone(other, "cron", pytest.fail)))
    assert run_alone(other, "cron", lambda: ran.append("later"))
    assert ran == [False, "later"]


def test_eight_workers_run_each_job_once(space, db):
    jobs = list(range(scaled(400)))
    db.executescript("CREATE TABLE job(id INTEGER PRIMARY KEY, payload, done DEFAULT 0)")
    db.executemany("INSERT INTO job(payload) VALUES (?)", zip(jobs))
    db.call("lock_acquire", "start")
    workers = cooks(space, 8)
    for worker in workers:
        # The first job waits until every worker has one.
        worker.start_python("""result = []
def run(job):
    db.execute("SELECT lock_acquire('start', -1, 'S')")
    result.append(job)
work(db, run)""")
    db.wait_for_waiters(8)
    db.call("lock_release", "start")
    assert sorted(job for worker in workers for job in worker.result()) == jobs
    assert db.column("SELECT DISTINCT done FROM job") == [1]


def test_transfers_in_opposite_directions_retry_and_keep_the_money(space, db):
    db.executescript("""CREATE TABLE account(id INTEGER PRIMARY KEY, balance);
        INSERT INTO account VALUES (1, 100), (2, 100);
        SELECT lock_acquire('account:1'), lock_acquire('account:2')""")
    there, back = cooks(space, 2)
    for process, transfer in [(there, "1, 2, 3"), (back, "2, 1, 1")]:
        process.start_python(f"result = sum(transfer(db, {transfer}, max) for _ in range(20))")
    db.wait_for_waiters(2)
    db.rows("SELECT lock_kill(lock_self())")  # Frees both at once, so each gets its first.
    assert (there.result(), back.result()) == (20, 20)
    assert there.python("result = transfer(db, 1, 2, 61, max)") is False
    assert db.column("SELECT balance FROM account") == [60, 140]
    assert db.stat("deadlocks") > 0


def test_a_deadlock_across_two_tenants_is_found(space, new_space, db, recipes):
    north, south = new_space("north.db"), new_space("south.db")
    first, second, other = north.connect(), south.connect(), south.process()
    recipes["share_locks"](str(space.path), first, second)
    other.call("lock_use_space", str(space.path))
    other.call("lock_acquire", "south:1")
    first.call("lock_config", "priority", -1)
    db.call("lock_config", "victim", "lowest-priority")
    first.call("lock_acquire", "north:1")
    other.start("SELECT lock_acquire('north:1')")
    db.wait_for_waiters(1)
    with raises("deadlock", "'north:1'", "'south:1'"):
        second.call("lock_acquire", "south:1")
    first.call("lock_release_all")
    assert other.result() > 0


def test_tasks_on_one_connection_take_turns_and_can_be_cancelled(space, db, recipes):
    other, events = space.connect(), []

    async def task(number):
        async with recipes["holding"](db, "a"):
            events.append(number)
            await asyncio.sleep(0.01)
            events.append(number)

    async def main():
        other.call("lock_acquire", "a")
        tasks = [asyncio.create_task(task(number)) for number in range(4)]
        await asyncio.sleep(0)
        tasks[1].cancel()
        other.call("lock_kill", other.value("SELECT txn FROM lock_table WHERE position = 4"))
        other.call("lock_release", "a")
        return await asyncio.gather(*tasks, return_exceptions=True)

    *_, killed = asyncio.run(main())
    assert events == [0, 0, 2, 2]
    assert str(killed).startswith("lockgraph: killed: ")
    assert db.stat("transactions") == 0


def test_the_view_finds_the_root_blockers(space, db):
    db.rows("SELECT lock_config('label', 'report'), lock_acquire('a'), lock_acquire(x'ff')")
    requests = [("T1", "b"), ("T1", "a"), ("T2", "b"), ("T3", "b"), ("T4", "c"), ("T5", "c")]
    for txn in dict(requests):
        db.call("lock_begin", txn)
    for txn, name in requests:
        db.call("lock_request", txn, name)
    script = re.search(r"```sql\n(.*?)```", PAGE, re.S)[1]
    assert space.shell(script).splitlines() == [
        f'{db.call("lock_self")}|3|["a"]|report', 'T4|1|["c"]|report']
    db.call("lock_request", "T3", b"\xff")
    assert space.shell(".read sql/root_blockers.sql\nSELECT blocked FROM root_blockers") == "3\n1\n"
