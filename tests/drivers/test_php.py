import contextlib
import http.client
import re

import pytest


@pytest.fixture
def php(start, examples, library, tmp_path):
    page = "".join(examples("php.md", "php"))
    (tmp_path / "page.php").write_text(f"<?php\n{page}\n$db = open_database('app.db');")
    return lambda *options: start("php", "-d", f"sqlite3.extension_dir={library}", *options)


@pytest.fixture
def script(php):
    return lambda code: php("-r", f"require 'page.php'; {code}")


@pytest.mark.parametrize("call, holds", [
    ("$db->query($sql)->fetchArray()", "2"), ("$db->prepare($sql)->execute()->fetchArray()", "2"),
    ("$db->prepare($sql)->execute()", "1"), ("$token = $db->querySingle($sql)", "1")])
def test_which_calls_run_twice(script, db, call, holds):
    assert script(f"""$sql = "SELECT lock_acquire('a')"; {call};
        echo $db->querySingle('SELECT lock_release_all()');""").lines() == [holds]


def test_with_lock_takes_the_exact_name_once_and_always_releases(script, db):
    db.call("lock_acquire", "it's é\0")
    assert script(r"""
        $held = fn() => $db->querySingle('SELECT count FROM lock_table WHERE txn = lock_self()');
        echo with_lock($db, "it's é", 0, $held), "\n";
        foreach (["it's é\0", 'free'] as $name) {
            try {
                with_lock($db, $name, 10, fn() => throw new Exception('failed'));
            } catch (Exception $error) {
                $message = $error->getMessage();
                echo str_contains($message, 'lockgraph: timeout:') ? 'timeout' : $message, "\n";
            }
        }
        var_dump($held());
    """).lines() == ["1", "timeout", "failed", "NULL"]


def test_workers_run_each_job_once(script, db):
    db.execute("CREATE TABLE job(id INTEGER PRIMARY KEY, done DEFAULT 0)")
    db.executemany("INSERT INTO job(id) VALUES (?)", [[job] for job in range(150)])
    db.call("lock_acquire", "start")
    workers = [script(r"""
        $db->exec("PRAGMA synchronous = OFF; SELECT lock_acquire('start', -1, 'S')");
        try { run_next_job($db, fn() => throw new Exception()); } catch (Exception) {}
        while (run_next_job($db, function ($id) { usleep(1000); echo "$id\n"; }));
    """) for _ in range(4)]
    db.wait_for_waiters(4)
    db.call("lock_release", "start")
    assert sorted(int(job) for worker in workers for job in worker.lines()) == list(range(150))
    assert db.value("SELECT min(done) FROM job") == 1


@pytest.mark.parametrize("ending", ["exit", "trigger_error('fatal', E_USER_ERROR)"])
def test_the_end_of_a_request_frees_its_locks(php, db, tmp_path, ending):
    (tmp_path / "index.php").write_text(f"""<?php require 'page.php';
        with_lock($db, 'a', 0, function () {{ echo 'held'; {ending}; }});""")
    server = php("-S", "127.0.0.1:0")
    port = re.search(r"127.0.0.1:(\d+)", server.stdout.readline())[1]
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
        client.request("GET", "/")
        assert client.getresponse().read().startswith(b"held")
    assert db.call("lock_acquire", "a", 30_000) > 0
    assert server.poll() is None
