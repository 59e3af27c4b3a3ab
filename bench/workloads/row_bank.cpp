#include "workloads/row_bank.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "harness/child.h"
#include "harness/scratch.h"
#include "harness/sql.h"
#include "harness/workers.h"

namespace lockgraph::bench {
namespace {

constexpr std::int64_t kRowOpeningBalance = 1000;
// SQLite attaches ten files, and the extension needs one of those.
constexpr int kMostFiles = 10;

struct alignas(64) RowDesk {
  BankTally tally;
  // The transfers whose COMMIT has returned, and the most that can have committed besides.
  std::atomic<std::int64_t> acknowledged;
  std::atomic<std::int64_t> kills;
};

std::string SchemaOf(int site) { return site == 0 ? "main" : Concat("site", site); }

Connection OpenBank(const RowBank& setting, const ScratchFolder& folder, bool locks_rows) {
  Connection connection(folder.File("bank.db"));
  connection.Execute("PRAGMA busy_timeout = 50000");
  for (int site = 0; site < setting.sites; ++site) {
    const std::string schema = SchemaOf(site);
    if (site != 0) Statement(connection, "ATTACH ? AS " + schema).Run(folder.File(schema + ".db"));
    connection.Execute(Concat("PRAGMA ", schema, ".synchronous = NORMAL"));
    if (!locks_rows) continue;
    connection.Execute(Concat("CREATE VIRTUAL TABLE temp.account", site, " USING lock_rows(",
                              schema, ".account", site, ", site = ", site == 0 ? "local" : schema,
                              ")"));
  }
  if (locks_rows) connection.Execute("CREATE VIRTUAL TABLE temp.teller USING lock_rows(teller)");
  return connection;
}

void CreateBank(const RowBank& setting, const ScratchFolder& folder) {
  const Connection connection = OpenBank(setting, folder, false);
  connection.Text("SELECT lock_config('deadlock', ?), lock_config('victim', ?)", setting.deadlock,
                  setting.victim);
  const auto count_to = [](int end) {
    return Concat("WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT ", end,
                  ")");
  };
  for (int site = 0; site < setting.sites; ++site) {
    const std::string schema = SchemaOf(site);
    if (site != 0) connection.Integer("SELECT lock_add_site(?)", schema);
    connection.Execute(
        Concat("PRAGMA ", schema, ".journal_mode = WAL; CREATE TABLE ", schema, ".account", site,
               "(id INTEGER PRIMARY KEY, balance INTEGER, updates INTEGER);",
               count_to(setting.bank.accounts), " INSERT INTO account", site, " SELECT i, ",
               kRowOpeningBalance, ", 0 FROM n WHERE i % ", setting.sites, " = ", site));
  }
  connection.Execute(Concat("CREATE TABLE teller(id INTEGER PRIMARY KEY, transfers INTEGER);",
                            count_to(setting.bank.processes),
                            " INSERT INTO teller SELECT i, 0 FROM n"));
}

std::string SumSql(const RowBank& setting, std::string_view column) {
  std::string sql = "SELECT 0";
  for (int site = 0; site < setting.sites; ++site) {
    sql += Concat(" + (SELECT coalesce(sum(", column, "), 0) FROM account", site, ")");
  }
  return sql;
}

class RowTeller {
 public:
  RowTeller(const RowBank& setting, const ScratchFolder& folder, std::size_t index, RowDesk& desk)
      : bank_(setting.bank),
        index_(index),
        desk_(desk),
        connection_(OpenBank(setting, folder, setting.locks_rows)),
        begin_(connection_, setting.locks_rows ? "BEGIN" : "SELECT 1"),
        commit_(connection_, setting.locks_rows ? "COMMIT" : "SELECT 1"),
        count_(connection_, "UPDATE teller SET transfers = transfers + 1 WHERE id = ?"),
        total_(connection_, SumSql(setting, "balance")),
        picker_(bank_) {
    std::seed_seq seed{static_cast<std::size_t>(bank_.seed), index,
                       static_cast<std::size_t>(desk.kills)};
    random_.seed(seed);
    for (int site = 0; site < setting.sites; ++site) {
      reads_.emplace_back(connection_, Concat("SELECT balance FROM account", site, " WHERE id = ?",
                                              setting.locks_rows ? " AND for_update = 1" : ""));
      writes_.emplace_back(connection_, Concat("UPDATE account", site, " SET balance = ?, ",
                                               "updates = updates + 1 WHERE id = ?"));
    }
  }

  void Serve(const Worker& worker) {
    std::bernoulli_distribution is_read(bank_.read_share);
    while (worker.Running()) {
      accounts_.clear();
      const auto is_picked = [&](std::size_t each) {
        return std::ranges::count(accounts_, each) != 0;
      };
      while (std::ssize(accounts_) < bank_.locks)
        accounts_.push_back(picker_.Pick(random_, is_picked));
      const bool reads = is_read(random_);
      const std::int64_t began_ns = NowNs();
      while (!Attempt(reads)) {
        if (!worker.Running()) return;
      }
      if (!worker.Running()) return;
      desk_.tally.latency.Add(NowNs() - began_ns);
      ++desk_.tally.commits;
    }
  }

