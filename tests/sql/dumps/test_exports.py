"""What other databases and their clients really export, as a table and as a file."""

import concurrent.futures
import json
import random
import subprocess

import pytest

from cli_kit import lockgraph
from harness import BUILD, environment_without_sanitizer, raises, seeds, wait_until
from model import groups

# 51, 52 and 53 wait in a ring, 54 waits for 51, and 55 waits for nobody.
WAITS = [(51, 52), (52, 53), (53, 51), (54, 51)]
EDGES = {(str(waiter), str(blocker)) for waiter, blocker in WAITS}

# The header, a row with {w} for the waiter and {b} for the blocker, and rows that are no wait.
SERVERS = {
    "pg_blocking_pids": ["datid,pid,usename,pg_blocking_pids", "5,{w},app,{{{b}}}", "5,55,app,{}"],
    "blocked_by": ["pid,usename,blocked_by,query", "{w},app,{{{b}}},UPDATE t", "55,app,{},"],
    "pg_locks joined": ["blocked_pid,blocked_user,blocking_pid,blocking_user", "{w},a,{b},b"],
    "INNODB_LOCK_WAITS": ["requesting_trx_id,requested_lock_id,blocking_trx_id,blocking_lock_id",
                          "{w},{w}:9:3:2,{b},{b}:9:3:2"],
    "data_lock_waits": [
        "ENGINE,REQUESTING_ENGINE_LOCK_ID,REQUESTING_ENGINE_TRANSACTION_ID,REQUESTING_THREAD_ID,"
        "BLOCKING_ENGINE_LOCK_ID,BLOCKING_ENGINE_TRANSACTION_ID,BLOCKING_THREAD_ID",
        "INNODB,1:2,{w},9{w},1:3,{b},9{b}"],
    "sys.innodb_lock_waits": [
        "wait_started,locked_table,waiting_trx_id,waiting_pid,blocking_trx_id,blocking_pid",
        "2024-01-01,t,0,{w},0,{b}"],
    "v$session": ["SID,SERIAL#,PROCESS,BLOCKING_SESSION_STATUS,BLOCKING_INSTANCE,BLOCKING_SESSION,"
                  "FINAL_BLOCKING_SESSION", "{w},7,800,VALID,1,{b},51", "55,7,801,NO HOLDER,,,"],
    "DBA_WAITERS": ["HOLDING_SESSION,LOCK_TYPE,WAITING_SESSION", "{b},Transaction,{w}"],
    "v$wait_chains": ["CHAIN_ID,INSTANCE,PID,SID,BLOCKER_INSTANCE,BLOCKER_PID,BLOCKER_SID",
                      "1,1,9{w},{w},1,9{b},{b}"],
    "dm_exec_requests": ["session_id,request_id,transaction_id,blocking_session_id",
                         "{w},0,700,{b}", "55,0,701,0"],
    "dm_os_waiting_tasks": ["waiting_task_address,session_id,blocking_session_id", "0x1,{w},{b}",
                            "0x2,55,55", "0x3,NULL,NULL"],
    "sysprocesses": ["spid,kpid,blocked,sid", "{w},9,{b},0x01", "55,9,0,0x01"],
    "sp_who2": ["SPID,Status,BlkBy,SPID,REQUESTID", "{w},SUSPENDED,{b},{w},0",
                "55,sleeping,  .,55,0"],
    "a data frame": ["Blocker,Waiter", "{b}.0,{w}", ",55"],
}


def lines_of(server):
    header, row, *others = SERVERS[server]
    return [header, *(row.format(w=waiter, b=blocker) for waiter, blocker in WAITS), *others]


@pytest.fixture
def draw(tmp_path):
    def edges(text, *options, status=0):
        path = tmp_path / "waits.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        output = lockgraph("graph", path, "--json", *options, status=status)
        return output if status else {
            (edge["waiter"], edge["blocker"]) for edge in json.loads(output)["edges"]}

    return edges


def table(db, columns, rows):
    db.executescript(f"DROP TABLE IF EXISTS temp.t; CREATE TEMP TABLE t({columns})")
    db.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})", rows)


