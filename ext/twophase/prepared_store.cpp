#include "twophase/prepared_store.h"

#include <unordered_map>

#include "core/queue_rules.h"
#include "hosts/hosts.h"
#include "lock/sites.h"
#include "os/failure_point.h"
#include "table/blob.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"

namespace lockgraph::twophase {
namespace {

constexpr std::int64_t kResolutionsKept = 1000;
constexpr auto kResolutionWords = std::to_array<std::string_view>({"commit", "rollback"});

// SQLite's integers are signed.
std::int64_t Signed(TxnId id) { return static_cast<std::int64_t>(id); }

class Restorer {
 public:
  Restorer(const table::GraphGuard& latched, const durable::Durable& durable)
      : latched_(latched),
        durable_(durable),
        holds_(durable.Prepare("SELECT site, name, mode, count, token, since_us "
                               "FROM prepared_holds WHERE txn = ? ORDER BY position")) {}

  void Run() {
    store::Statement txns = durable_.Prepare(
        "SELECT id, name, note, timestamp, priority, work, restarts, home, since_us, holds, host "
        "FROM prepared ORDER BY timestamp");
    std::int64_t restored = 0;
    while (txns.Step()) {
      const Txn& txn = AddTxn(txns);
      for (holds_.With(Signed(txn.id)); holds_.Step();) AddHold(txn);
      Check(txn.request_count == txns.Integer(9), txn.name.view(), "the wrong number of locks");
      restored += txn.request_count;
      os::FailurePoint("restore.txn_added");
    }
    store::Statement all = durable_.Prepare("SELECT count(*) FROM prepared_holds");
    if (!all.Step() || all.Integer(0) != restored) {
      durable_.FailDamaged("it has prepared locks of no transaction");
    }
  }

 private:
  void Check(bool sound, std::string_view txn, std::string_view flaw) const {
    if (!sound) durable_.FailDamaged(Concat("prepared transaction ", Quote(txn), " has ", flaw));
  }

  [[nodiscard]] bool IsSite(std::int64_t id) const {
    return id >= 0 && id < kMaxSites &&
           lock::SiteAt(latched_, static_cast<SiteId>(id)).state != table::SiteState::kAbsent;
  }

  const Txn& AddTxn(const store::Statement& row) {
    const auto id = static_cast<TxnId>(row.Integer(0));
    const std::string_view name = row.Bytes(1);
    const Timestamp timestamp = row.Integer(3);
    Check(!name.empty() && name.size() <= kMaxLabelBytes &&
              !name.starts_with(table::kConnectionPrefix) && FindTxn(latched_, name) == nullptr,
          name, "a name that it cannot have");
    Check(id != 0 && timestamp > 0 && timestamp < INT64_MAX / 2, name, "a bad id or timestamp");

    const Txn& txn = table::AddNamedTxn(latched_, name, nullptr, id);
    if (const std::int64_t host = row.Integer(10); host != kThisHost) {
      Check(host > 0 && host < kMaxHosts && (hosts::KnownHosts(latched_) >> host & 1U) != 0, name,
            "no host");
      table::MakeProxy(latched_, txn, static_cast<HostId>(host));
    }
    latched_.Set(txn.rank.timestamp, timestamp);
    latched_.Set(txn.rank.priority, row.Integer(4));
    latched_.Set(txn.rank.work, row.Integer(5));
    latched_.Set(txn.rank.restarts, static_cast<std::uint32_t>(row.Integer(6)));
    // Its home may have been removed, where it held nothing there.
    if (IsSite(row.Integer(7))) latched_.Set(txn.graph.home, static_cast<SiteId>(row.Integer(7)));
    txn.rank.since_us = row.Integer(8);
    SetPhase(latched_, txn, table::Phase::kInDoubt);
    table::WriteBlob(latched_, txn.two_phase.note, row.Bytes(2));
    // Whatever begins from now on is younger.
    auto& last = latched_.header().last_timestamp;
    last = std::max(last.load(), timestamp);
    return txn;
  }

  void AddHold(const Txn& txn) {
    const std::string_view name = holds_.Bytes(1);
    const std::optional<Mode> mode = ParseMode(holds_.Bytes(2));
    const std::int64_t count = holds_.Integer(3);
    const Token token = holds_.Integer(4);
    Check(IsSite(holds_.Integer(0)), txn.name.view(), "a lock at no site");
    Check(!name.empty() && name.size() <= kMaxNameBytes && mode && count > 0 &&
              count <= kMaxHoldCount,
          txn.name.view(), "a lock with a bad name, mode or count");
    Check(token > 0 && token <= latched_.header().token_floor, txn.name.view(),
          "a token that was never given");

    const table::Key key(latched_.header(), static_cast<SiteId>(holds_.Integer(0)), name);
    const Mode held = mode.value_or(Mode::kX);
    const Request& hold = table::RestoreHold(
        latched_, txn, key, {held, static_cast<std::uint32_t>(count), token, holds_.Integer(5)});
    auto& [claims, holds] = claims_[hold.resource.offset];
    const Mode in_use = ModeInUse(latched_, latched_[hold.resource]);
    const bool fits = IsPermit(std::max(held, in_use))
                          ? held == in_use && count == 1 && ++holds <= PermitsOf(held)
                          : !claims.Block(txn.id, held);
    Check(fits, txn.name.view(), "a lock that conflicts with another's");
    claims.Add(txn.id, held);
  }