 private:
  bool Attempt(bool reads) {
    try {
      begin_.Run();
      reads ? CheckTotal() : Transfer();
      commit_.Run();
      if (!reads) ++desk_.acknowledged;
      return true;
    } catch (const std::runtime_error& error) {
      const auto word = std::ranges::find_if(kOutcomeWords, [&](std::string_view each) {
        return std::string_view(error.what()).find(Concat("lockgraph: ", each, ":")) !=
               std::string_view::npos;
      });
      if (word == kOutcomeWords.end()) throw;
      ++desk_.tally.outcomes.at(static_cast<std::size_t>(word - kOutcomeWords.begin()));
      if (sqlite3_get_autocommit(connection_.handle()) == 0) connection_.Execute("ROLLBACK");
      return false;
    }
  }

  void CheckTotal() {
    if (total_.Integer() != kRowOpeningBalance * bank_.accounts) ++desk_.tally.unstable_reads;
  }

  // The first account pays each of the others. The sums are done here, so only the locks keep an
  // update from being lost.
  void Transfer() {
    const auto amount = static_cast<std::int64_t>(random_() % 100) + 1;
    std::vector<std::int64_t> balances;
    for (const std::size_t account : accounts_) {
      balances.push_back(reads_[account % reads_.size()].Integer(account) + amount);
      if (bank_.work_us > 0) bank_.Work();
    }
    balances.front() -= amount * std::ssize(accounts_);
    for (std::size_t leg = 0; leg < accounts_.size(); ++leg) {
      writes_[accounts_[leg] % writes_.size()].Run(balances[leg], accounts_[leg]);
    }
    count_.Run(index_);
  }

  const Bank& bank_;
  std::size_t index_;
  RowDesk& desk_;
  Connection connection_;
  Statement begin_;
  Statement commit_;
  Statement count_;
  Statement total_;
  // One for each site.
  std::deque<Statement> reads_;
  std::deque<Statement> writes_;
  AccountPicker picker_;
  std::mt19937_64 random_;
  std::vector<std::size_t> accounts_;
};

void ServeThroughKills(const RowBank& setting, const ScratchFolder& folder, const Worker& worker,
                       RowDesk& desk) {
  std::mt19937_64 random(static_cast<std::size_t>(setting.bank.seed) + worker.index());
  std::exponential_distribution<double> life_s(setting.kills_per_s / setting.bank.processes);
  worker.Start();
  while (worker.Running()) {
    Child teller([&] { RowTeller(setting, folder, worker.index(), desk).Serve(worker); });
    const std::int64_t born_ns = NowNs();
    for (const double life = life_s(random); worker.Running() && !teller.Finished();) {
      const double left = life - SecondsSince(born_ns);
      if (left <= 0) break;
      Sleep(std::min(left, 0.02));
    }
    if (!worker.Running()) return teller.Join();
    ++desk.kills;
  }
}

void AuditRows(const RowBank& setting, const ScratchFolder& folder, const Shared<RowDesk>& desks,
               BankResult& result, Report& report) {
  // A transaction finishes whatever commit a dead teller has left.
  const Connection auditor = OpenBank(setting, folder, true);
  auditor.Execute("BEGIN");
  result.money_gained =
      auditor.Integer(SumSql(setting, "balance")) - kRowOpeningBalance * setting.bank.accounts;
  result.updates_lost = setting.bank.locks * auditor.Integer("SELECT sum(transfers) FROM teller") -
                        auditor.Integer(SumSql(setting, "updates"));
  std::int64_t kills = 0;
  for (const RowDesk& desk : desks) {
    result.tally.Merge(desk.tally);
    kills += desk.kills;
    const std::int64_t stored =
        auditor.Integer("SELECT transfers FROM teller WHERE id = ?", &desk - &desks[0]);
    if (stored >= desk.acknowledged && stored <= desk.acknowledged + desk.kills) continue;
    report.failures.push_back(Concat("a teller was told of ", desk.acknowledged.load(),
                                     " commits, and the database has ", stored));
  }
  auditor.Execute("COMMIT");
  if (const std::string integrity = auditor.Text("PRAGMA integrity_check"); integrity != "ok") {
    report.failures.push_back("integrity_check says " + integrity);
  }
  if (setting.kills_per_s > 0) report.notes.push_back(Concat(kills, " processes were killed."));
}

}  // namespace

BankResult RunRowBank(const RowBank& setting, Report& report) {
  setting.bank.Validate();
  if (setting.sites > kMostFiles) {
    GiveUp("with --style rows each site is an attached file, so --sites can be at most ",
           kMostFiles);
  }
  const ScratchFolder folder;
  CreateBank(setting, folder);
  Crew crew{static_cast<std::size_t>(setting.bank.processes), setting.bank.seconds};
  const Shared<RowDesk> desks(crew.workers);
  crew.each_second = [&](double elapsed) {
    std::int64_t transfers = 0;
    for (const RowDesk& desk : desks) transfers += desk.acknowledged;
    Progress(Concat(std::lround(elapsed), " s: ", Cell(transfers).Text(), " transfers"));
  };
  BankResult result{};
  result.seconds = RunWorkers(crew, [&](const Worker& worker) {
    RowDesk& desk = desks[worker.index()];
    if (setting.kills_per_s > 0) return ServeThroughKills(setting, folder, worker, desk);
    RowTeller teller(setting, folder, worker.index(), desk);
    worker.Start();
    teller.Serve(worker);
  });
  AuditRows(setting, folder, desks, result, report);
  return result;
}

}  // namespace lockgraph::bench
