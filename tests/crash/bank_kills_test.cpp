// Clerks move money between real rows among random kills: through row-locked tables in two files,
// and through ordinary ones under read committed. Each writes what it has read and changed, so
// only the locks keep an update from being lost.

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "core/text.h"
#include "crash/killer.h"
#include "crash/survivor.h"
#include "environment.h"

namespace lockgraph::crash {
namespace {

enum class Style : std::uint8_t { kRowLocks, kReadCommitted };

struct Books {
  // For each seat, the number of its last transfer that was acknowledged, and of the last begun.
  std::array<std::atomic<std::int64_t>, kSeats> acknowledged{};
  std::array<std::atomic<std::int64_t>, kSeats> begun{};
  std::atomic<std::int64_t> transfers = 0;
};

class Clerk {
 public:
  Clerk(const std::string& path, Style style) : db_(path), style_(style) {
    db_.Execute(Concat("PRAGMA busy_timeout = 30000; ATTACH '", path, "-branch' AS branch"));
    db_.Execute(style == Style::kRowLocks ? R"(CREATE VIRTUAL TABLE temp.near USING lock_rows(near);
                         CREATE VIRTUAL TABLE temp.far USING lock_rows(branch.far);
                         CREATE VIRTUAL TABLE temp.receipt USING lock_rows(receipt))"
                                          : R"(SELECT lock_config('isolation', 'read-committed'),
                                lock_queue_writes(30000))");
  }

  static void MakeBank(const std::string& path) {
    host::Connection(path).Execute(Concat("ATTACH '", path, R"(-branch' AS branch;
        PRAGMA journal_mode = WAL;
        CREATE TABLE near(id INTEGER PRIMARY KEY, balance);
        CREATE TABLE branch.far(id INTEGER PRIMARY KEY, balance);
        CREATE TABLE receipt(seat INTEGER PRIMARY KEY, number);
        INSERT INTO near VALUES (0, 0), (1, 0), (2, 0), (3, 0);
        INSERT INTO far VALUES (0, 0), (1, 0), (2, 0), (3, 0);
        INSERT INTO receipt VALUES (0, 0), (1, 0), (2, 0), (3, 0))"));
  }

  void Step(Books& books, std::size_t seat, std::mt19937_64& random) {
    try {
      random() % 8 == 0 ? Audit() : Transfer(books, seat, random);
    } catch (const host::SqlError& error) {
      if (!error.Is("deadlock") && !error.Is("in_doubt")) throw;
      if (sqlite3_get_autocommit(db_.get()) == 0) db_.Execute("ROLLBACK");
      if (error.Is("in_doubt")) CommitThoseInDoubt();
    }
  }

  void Audit() {
    db_.Execute("BEGIN");
    for (int id = 0; id < 4; ++id) Lock(id);
    const std::int64_t near = db_.Number("SELECT sum(balance) FROM near");
    if (near + db_.Number("SELECT sum(balance) FROM far") != 0) {
      throw std::runtime_error("money was made or lost");
    }
    db_.Execute("COMMIT");
  }

  std::int64_t ReadReceipt(const Books& books, std::size_t seat) {
    const std::int64_t number =
        db_.Number(Concat("SELECT number FROM receipt WHERE seat = ", seat));
    if (number < books.acknowledged.at(seat) || number > books.begun.at(seat)) {
      throw std::runtime_error("a commit was lost, or made twice");
    }
    return number;
  }

  void CommitThoseInDoubt() {
    const char* next = "SELECT max(txn) FROM lock_transactions WHERE state = 'in-doubt'";
    for (std::string txn; !(txn = db_.Text(next)).empty();) {
      try {
        db_.Text(Concat("SELECT lock_commit('", txn, "')"));
      } catch (const host::SqlError& error) {
        // Another clerk may have come first.
        if (!error.Is("invalid") || db_.Text(next) == txn) throw;
      }
    }
  }

 private:
  void Transfer(Books& books, std::size_t seat, std::mt19937_64& random) {
    const bool has_row_locks = style_ == Style::kRowLocks;
    db_.Execute("BEGIN");
    const std::int64_t number = ReadReceipt(books, seat) + 1;
    books.begun.at(seat) = number;
    const auto from = static_cast<int>(random() % 4);
    const int to = (from + 1 + static_cast<int>(random() % 3)) % 4;
    // SQLite's own commit to two files in WAL mode is not atomic.
    const char* to_table = has_row_locks && random() % 2 == 0 ? "far" : "near";
    const std::int64_t source = ReadBalance("near", from);
    db_.Execute("SAVEPOINT kept");
    const std::int64_t target = ReadBalance(to_table, to);
    db_.Execute(Concat("UPDATE near SET balance = ", source - 1, " WHERE id = ", from, ";",
                       "UPDATE ", to_table, " SET balance = ", target + 1, " WHERE id = ", to, ";",
                       "UPDATE receipt SET number = ", number, " WHERE seat = ", seat, ";",
                       "SAVEPOINT undone; DELETE FROM near WHERE id = ", from,
                       "; ROLLBACK TO undone; RELEASE kept"));
    if (has_row_locks && random() % 4 == 0) {
      const std::string txn = Concat("'T", random(), "'");
      db_.Execute(Concat("SELECT lock_prepare_xact(", txn, "); COMMIT"));
      // Whoever finds it in doubt commits it.
      books.acknowledged.at(seat) = number;
      db_.Text(Concat("SELECT lock_commit(", txn, ")"));
    } else {
      db_.Execute("COMMIT");
    }
    books.acknowledged.at(seat) = number;
    ++books.transfers;
  }

  void Lock(int id) {
    if (style_ == Style::kReadCommitted) db_.Text(Concat("SELECT lock_acquire_xact(", id, ", -1)"));
  }

  std::int64_t ReadBalance(const char* table, int id) {
    Lock(id);
    return db_.Number(Concat("SELECT balance FROM ", table, " WHERE id = ", id));
  }

  host::Connection db_;
  Style style_;
};

void RunBankAmongKills(Style style) {
  const host::ScratchDatabase database;
  Clerk::MakeBank(database.path());
  // It keeps the space alive without opening the database, which must not be open across a fork.
  host::Connection watcher(":memory:");
  watcher.Text(Concat("SELECT lock_use_space('", database.path(), "')"));
  const Shared<Books> books;
  const auto work = [&](std::size_t seat, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    for (Clerk clerk(database.path(), style);;) clerk.Step(*books, seat, random);
  };
  const std::int64_t kills =
      KillAtRandom({work, books->transfers, 10'000}, environment::Scaled(30));

  Clerk auditor(database.path(), style);
  auditor.CommitThoseInDoubt();
  EXPECT_NO_THROW(auditor.Audit());
  for (std::size_t seat = 0; seat < kSeats; ++seat) {
    EXPECT_NO_THROW(auditor.ReadReceipt(*books, seat));
  }
  EXPECT_EQ(watcher.Text("SELECT group_concat(name) FROM lock_table"), "");
  ExpectWholeHistory(watcher);
  std::cout << kills << " kills, " << books->transfers << " transfers\n";
}

TEST(RandomKills, LoseNoCommitOfRowLockedTables) { RunBankAmongKills(Style::kRowLocks); }
TEST(RandomKills, LoseNoUpdateUnderReadCommitted) { RunBankAmongKills(Style::kReadCommitted); }

}  // namespace
}  // namespace lockgraph::crash