  const table::GraphGuard& latched_;
  const durable::Durable& durable_;
  store::Statement holds_;
  // By resource. Walking its holders instead would take quadratic time on a shared name.
  std::unordered_map<std::uint32_t, std::pair<Claims, std::size_t>> claims_;
};

}  // namespace

PreparedTxn CopyPrepared(const table::GraphGuard& latched, const Txn& txn) {
  PreparedTxn copy = {
      txn.id,
      std::string(txn.name.view()),
      table::ReadBlob(latched, txn.two_phase.note),
      {txn.rank.timestamp, txn.rank.priority, txn.rank.work, txn.request_count, txn.rank.restarts},
      txn.graph.home,
      txn.rank.since_us,
      txn.remote.host};
  for (const Request& hold : table::RequestsOf(latched, txn)) {
    const Resource& resource = latched[hold.resource];
    if (hosts::IsRemote(latched, resource.site) || table::FailsOver(latched, resource.site))
      continue;
    copy.holds.push_back({resource.site,
                          std::string(resource.name()),
                          {hold.mode(), hold.count, hold.token, hold.since_us}});
  }
  return copy;
}

void StorePrepared(const durable::Durable& durable, const PreparedTxn& txn) {
  durable.Prepare("INSERT INTO prepared VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
      .With(Signed(txn.id), txn.name, txn.note, txn.key.timestamp, txn.key.priority, txn.key.work,
            std::int64_t{txn.key.restarts}, txn.home == kNoSite ? -1 : std::int64_t{txn.home},
            txn.since_us, std::ssize(txn.holds), std::int64_t{txn.host})
      .Step();
  store::Statement insert =
      durable.Prepare("INSERT INTO prepared_holds VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
  std::int64_t position = 0;
  for (const auto& [site, name, grant] : txn.holds) {
    insert
        .With(Signed(txn.id), ++position, std::int64_t{site}, name, Word(grant.mode),
              std::int64_t{grant.count}, grant.token, grant.since_us)
        .Step();
  }
}

void StoreResolution(const durable::Durable& durable, TxnId id, std::string_view name,
                     Resolution resolution) {
  durable.Prepare("DELETE FROM prepared_holds WHERE txn = ?").With(Signed(id)).Step();
  durable.Prepare("DELETE FROM prepared WHERE id = ?").With(Signed(id)).Step();
  durable.Prepare("INSERT INTO resolved(txn, name, outcome, at_us) VALUES (?, ?, ?, ?)")
      .With(Signed(id), name, kResolutionWords.at(static_cast<std::size_t>(resolution)),
            os::WallUs())
      .Step();
  durable.Prepare("DELETE FROM resolved WHERE seq <= last_insert_rowid() - ?")
      .With(kResolutionsKept)
      .Step();
}

bool IsStored(const durable::Durable& durable, TxnId id) {
  return durable.Prepare("SELECT 1 FROM prepared WHERE id = ?").With(Signed(id)).Step();
}

bool IsResolved(const durable::Durable& durable, TxnId id) {
  return durable.Prepare("SELECT 1 FROM resolved WHERE txn = ?").With(Signed(id)).Step();
}

bool WasCommitted(const durable::Durable& durable, TxnId id) {
  return durable.Prepare("SELECT 1 FROM resolved WHERE txn = ? AND outcome = 'commit'")
      .With(Signed(id))
      .Step();
}

std::optional<Resolved> FindResolved(const durable::Durable& durable, std::string_view name) {
  store::Statement row =
      durable.Prepare("SELECT txn, outcome FROM resolved WHERE name = ? ORDER BY seq DESC");
  if (!row.With(name).Step()) return std::nullopt;
  const auto resolution = ParseWord<Resolution>(row.Bytes(1), kResolutionWords);
  if (!resolution) durable.FailDamaged(Concat("it has an outcome ", Quote(row.Bytes(1))));
  return Resolved{static_cast<TxnId>(row.Integer(0)), *resolution};
}

void RestorePrepared(const table::GraphGuard& latched, const durable::Durable& durable) {
  Restorer(latched, durable).Run();
}

}  // namespace lockgraph::twophase
