#include "host/teller.h"

#include <sched.h>

namespace lockgraph::host {

using std::to_string;

void Teller::Step() {
  if (!db_ || Below(50) == 0) db_.emplace(path_);
  try {
    Act(*db_);
  } catch (const SqlError& error) {
    if (!error.Is("deadlock") && !error.Is("timeout")) throw;
  }
  db_->Text("SELECT lock_release_all()");
}

void Teller::Act(Connection& db) {
  const std::size_t count = ledger_.accounts.size();
  const std::size_t from = Below(count);
  const std::size_t to = (from + 1 + Below(count - 1)) % count;
  switch (Below(8)) {
    case 0:
      // Names of many sizes, so that pages come and go and hash tables grow.
      db.Text("WITH RECURSIVE n(i) AS (SELECT " + to_string(Below(5000)) +
              " UNION ALL SELECT i + 1 FROM n LIMIT 100)"
              " SELECT count(lock_try(printf('n%0*d', i % 5 * 200, i), 0, 'S')) FROM n");
      return;
    case 1:
      db.Text(Below(2) == 0 ? "SELECT count(*) FROM lock_transactions, lock_waits"
                            : "SELECT count(*) FROM lock_table, lock_stats");
      return;
    case 2:
    case 3:
      return TransferAsNamed(db, from, to);
    default:
      return TransferAsConnection(db, from, to);
  }
}

void Teller::TransferAsConnection(Connection& db, std::size_t from, std::size_t to) {
  const auto take = [&](std::size_t account, const std::string& mode) {
    const char* timeout_ms = Below(4) == 0 ? ", 0.05, " : ", -1, ";
    return db.Number("SELECT lock_acquire(" + to_string(account) + timeout_ms + mode + ")");
  };
  if (Below(2) == 0 && take(from, "'S'") <= ledger_.accounts.at(from).token) {
    throw std::runtime_error("a reader came in beside a writer, or its token fell");
  }
  const std::int64_t from_token = take(from, "'X'");
  Move(from, from_token, to, take(to, "'X'"));
  if (Below(2) == 0) db.Text("SELECT lock_release(" + to_string(to) + ")");
}

void Teller::TransferAsNamed(Connection& db, std::size_t from, std::size_t to) {
  const std::string txn = "'" + db.Text("SELECT lock_begin()") + "'";
  const auto token = [&](std::size_t account) {
    return db.Number("SELECT token FROM lock_table WHERE txn = " + txn + " AND name = '" +
                     to_string(account) + "'");
  };
  for (const std::size_t account : {from, to}) {
    db.Text("SELECT lock_request(" + txn + ", " + to_string(account) + ")");
  }
  if (db.Text("SELECT lock_wait(" + txn + ")") == "granted") Move(from, token(from), to, token(to));
  db.Text("SELECT lock_rollback(" + txn + ")");
}

void Teller::Move(std::size_t from, std::int64_t from_token, std::size_t to,
                  std::int64_t to_token) {
  Ledger::Account& source = ledger_.accounts.at(from);
  Ledger::Account& target = ledger_.accounts.at(to);
  if (from_token <= source.token || to_token <= target.token) {
    throw std::runtime_error("a token did not rise");
  }
  source.token = from_token;
  target.token = to_token;
  const std::int64_t source_had = source.balance;
  const std::int64_t target_had = target.balance;
  sched_yield();
  if (source.token != from_token || target.token != to_token) {
    throw std::runtime_error("an account had two holders");
  }
  source.balance = source_had - 1;
  target.balance = target_had + 1;
  ledger_.transfers.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace lockgraph::host
