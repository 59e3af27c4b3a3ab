"""A Django project, through its commands."""

import json
import re
import signal
import sqlite3

import pytest

from harness import EXTENSION, PATIENCE_S, ROOT, connect

[SETTINGS] = re.findall(r"(?s)```python\n(DATABASES = .*?)```",
                        (ROOT / "docs/django.md").read_text())
APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "site_app"]
SLOW_MIGRATION = """
from django.db import migrations, models

def pass_the_gate(apps, editor):
    editor.connection.cursor().execute("SELECT lock_acquire('gate'), lock_release('gate')")
    apps.get_model("site_app", "Note").objects.using(editor.connection.alias).create()

class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel("Note", [("id", models.AutoField(primary_key=True))]),
        migrations.RunPython(pass_the_gate),
        migrations.AddField("Note", "text", models.TextField(default="")),
    ]
"""
TESTS = """
from concurrent.futures import ThreadPoolExecutor
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

class Plain(TestCase):
    def test_update_or_create(self):
        self.assertTrue(Group.objects.update_or_create(name="a")[1])

class Threads(TransactionTestCase):
    def test_no_update_is_lost(self):
        def grow(_):
            with transaction.atomic():
                group = Group.objects.select_for_update().get()
                group.name += "x"
                group.save()
            connection.close()

        Group.objects.create(name="")
        list(ThreadPoolExecutor(4).map(grow, range(20)))
        self.assertEqual(Group.objects.get().name, "x" * 20)
"""


@pytest.fixture
def manage(tmp_path, start_python):
    (tmp_path / "settings.py").write_text(
        f"from pathlib import Path\nBASE_DIR = Path(__file__).parent\nSECRET_KEY = 'k'\n"
        f"INSTALLED_APPS = {APPS}\nPASSWORD_HASHERS = ['django.contrib.auth.hashers."
        f"MD5PasswordHasher']\n{SETTINGS}")
    (tmp_path / "site_app/migrations").mkdir(parents=True)
    for name, source in {"__init__": "", "tests": TESTS, "migrations/__init__": "",
                         "migrations/0001_initial": SLOW_MIGRATION}.items():
        (tmp_path / f"site_app/{name}.py").write_text(source)
    return lambda *arguments: start_python("-m", "django", *arguments, "--settings=settings")


def output_of(process, status=0):
    output = process.communicate(timeout=3 * PATIENCE_S)[0]
    assert process.returncode == status, output
    return output


@pytest.fixture
def gate(tmp_path):
    """Keeps a migration from finishing."""
    connection = connect(tmp_path / "db.sqlite3")
    connection.rows("PRAGMA journal_mode = WAL")
    connection.call("lock_acquire", "gate")
    yield connection
    connection.close()


def test_migrations_that_start_together_run_one_after_the_other(manage, gate):
    first, second = manage("migrate"), manage("migrate")
    gate.wait_for_waiters(2)
    assert sorted(gate.column("SELECT name FROM lock_waits")) == ["django:migrate", "gate"]
    gate.call("lock_release", "gate")
    assert (output_of(first) + output_of(second)).count("No migrations to apply") == 1
    assert gate.value("SELECT count(*) FROM site_app_note") == 1


def test_ctrl_c_ends_a_migration_that_waits(manage, gate):
    gate.call("lock_acquire", "django:migrate")
    waiter = manage("migrate")
    gate.wait_for_waiters(1)
    waiter.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in output_of(waiter, -signal.SIGINT)


def test_a_process_that_goes_on_after_migrate_keeps_no_lock_and_can_fork(manage):
    assert output_of(manage("shell", "-v0", "-c", """
import contextlib, os
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command
from django.db import connection

with contextlib.suppress(CommandError):
    call_command("migrate", "no_such_app")
call_command("migrate", verbosity=0)
print(connection.cursor().execute("SELECT count(*) FROM lock_table").fetchone()[0], flush=True)
for child in range(3):
    if os.fork() == 0:
        Group.objects.create(name=child)
        os._exit(0)
    os.wait()
print(Group.objects.count())
""")).split() == ["0", "3"]


@pytest.mark.parametrize("processes", ["1", "2"])
def test_the_projects_own_tests_can_use_threads(manage, tmp_path, processes):
    assert "Ran 2 tests" in output_of(manage("test", "site_app", "--parallel", processes))
    assert list(tmp_path.glob("test_db*")) == []


def test_a_database_of_the_stock_back_end_opens_as_it_is_and_back(manage, tmp_path):
    settings = tmp_path / "settings.py"
    ours = settings.read_text()
    settings.write_text(ours.replace("lockgraph.django", "django.db.backends.sqlite3"))
    output_of(manage("migrate", "auth"))
    stock = sqlite3.connect(tmp_path / "db.sqlite3")
    schema = stock.execute("SELECT sql FROM sqlite_master").fetchall()
    settings.write_text(ours)
    assert "No migrations to apply" in output_of(manage("migrate", "auth"))
    assert stock.execute("SELECT sql FROM sqlite_master").fetchall() == schema
    stock.close()


def test_the_benchmarks_shop_loses_no_checkout_in_a_forking_server(start_python):
    benchmark = start_python(
        ROOT / "bench/django/checkouts.py", "--extension", EXTENSION, "--contenders", "lockgraph",
        "--clients", "4", "--orders", "3", "--work-ms", "1", "--seconds", "0.3", "--rounds", "1",
        "--json")
    [row] = json.loads(output_of(benchmark))
    assert row["served"] > 0 and (row["failed"], row["lost"]) == (0, 0)
