#include <filesystem>

#include "harness/command.h"
#include "harness/scratch.h"
#include "harness/sql.h"
#include "harness/timing.h"

namespace lockgraph::bench {
namespace {

// A space whose connections have all closed, leaving prepared locks.
class PreparedSpace {
 public:
  PreparedSpace(int locks, int transactions) : locks_(locks) {
    const Connection connection(database());
    connection.Execute("PRAGMA user_version = 1");
    Statement request(connection, "SELECT lock_request('t' || ?, 'row:' || ?)");
    for (int txn = 0; txn < std::min(transactions, locks); ++txn) {
      connection.Text("SELECT lock_begin('t' || ?)", txn);
      for (int lock = txn; lock < locks; lock += transactions) request.Run(txn, lock);
      connection.Integer("SELECT lock_prepare('t' || ?, 'a note')", txn);
    }
  }

  // The first call after the loss of the side file.
  [[nodiscard]] double SecondsToRestore() const {
    std::filesystem::remove(database() + "-locks");
    const Connection connection(database());
    const std::int64_t start = NowNs();
    connection.Execute("SELECT lock_self()");
    const double seconds = SecondsSince(start);
    const std::int64_t found = connection.Integer("SELECT count(*) FROM lock_table");
    if (found != locks_) GiveUp("prepared ", locks_, " locks, and ", found, " came back");
    return seconds;
  }

 private:
  [[nodiscard]] std::string database() const { return folder_.File("bench.db"); }

  ScratchFolder folder_;
  int locks_;
};

class Restore : public Command {
  std::vector<Option> Options() override {
    return {
        NumberOption("--locks", "Prepared locks to restore", locks_, 1, 1'000'000),
        NumberOption("--transactions", "Transactions that share them", transactions_, 1, 10'000),
        NumberOption("--rounds", "Restores of each size", rounds_, 1, 1000),
    };
  }

  void Run(Report& report) override {
    std::vector<int> sizes = {0};
    sizes.insert(sizes.end(), locks_.begin(), locks_.end());
    std::vector<std::unique_ptr<PreparedSpace>> spaces;
    spaces.reserve(sizes.size());
    for (const int size : sizes) {
      spaces.push_back(std::make_unique<PreparedSpace>(size, transactions_));
    }
    const std::vector<double> seconds =
        InterleavedMedians("restore", rounds_, spaces.size(),
                           [&](std::size_t index) { return spaces[index]->SecondsToRestore(); });

    Table table = {"restore", "Restoring prepared locks", {"locks", "open_ms", "each_lock_ns"}};
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      const Cell each = index > 0 ? (seconds[index] - seconds[0]) * 1e9 / sizes[index] : Cell();
      table.rows.push_back({sizes[index], seconds[index] * 1e3, each});
    }
    report.tables.push_back(table);
    report.notes.emplace_back("The time for each lock leaves out that of opening an empty space.");
  }

  std::vector<int> locks_ = {1000, 10'000};
  int transactions_ = 1;
  int rounds_ = 15;
};

const Registration<Restore> kRestore("restore", "Bringing prepared locks back after a reboot");

}  // namespace
}  // namespace lockgraph::bench
