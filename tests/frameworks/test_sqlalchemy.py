"""The SQLAlchemy dialect, and lockgraph.lock() for a Session."""

import re
import sqlite3

import pytest
import sqlalchemy
from sqlalchemy import ForeignKey, create_engine, delete, exc, func, select, text, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import (DeclarativeBase, Mapped, Session, aliased, joinedload, mapped_column,
                            relationship, scoped_session, sessionmaker)

import lockgraph
import lockgraph.sqlalchemy
from harness import PATIENCE_S, ROOT, connect

only_ours = pytest.mark.parametrize("database", ["lockgraph"], indirect=True)


class Base(DeclarativeBase):
    pass


class Team(Base):
    __tablename__ = "team"
    name: Mapped[str] = mapped_column(primary_key=True)
    jobs: Mapped[list["Job"]] = relationship(back_populates="team")


class Job(Base):
    __tablename__ = "job"
    id: Mapped[int] = mapped_column(primary_key=True)
    n: Mapped[int] = mapped_column(default=0)
    team_name: Mapped[str] = mapped_column(ForeignKey(Team.name))
    team: Mapped[Team] = relationship(back_populates="jobs")


@pytest.fixture(params=["lockgraph", "postgres"])
def database(request, tmp_path, watch):
    """With jobs 1 to 6, the odd ones of team a and the even ones of team b."""
    if request.param == "postgres":
        place = request.getfixturevalue("postgres")
        url = f"postgresql+psycopg://postgres@/postgres?host={place.folder}"
    else:
        place = tmp_path / "app.db"
        url = f"sqlite+lockgraph:///{place}"
    engine = create_engine(url, pool_size=4, max_overflow=0)
    if request.param == "lockgraph":
        sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF"))
    Base.metadata.drop_all(engine)
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        teams = [Team(name="b"), Team(name="a")]
        session.add_all(Job(id=id, team=teams[id % 2]) for id in range(1, 7))
    watcher = watch(place)
    watcher.engine = engine
    yield watcher
    engine.dispose()


@pytest.fixture
def session(database):
    with Session(database.engine) as session:
        yield session


@pytest.fixture
def other(database, threads):
    """Starts a function of a Session in another thread's transaction."""
    def run(work):
        with Session(database.engine) as session, session.begin():
            return work(session)

    return lambda work: threads.submit(run, work)


def free(other, column=Job.id, **options):
    query = select(column).order_by(column).with_for_update(skip_locked=True, **options)
    return other(lambda session: session.scalars(query).all()).result(PATIENCE_S)


def test_a_locked_row_is_read_again_and_dropped_if_it_no_longer_matches(database, session, other):
    first, second = session.scalars(select(Job).order_by(Job.id).limit(2).with_for_update())
    query = select(Job.id, Job.n).where(Job.n >= 0).order_by(Job.id).limit(2).with_for_update()
    waiter = other(lambda session: session.execute(query).all())
    database.wait_for_waiters(1)
    first.n, second.n = -1, 9
    session.commit()
    assert waiter.result(PATIENCE_S) == [(2, 9), (3, 0)]


def test_read_nowait_and_skip_locked(session, other):
    session.get(Job, 1, with_for_update=True)
    session.refresh(session.get(Job, 2), with_for_update={"read": True})
    assert (free(other), free(other, read=True)) == ([3, 4, 5, 6], [2, 3, 4, 5, 6])
    with pytest.raises(exc.OperationalError):
        other(lambda session: session.get(Job, 2, with_for_update={"nowait": True})).result()


def test_of_aliases_and_eager_loading(session, other):
    job = aliased(Job)
    joined = select(job).join(job.team).where(job.id == 1)
    for query, jobs, teams in [
        (joined.with_for_update(), 5, ["b"]),
        (joined.with_for_update(of=job), 5, ["a", "b"]),
        (joined.with_for_update(of=Team.name), 6, ["b"]),
        (select(Team).options(joinedload(Team.jobs)).order_by(Team.name).limit(1)
         .with_for_update(of=Team), 6, ["b"]),
        (select(Team).options(joinedload(Team.jobs, innerjoin=True)).order_by(Team.name).limit(1)
         .with_for_update(), 3, ["b"]),
    ]:
        assert len(session.scalars(query).unique().all()) == 1
        assert (len(free(other)), free(other, Team.name)) == (jobs, teams)
        session.rollback()
    with pytest.raises(exc.NotSupportedError, match="aggregate"):
        session.scalar(select(func.count()).select_from(Job).with_for_update())


def test_a_savepoint_gives_back_only_its_own_rows(session, other):
    session.execute(text("SELECT * FROM job WHERE id = :id FOR UPDATE"), {"id": 1})
    nested = session.begin_nested()
    session.get(Job, 2, with_for_update=True).n = 5
    session.flush()
    nested.rollback()
    assert free(other) == [2, 3, 4, 5, 6] and session.get(Job, 2).n == 0


