import signal

import pytest


@pytest.fixture
def ruby(start, examples):
    page = "".join(examples("ruby.md", "ruby"))
    return lambda code: start("ruby", "-we", f"{page}\ndb = open_database('app.db')\n{code}")


def test_zero_is_true_and_run_alone_knows(ruby, db):
    db.call("lock_acquire", "taken")
    assert ruby("""
        puts "fooled" if db.get_first_value("SELECT lock_try('taken')")
        p run_alone(db, "taken") { puts "ran" }
        p run_alone(db, "free") { puts "ran" }
        run_alone(db, "free") { raise "failed" } rescue puts $!
        p db.execute("SELECT name FROM lock_table")
    """).lines() == ["fooled", "false", "ran", "true", "failed", '[["taken"]]']


def test_a_wait_in_sql_keeps_the_holders_thread_from_releasing(ruby, db):
    assert ruby("""
        other = open_database("app.db")
        other.execute("SELECT lock_acquire('a')")
        Thread.new do
          Thread.pass until other.get_first_value("SELECT count(*) FROM lock_waits") == 1
          other.execute("SELECT lock_release('a')")
        end
        db.execute("SELECT lock_acquire('a', 200)") rescue puts $!.class, $!.message[0, 18]
    """).lines() == ["SQLite3::SQLException", "lockgraph: timeout"]


def test_threads_of_forked_workers_lose_no_update(ruby, db):
    db.executescript("CREATE TABLE counter(n); INSERT INTO counter VALUES (0)")
    assert ruby("""
        db.close
        2.times do
          fork do
            [%w[a b], %w[b a], %w[a]].map do |names|
              Thread.new(open_database("app.db")) do |own|
                own.execute("PRAGMA synchronous = OFF")
                15.times do
                  with_locks(own, *names) do
                    own.transaction do
                      n = own.get_first_value("SELECT n FROM counter")
                      sleep 0.001
                      own.execute("UPDATE counter SET n = ?", n + 1)
                    end
                  end
                rescue SQLite3::AbortException
                  retry
                end
              end
            end.each(&:join)
          end
        end
        Process.waitall
    """).lines() == []
    assert db.value("SELECT n FROM counter") == 90


def test_with_locks_gives_tokens_and_raises_an_abort(ruby, db):
    db.rows("SELECT lock_begin('old'), lock_request('old', 'b')")
    program = ruby("""
        with_locks(db, "a") { |token| p db.get_first_value("SELECT lock_check('a', ?)", token) }
        with_locks(db, "a", "b") { puts "ran" } rescue puts $!.class
    """)
    db.wait_for_waiters(1)
    assert db.call("lock_request", "old", "a") == "granted"
    assert program.lines() == ["1", "SQLite3::AbortException"]


def test_timeout_and_ctrl_c_end_with_locks(ruby, db):
    db.call("lock_acquire", "a")
    program = ruby("""
        require "timeout"
        trap("INT") { raise Interrupt }
        Timeout.timeout(0.02) { with_locks(db, "a") { puts "ran" } } rescue puts $!.class
        $stdout.flush
        begin
          with_locks(db, "a") { puts "ran" }
        rescue Interrupt
          p db.get_first_value("SELECT count(*) FROM lock_waits")
        end
    """)
    assert program.stdout.readline() == "Timeout::Error\n"
    db.wait_for_waiters(1)
    program.send_signal(signal.SIGINT)
    assert program.lines() == ["0"]