def paths(db, *columns):
    return [json.loads(path) for path in db.column(
        f"SELECT path FROM lock_cycles('t'{', ?' * len(columns)})", *columns)]


@pytest.mark.parametrize("server", SERVERS)
def test_each_servers_view(space, tmp_path, draw, server):
    assert draw("\n".join(lines_of(server))) == EDGES
    output = space.shell(f".import --csv '{tmp_path}/waits.csv' t\n"
                         "SELECT path, victims FROM lock_cycles('t');")
    assert output.endswith('["53","51","52"]|["53"]\n')


def aligned(lines, gap, rule_gap, edge=""):
    rows = [[cell.rjust(22) for cell in line.split(",")] for line in lines]
    rule = edge.replace("|", "+") + rule_gap.join("-" * 22 for _ in rows[0]) + edge.replace(
        "|", "+")
    header, *body = (edge + gap.join(row) + edge for row in rows)
    return [rule, header, rule, *body, rule] if edge else [header, rule, *body]


LAYOUTS = {
    "semicolons": lambda lines: ["sep=;", *(line.replace(",", ";") for line in lines)],
    "tabs": lambda lines: [line.replace(",", "\t") for line in lines],
    "a title": lambda lines: ["\ufeffWaits, on Monday", "", ",,", *lines, "", "(5 rows)"],
    "quotes": lambda lines: ['"' + line.replace(",", '", "') + '"\r' for line in lines],
    "sqlcmd -s": lambda lines: [lines[0], "---,---,---,---", *lines[1:], "(5 rows affected)"],
    "psql": lambda lines: [*aligned(lines, " | ", "-+-"), "(5 rows)"],
    "mysql": lambda lines: [*aligned(lines, "|", "+", "|"), "5 rows in set (0.00 sec)"],
    "SQL*Plus": lambda lines: ["", *aligned(lines[:3], " ", " "), "",
                               *aligned(lines[:1] + lines[3:], " ", " "), "", "5 rows selected."],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_clients_layout(draw, layout):
    for server in ["blocked_by", "dm_exec_requests"]:
        assert draw("\n".join(LAYOUTS[layout](lines_of(server)))) == EDGES


@pytest.mark.parametrize("options", [["--csv"], [], ["-A"], ["-A", "-F,"], ["-At"]], ids=str)
def test_a_deadlock_in_postgresql_as_psql_prints_it(postgres, draw, options):
    first, second, third, watcher = sessions = [postgres.connect().cursor() for _ in range(4)]
    one, two, three, _ = (str(each.connection.get_backend_pid()) for each in sessions)
    for session, lock in [(first, "(1)"), (second, "_shared(2)"), (third, "_shared(2)")]:
        session.execute(f"SET deadlock_timeout = '1h'; SELECT pg_advisory_lock{lock}")
    query = "SELECT pid, pg_blocking_pids(pid) AS blocked_by{} FROM pg_stat_activity"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        try:
            pool.submit(first.execute, "SELECT 'a,' || '\"b',\n pg_advisory_lock(2)")
            pool.submit(second.execute, "SELECT pg_advisory_lock(1)")
            wait_until(lambda: watcher.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
                       or watcher.rowcount == 2)
            dump = subprocess.check_output(
                ["psql", "-X", "-h", postgres.folder, "-p", "5432", "-U", "postgres", *options,
                 "-c", query.format(", query" if len("".join(options)) in (0, 5) else "")],
                env=environment_without_sanitizer())
        finally:
            watcher.execute("SELECT pg_terminate_backend(pid, 10000) FROM unnest(%s) AS pid",
                            [[int(one), int(two), int(three)]])
    for session in sessions:
        session.connection.close()
    assert draw(dump) == {(one, two), (one, three), (two, one)}


@pytest.mark.parametrize("blockers", ["{2,3}", "[3, 2]", '["2","3"]', "3,2", "{2,NULL,0}", "2 3"])
def test_a_list_of_blockers(db, blockers):
    table(db, "pid, blocked_by", [(1, blockers), (2, "{1}"), (3, "{}")])
    assert paths(db) == [[2, 1]]


def test_whatever_waits_is_a_name(db):
    table(db, "a, b", [("{x}", "[1,2]"), ("[1,2]", 0), (0, "{x}")])
    assert [len(path) for path in paths(db)] == [3]


def test_rules_nobody_and_a_header_among_the_rows_are_no_cycle(db):
    table(db, "waiter, blocker", [("---", "---"), ("=", "="), (0, 0), ("NULL", 5), (5, "null"),
                                  ("\\N", "\\N"), ("waiter", "blocker")])
    assert paths(db) == []


def test_sessions_of_two_instances_are_told_apart(db):
    columns = "inst_id, sid, blocking_instance, blocking_session"
    table(db, columns, [(1, 7, 2, 7), (2, 7, 1, 7), (1, 8, 2, 9), (1, 9, 1, 8)])
    assert paths(db) == [["7@2", "7@1"]]
    db.execute("ALTER TABLE t DROP inst_id")
    with raises("invalid", "inst_id"):
        paths(db)


def test_a_first_wait_that_became_the_header(db, draw):
    table(db, '"51", "52"', [("52", "51")])
    assert paths(db) == [["52", "51"]]
    assert draw("T1,T2\nT2,T1\n") == {("T1", "T2"), ("T2", "T1")}


@pytest.mark.parametrize("first", ["51,NULL", "NULL,51", "51,n/a,idle"])
def test_a_first_row_that_is_no_wait_names_nobody(draw, first):
    assert draw(f"{first}\n52,51\n53,52\n") == {("52", "51"), ("53", "52")}


def test_a_rounded_id_is_refused_in_the_first_row_too(draw):
    assert "has lost digits" in draw("51,4.21E+14\n52,51\n", status=64)


def test_a_task_with_no_session_and_a_user_named_total_are_no_damage(db):
    table(db, "login, session_id, blocking_session_id",
          [("total", 51, 52), ("", None, 51), ("app", 52, 51)])
    assert paths(db) == [[52, 51]]


@pytest.mark.parametrize("typed", ["t1", "T1."])
def test_ids_that_may_be_one_mistyped_get_a_warning(tmp_path, typed):
    (tmp_path / "waits.csv").write_text(f"waiter,blocker\nT1,T2\nT2,{typed}\n")
    done = subprocess.run([BUILD / "bin/lockgraph", "graph", tmp_path / "waits.csv"],
                          capture_output=True, text=True, check=True)
    assert f"'T1' and '{typed}' count as two" in done.stderr and "red" not in done.stdout


def test_a_query_of_several_lines_in_a_box(draw):
    rule = "+-------------+---------------+--------------+"
    lines = [rule, "| waiting_pid | waiting_query | blocking_pid |", rule,
             "|          11 | UPDATE t", "SET a = 1 |           12 |",
             "|          12 | UPDATE u      |           11 |", rule]
    assert draw("\n".join(lines)) == {("11", "12"), ("12", "11")}


def test_a_data_frames_nan_is_nobody_and_nan_is_somebody(draw):
    assert draw("waiter,blocker\nNan,Bob\nBob,Nan\nAnn,NaN") == {("Nan", "Bob"), ("Bob", "Nan")}


def test_grouped_digits(draw):
    assert draw('pid,blocked_by\n"1,001",{1002}\n"1,002","1,001"') == {
        ("1001", "1002"), ("1002", "1001")}


@pytest.mark.parametrize("columns, rows, reason", [
    ("pid, usename, state", [(1, "app", "active")], "only one holds numbers"),
    ("pid, wait_seconds, locked_by", [(1, 9, 2), (2, 8, 1)], "'locked_by' may be"),
    ('sid, "serial#", username', [(1, 4411, "app")], "is no blocker"),
    ("pid, relation, granted", [(1, 2, "t")], "pg_blocking_pids"),
    ("datid, pid, backend_xmin", [(1, 2, 3)], "nothing goes with 'pid'"),
    ("at, who, blocker", [(1, 2, 3)], "nothing goes with 'blocker'"),
    ("waiting_trx_id, blocking_pid", [(1, 2)], "different kinds"),
    ("pid, txn, blocked_by", [(1, 2, 3)], "'txn' with 'blocked_by'"),
    ("requesting_trx_id, blocking_trx_id", [(0, 7), (7, 0)], "read-only"),
    ("T1, T2", [("T2", "T1")], "header"),
    ("Waits, Monday", [("requesting_trx_id", "requested_lock_id")], "title"),
    ("pid, blocked_by", [(1, "{2}"), ("#REF!", "{1}")], "only one of them"),
    ("pid, blocked_by", [(1, "{2}"), (None, "{1}")], "no waiter"),
    ("sid, blocking_session", [(1, 2), ("n/a", 1)], "no waiter"),
    ("at, waiting_pid, blocking_pid", [("9:00", 1, 2), ("9:01", 2, 1), ("Total", 3, 3)], "total"),
    ('"sep=", "?"', [("at", "user"), ("9:00", "app")], "--skip 1"),
    ('pid, "blocked_by\r1", "2\r2", "1"', [(None,) * 4], "CR alone"),
    ("pid, blocked_by", [(1, "{2")], "cut short"),
    ("pid, blocked_by", [("4.21E+14", "4.21E+14")], "lost digits"),
    ("pid, blocked_by", [(1001, 7), (7, "1,001")], "one number or a list")])
def test_what_is_ambiguous_is_refused(db, columns, rows, reason):
    table(db, columns, rows)
    with raises("invalid", reason):
        paths(db)


def test_columns_can_be_named(db, draw):
    table(db, 'at, "Who Holds", who', [(0, 2, 1), (0, 3, 2), (0, 1, 3)])
    assert paths(db, " WHO", "who holds") == [[3, 1, 2]]
    assert '"1" -> "2" [color=red]' in db.call("lock_dot", "t", "who", "who holds")
    for columns in [("who",), ("who", "who"), ("who", "missing")]:
        with raises("invalid"):
            paths(db, *columns)
    assert draw("at,x,y\n0,1,2", "--waiter", "y", "--blocker", "x") == {("2", "1")}


@pytest.mark.parametrize("text, reason", [
    ("pid,blocked_by\n1,2".encode("utf-16"), "UTF-8"), ("", "two columns"),
    ("query,pid,blocked_by\nSELECT 1, 2,7,8", "line 2"), ('pid,blocked_by\n1,"2\n2,1', "line 2"),
    ("pid|query|blocked_by\n1|UPDATE t\nSET a = 1\nWHERE b|{2}\n2|UPDATE u|{1}", "line 4"),
    ("-[ RECORD 1 ]--\npid | 1", "\\\\x"),
    ("session_id blocking_session_id\n---------- ---\n51 52", "line 3")])
def test_a_file_that_cannot_be_read_is_refused(draw, text, reason):
    assert reason in draw(text, status=64)


def test_pictures_mark_the_cycle_and_keep_text_as_text(db, tmp_path):
    table(db, "waiter, blocker", [('a"<', "b"), ("b", 'a"<'), ("c", "b")])
    dot = db.call("lock_dot", "t")
    assert dot.count("victim") == 1 and '"c" -> "b";' in dot
    subprocess.run(["dot"], input=dot.encode(), check=True, capture_output=True,
                   env=environment_without_sanitizer())
    (tmp_path / "waits").write_text('waiter,blocker\n"a""<",b\nb,"a""<"\n')
    svg = lockgraph("graph", "--dump", tmp_path / "waits", "--svg")
    assert "a&quot;&lt;" in svg and svg.count("(victim)") == 1
    assert "No such file" in lockgraph("graph", tmp_path / "missing.csv", status=66)


@pytest.mark.parametrize("seed", seeds(3))
def test_the_victims_are_enough_and_each_is_needed(db, seed):
    chance = random.Random(seed)
    for _ in range(30):
        edges = [(f"n{chance.randrange(12)}", f"n{chance.randrange(12)}") for _ in range(25)]
        table(db, "waiter, blocker", edges)
        victims = set(db.column("SELECT value FROM lock_cycles('t'), json_each(victims)"))

        def cycles_without(gone):
            return groups([edge for edge in edges if not gone & set(edge)])

        assert not cycles_without(victims)
        assert all(cycles_without(victims - {spared}) for spared in victims)