def flush_two(session):
    for job in session.scalars(select(Job).where(Job.id.in_([1, 2]))).all():
        job.n = 3


def upsert(session):
    dialect = sqlite if session.bind.name == "sqlite" else postgresql
    session.execute(dialect.insert(Job).values(id=2, team_name="a")
                    .on_conflict_do_update(index_elements=["id"], set_={"n": Job.n + 2}))


@pytest.mark.parametrize("write, n", [
    (lambda session: session.execute(update(Job).values(n=Job.n + 1)), 11),
    (lambda session: session.execute(update(Job).values(n=Job.n + 1).where(
        Job.team_name == Team.name, Team.name == "b")), 11),
    (lambda session: session.execute(delete(Job).where(Job.n == 0)), 10),
    (flush_two, 3), (upsert, 12),
])
def test_a_plain_write_waits_for_the_row(database, session, other, write, n):
    job = session.get(Job, 2, with_for_update=True)
    writer = other(write)
    database.wait_for_waiters(1)
    job.n += 10
    session.commit()
    writer.result(PATIENCE_S)
    assert job.n == n


def test_more_threads_than_the_pool_has_lose_nothing(database, other):
    def add(session):
        for job in session.scalars(select(Job).where(Job.id < 3).with_for_update()).all():
            job.n += 1

    for pending in [other(add) for _ in range(60)]:
        pending.result(PATIENCE_S)
    assert database.value("SELECT sum(n) FROM job") == 120


@pytest.mark.parametrize("level", ["READ COMMITTED", "AUTOCOMMIT"])
def test_one_statement_claims_each_job_once(database, threads, level):
    job = aliased(Job)
    oldest = select(job.id).where(job.n == 0).order_by(job.id).limit(1)
    claim = update(Job).values(n=Job.n + 1).returning(Job.id).where(
        Job.id == oldest.with_for_update(skip_locked=True).scalar_subquery())

    def work(_):
        with database.engine.execution_options(isolation_level=level).begin() as connection:
            return connection.scalar(claim)

    assert sorted(filter(None, threads.map(work, range(9)))) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("level, second_read", [("REPEATABLE READ", 0), ("READ COMMITTED", 1)])
def test_isolation_levels(database, other, level, second_read):
    read = select(Job.n).where(Job.id == 1)
    with database.engine.connect().execution_options(isolation_level=level) as connection:
        assert connection.scalar(read) == 0
        other(lambda session: session.execute(update(Job).values(n=1))).result(PATIENCE_S)
        assert connection.scalar(read) == second_read
    with database.engine.connect() as connection:
        assert connection.get_isolation_level() == "READ COMMITTED"


def test_a_change_of_schema_rolls_back(database):
    with database.engine.connect() as connection:
        connection.execute(text("CREATE TABLE passing(x INT)"))
    assert sqlalchemy.inspect(database.engine).get_table_names().count("passing") == 0


@only_ours
def test_a_deadlock_is_sqlalchemys_error_around_ours(database, session, other):
    session.get(Job, 1, with_for_update=True)
    victim = other(lambda session: [session.get(Job, id, with_for_update=True) for id in (2, 1)])
    database.wait_for_waiters(1)
    session.get(Job, 2, with_for_update=True)
    error = victim.exception(PATIENCE_S)
    assert type(error) is exc.OperationalError and type(error.orig) is lockgraph.Deadlock


def test_a_database_in_memory_works_and_a_creator_is_refused():
    with create_engine("sqlite+lockgraph://").begin() as connection:
        Base.metadata.create_all(connection)
        connection.execute(text("INSERT INTO team VALUES ('a')"))
        assert connection.scalars(select(Team.name).with_for_update()).all() == ["a"]
        assert sqlalchemy.inspect(connection).get_schema_names() == ["main"]
    with pytest.raises(exc.ArgumentError, match="connect_args"):
        create_engine("sqlite+lockgraph://", creator=lambda: sqlite3.connect(":memory:")).connect()


def held(database):
    return database.value("SELECT count(DISTINCT name) FROM lock_table WHERE name IN ('k', 'l')")


@only_ours
@pytest.mark.parametrize("kind", ["ours", "stock", "scoped", "bound"])
def test_a_session_that_commits_after_the_block_loses_no_update(database, threads, kind):
    engine = database.engine
    if kind == "stock":
        engine = create_engine(f"sqlite:///{engine.url.database}")
        sqlalchemy.event.listen(engine, "connect", lambda connection, _: lockgraph.load(connection))

    def add(_):
        with engine.connect() as connection:
            bind = connection if kind == "bound" else connection.close() or engine
            session = scoped_session(sessionmaker(bind)) if kind == "scoped" else Session(bind)
            job = session.get(Job, 1)
            with lockgraph.lock(session, "k"):
                job.n += 1
            session.commit()
            session.close()

    list(threads.map(add, range(40)))
    assert database.value("SELECT n FROM job WHERE id = 1") == 40 and held(database) == 0
    engine.dispose()


