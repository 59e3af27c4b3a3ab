// lock_config, lock_settings and lock_stats.

#include "lock/graph_latch.h"
#include "lock/short_turns.h"
#include "space/settings.h"
#include "space/snapshot.h"
#include "sqlite/binding/features.h"
#include "sqlite/transaction/transaction.h"

namespace lockgraph::sqlite {
namespace {

using space::Setting;

enum class OwnSetting : std::uint8_t {
  kTimeoutMs,
  kPriority,
  kLabel,
  kIsolation,
  kRefusedCommit,
  kShareCommits,
  kTurnMs,
};
constexpr auto kOwnSettingWords = std::to_array<std::string_view>(
    {"timeout_ms", "priority", "label", "isolation", "refused_commit", "share_commits", "turn_ms"});

Cell ReadShared(Connection& connection, Setting setting) {
  std::string value = space::ReadSetting(connection.session(), setting);
  if (setting == Setting::kMaxMb || setting == Setting::kConfirm ||
      setting >= Setting::kTokenFloor) {
    return *ParseInteger(value);
  }
  return value;
}

Cell InMilliseconds(std::int64_t duration_ns) {
  if (duration_ns == os::kForeverNs) return std::int64_t{-1};
  if (duration_ns % os::kMillisecondNs == 0) return duration_ns / os::kMillisecondNs;
  return static_cast<double>(duration_ns) / os::kMillisecondNs;
}

Cell ReadOwn(Connection& connection, OwnSetting setting) {
  Transaction& transaction = connection.transaction();
  if (setting == OwnSetting::kIsolation) {
    return std::string(
        kIsolationWords.at(static_cast<std::size_t>(transaction.read_committed().isolation())));
  }
  if (setting == OwnSetting::kRefusedCommit) {
    return std::string(
        kRefusedCommitWords.at(static_cast<std::size_t>(transaction.refused_commit)));
  }
  if (setting == OwnSetting::kShareCommits) return std::int64_t{connection.shares_commits ? 1 : 0};
  if (setting == OwnSetting::kPriority) return connection.session().own().rank.priority;
  if (setting == OwnSetting::kLabel) {
    const std::string_view label = connection.session().slot().label.view();
    return label.empty() ? Cell() : std::string(label);
  }
  return InMilliseconds(setting == OwnSetting::kTurnMs ? connection.session().turn.length_ns
                                                       : connection.timeout_ns);
}

template <typename Enum>
Enum ChosenWord(Call& call, std::span<const std::string_view> words) {
  const auto chosen = ParseWord<Enum>(call.Bytes(1).value_or(words.front()), words);
  if (!chosen) call.Refuse(1, Concat("must be ", ListWords(words)));
  return *chosen;
}

// NULL sets the default.
void WriteOwn(Call& call, OwnSetting setting) {
  if (setting == OwnSetting::kTimeoutMs) {
    call.connection().timeout_ns = call.Timeout(1, os::kForeverNs);
    return;
  }
  if (setting == OwnSetting::kShareCommits) {
    const auto shares = ParseBoolean(call.Bytes(1).value_or("0"));
    if (!shares) call.Refuse(1, "must be 1 or 0");
    call.connection().shares_commits = *shares;
    return;
  }
  Transaction& transaction = call.connection().transaction();
  if (setting == OwnSetting::kIsolation) {
    return transaction.read_committed().SetIsolation(ChosenWord<Isolation>(call, kIsolationWords));
  }
  if (setting == OwnSetting::kRefusedCommit) {
    transaction.refused_commit = ChosenWord<RefusedCommit>(call, kRefusedCommitWords);
    return;
  }
  Session& session = call.session();
  if (setting == OwnSetting::kTurnMs) {
    const std::int64_t length_ns = call.Timeout(1, 0);
    if (length_ns > lock::kLongestShortTurnNs) {
      call.Refuse(1, Concat("must be from 0 to ", lock::kLongestShortTurnNs / os::kMillisecondNs));
    }
    session.turn.length_ns = length_ns;
    return;
  }
  if (setting == OwnSetting::kPriority) {
    const std::int64_t priority = call.IsNull(1) ? 0 : call.Integer(1);
    return UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) {
      session.Set(session.own().rank.priority, priority);
    });
  }
  const std::string_view label = call.Bytes(1).value_or("").empty() ? "" : call.TxnName(1);
  UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) {
    session.Set(session.slot().label, table::Label::Of(label));
  });
}

void LockConfig(Call& call) {
  const std::string_view key = call.Bytes(0).value_or("");
  const bool writes = call.size() == 2;
  if (const auto own = ParseWord<OwnSetting>(key, kOwnSettingWords)) {
    if (writes) WriteOwn(call, *own);
    return ReturnCell(call.context(), ReadOwn(call.connection(), *own));
  }
  const auto shared = ParseWord<Setting>(key, space::kSettingWords);
  if (!shared) {
    std::vector<std::string_view> keys(space::kSettingWords.begin(), space::kSettingWords.end());
    keys.insert(keys.end(), kOwnSettingWords.begin(), kOwnSettingWords.end());
    call.Refuse(0, Concat("must be ", ListWords(keys)));
  }
  if (writes) space::WriteSetting(call.session(), *shared, call.Bytes(1));
  ReturnCell(call.context(), ReadShared(call.connection(), *shared));
}

std::unique_ptr<Rows> ReadSettings(const Scan& scan) {
  std::vector<std::vector<Cell>> rows;
  for (std::size_t index = 0; index < space::kSettingWords.size(); ++index) {
    rows.push_back({std::string(space::kSettingWords.at(index)),
                    ReadShared(scan.connection, static_cast<Setting>(index))});
  }
  for (std::size_t index = 0; index < kOwnSettingWords.size(); ++index) {
    rows.push_back({std::string(kOwnSettingWords.at(index)),
                    ReadOwn(scan.connection, static_cast<OwnSetting>(index))});
  }
  return RowsOf(std::move(rows));
}

std::unique_ptr<Rows> ReadStatRows(const Scan& scan) {
  std::vector<std::vector<Cell>> rows;
  for (auto& [name, value] : space::ReadStats(scan.connection.session())) {
    rows.push_back({std::move(name), value});
  }
  return RowsOf(std::move(rows));
}

constexpr auto kConfigFunctions =
    std::to_array<Function>({{"lock_config(key, value)", 1, LockConfig}});

constexpr auto kConfigTables = std::to_array<Table>({
    {"lock_stats", "name TEXT, value INTEGER", ReadStatRows},
    {"lock_settings", "name TEXT, value", ReadSettings},
});

}  // namespace

std::span<const Function> ConfigFunctions() { return kConfigFunctions; }
std::span<const Table> ConfigTables() { return kConfigTables; }

}  // namespace lockgraph::sqlite
