"""What an operator sees of a stall: a crowd at one name, and philosophers."""

import json

from cli_kit import lockgraph


def queue_up(db, count, mode):
    db.rows("""WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT ?)
               SELECT count(lock_request(lock_begin(?2 || i), 'hot', ?2)) FROM n""", count, mode)


def test_lock_status_thins_out_a_crowd_and_says_so(db):
    queue_up(db, 6, "S")
    queue_up(db, 40, "IX")
    status = json.loads(db.call("lock_status"))
    assert "thinned" not in status and len(status["lock_waits"]) == 6 * 40
    queue_up(db, 3000, "X")
    status = json.loads(db.call("lock_status"))
    assert status["thinned"] == [{"site": "local", "name": "hot"}]
    assert len(status["lock_table"]) == 3046
    assert len({row["waiter"] for row in status["lock_waits"]}) == 3040
    assert [row["blocker"] for row in status["lock_waits"] if row["waiter"] == "X2999"] == [
        "S0", "S1", "S2", "S3", "IX0", "X2998"]
    assert db.value("SELECT count(*) FROM lock_waits WHERE waiter = 'X2999'") == 3045


def test_status_and_graph_show_philosophers(space, db):
    db.rows("""SELECT dining_seat('backup'), dining_seat('vacuum'), dining_seat('idle'),
               dining_conflict('backup', 'vacuum'), dining_conflict('vacuum', 'idle'),
               dining_request('backup'), dining_request('vacuum')""")
    assert lockgraph("status", space.path).endswith("""
Philosophers: 1 eating, 1 hungry, 1 thinking
  'backup'  eats
  'vacuum'  waits for forks from 'backup'
""")
    assert len(json.loads(lockgraph("status", space.path, "--json"))["dining_forks"]) == 2
    [edge] = json.loads(lockgraph("graph", space.path, "--json"))["edges"]
    assert (edge["waiter"], edge["blocker"]) == ("philosopher:vacuum", "philosopher:backup")
    assert "Nobody is waiting" not in lockgraph("graph", space.path)