@only_ours
def test_a_sessions_lock_outlasts_commits_and_is_no_other_threads(database, session, other):
    def try_it(session):
        with lockgraph.lock(session, "k", timeout_ms=0):
            pass

    with lockgraph.lock(session, "k"):
        with lockgraph.lock(session, "k"), lockgraph.lock(session, "l"):
            session.get(Job, 1).n += 1
        assert held(database) == 2
        session.commit()
        assert held(database) == 1
        error = other(try_it).exception(PATIENCE_S)
        assert isinstance(error, exc.OperationalError) and isinstance(error, lockgraph.Timeout)
    assert held(database) == 0


@only_ours
def test_a_sessions_permit_ends_with_its_block(database, session):
    with lockgraph.lock(session, "k", permits=2):
        session.get(Job, 1).n += 1
        assert held(database) == 1
    assert held(database) == 0


@only_ours
def test_a_session_whose_lock_was_taken_away_cannot_commit(database, session):
    with lockgraph.lock(session, "k"):
        session.get(Job, 1).n += 1
    database.value("SELECT lock_kill(txn) FROM lock_table WHERE name = 'k'")
    with pytest.raises(lockgraph.Killed):
        session.commit()
    session.rollback()
    assert session.get(Job, 1).n == 0


@only_ours
def test_a_deadlock_between_a_sessions_lock_and_a_row_is_seen(database, session, other):
    def row_then_name(session):
        session.get(Job, 1, with_for_update=True)
        with lockgraph.lock(session, "k"):
            pass

    with lockgraph.lock(session, "k"):
        rival = other(row_then_name)
        database.wait_for_waiters(1)
        with pytest.raises(exc.OperationalError, match="deadlock"):
            session.get(Job, 1, with_for_update=True)
        session.rollback()
    rival.result(PATIENCE_S)


def test_with_autocommit_off_a_lock_stays_only_for_uncommitted_writes(tmp_path, watch):
    connection = connect(tmp_path / "app.db", autocommit=False)
    database = watch(tmp_path / "app.db")
    with lockgraph.lock(connection, "k"):
        connection.execute("CREATE TABLE t(n)")
        connection.commit()
    assert held(database) == 0
    with lockgraph.lock(connection, "k"):
        connection.execute("INSERT INTO t VALUES (1)")
    assert held(database) == 1
    connection.commit()
    assert held(database) == 0
    connection.close()


def finish(process):
    output = process.communicate(timeout=3 * PATIENCE_S)[0]
    assert process.returncode == 0, output
    return output


EXAMPLE, ALEMBIC_RECIPE = re.findall(r"(?s)```python\n(.*?)```",
                                     (ROOT / "docs/sqlalchemy.md").read_text())


def test_the_manuals_example_runs_and_its_pool_survives_a_fork(start_python):
    assert finish(start_python("-c", "import lockgraph.sqlalchemy, os\n" + EXAMPLE + """
for child in range(3):
    if os.fork() == 0:
        check_out(7)
        os._exit(0)
    os.wait()
with Session(engine) as session:
    print(session.get(Order, 7).payments)
""")) == "4\n"


def test_alembic_upgrades_that_start_together_run_one_after_the_other(tmp_path, start_python):
    (tmp_path / "alembic.ini").write_text(
        "[alembic]\nscript_location = .\nsqlalchemy.url = sqlite+lockgraph:///app.db\n")
    (tmp_path / "env.py").write_text(
        f"import lockgraph.sqlalchemy\ntarget_metadata = None\n{ALEMBIC_RECIPE}"
        "run_migrations_online()\n")
    (tmp_path / "versions").mkdir()
    (tmp_path / "versions/a.py").write_text("""
from alembic import op
revision, down_revision = "a", None
def upgrade():
    op.execute("SELECT lock_acquire('gate'), lock_release('gate')")
    op.execute("CREATE TABLE t(n)")
""")
    gate = connect(tmp_path / "app.db")
    gate.call("lock_acquire", "gate")
    upgrades = [start_python("-m", "alembic", "upgrade", "head") for _ in range(2)]
    gate.wait_for_waiters(2)
    gate.call("lock_release", "gate")
    for upgrade in upgrades:
        finish(upgrade)
    assert gate.column("SELECT * FROM alembic_version") == ["a"]
    gate.close()
