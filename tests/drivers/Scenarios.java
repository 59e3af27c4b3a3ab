import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import javax.sql.DataSource;

/** What test_jdbc.py runs, beside the classes of docs/jdbc.md. */
class Scenarios {
  static String value(Connection connection, String sql) throws SQLException {
    try (var statement = connection.createStatement()) {
      if (!statement.execute(sql)) return null;
      var rows = statement.getResultSet();
      return rows.next() ? rows.getString(1) : null;
    }
  }

  interface Step {
    void run() throws Exception;
  }

  static void report(Step step) {
    try {
      step.run();
      System.out.println("ok");
    } catch (Exception error) {
      System.out.println(error.getMessage().replaceAll("(?s).*lockgraph: (\\w+):.*", "$1"));
    }
  }

  /** Each thread reads before it locks, and half of them lock in the other order. */
  static void transfers(DataSource pool) throws Exception {
    var threads = Executors.newCachedThreadPool();
    var tasks = new ArrayList<Callable<Void>>();
    for (int thread = 0; thread < 8; thread++) {
      int first = thread % 4;
      int second = (thread + (thread < 4 ? 1 : 3)) % 4;
      tasks.add(() -> {
        for (int round = 0; round < 15; round++) {
          Transactions.run(pool, connection -> {
            value(connection, "SELECT sum(n) FROM account");
            for (int id : new int[] {first, second}) {
              Transactions.lock(connection, "account:" + id);
              LockSupport.parkNanos(500_000);
            }
            for (int id : new int[] {first, second}) {
              String n = value(connection, "SELECT n FROM account WHERE id = " + id);
              value(connection, "UPDATE account SET n = " + n + " + 1 WHERE id = " + id);
            }
          });
        }
        return null;
      });
    }
    threads.invokeAll(tasks).forEach(task -> report(task::get));
    threads.shutdown();
  }

  static void refusedCommit(DataSource pool, String setting) throws Exception {
    try (var victim = pool.getConnection(); var other = pool.getConnection()) {
      if (setting.equals("default")) value(victim, "SELECT lock_config('refused_commit', NULL)");
      victim.setAutoCommit(false);
      Transactions.lock(victim, "a");
      value(victim, "UPDATE account SET n = 1");
      value(other, "SELECT lock_kill('" + value(victim, "SELECT lock_self()") + "')");
      report(victim::commit);
      report(victim::rollback);
      value(victim, "UPDATE account SET n = 2");
      System.out.println(value(other, "SELECT max(n) FROM account"));
      // Closing would roll back, which fails without the setting.
      System.exit(0);
    }
  }

  /** The pool itself must clean up after a borrower whose commit was refused. */
  static void returned(DataSource pool) throws Exception {
    String[] borrowed = new String[2];
    report(() -> {
      try (var victim = pool.getConnection()) {
        victim.setAutoCommit(false);
        Transactions.lock(victim, "a");
        value(victim, "UPDATE account SET n = 1");
        borrowed[0] = value(victim, "SELECT lock_self()");
        value(victim, "SELECT lock_kill(lock_self())");
        victim.commit();
      }
    });
    Transactions.run(pool, connection -> {
      Transactions.lock(connection, "a");
      borrowed[1] = value(connection, "SELECT lock_self()");
      value(connection, "UPDATE account SET n = n + 10");
    });
    System.out.println(borrowed[0].equals(borrowed[1]));
  }

  static void waits(DataSource pool) throws Exception {
    try (var holder = pool.getConnection(); var waiter = pool.getConnection();
        var statement = waiter.createStatement()) {
      value(holder, "SELECT lock_acquire('a')");
      statement.setQueryTimeout(1);
      var wait = new FutureTask<>(() -> statement.execute("SELECT lock_acquire('a')"));
      var thread = new Thread(wait);
      thread.start();
      while (value(holder, "SELECT waiter FROM lock_waits") == null) Thread.sleep(1);
      thread.interrupt();
      thread.join(1200);
      System.out.println(wait.isDone());
      statement.cancel();
      report(wait::get);
      value(waiter, "SELECT lock_join('" + value(holder, "SELECT lock_self()") + "')");
      report(() -> value(waiter, "SELECT lock_acquire('a')"));
      report(() -> value(waiter, "SELECT load_extension('lockgraph')"));
    }
  }

  public static void main(String[] words) throws Exception {
    try (var pool = LockingDataSource.pool("app.db")) {
      switch (words[0]) {
        case "transfers" -> transfers(pool);
        case "refused" -> refusedCommit(pool, words[1]);
        case "returned" -> returned(pool);
        default -> waits(pool);
      }
    }
  }
}
