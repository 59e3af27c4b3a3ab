#include "rows/tables/table_locks.h"

#include <utility>

#include "core/limits.h"

namespace lockgraph::rows {
namespace {

// Those that keep out nobody whom `mode` lets in.
constexpr ModeSet NoStrongerThan(Mode mode) {
  ModeSet weaker = 0;
  for (std::size_t other = 0; other < kModeCount; ++other) {
    if ((kConflicts[other] & ~kConflicts[lockgraph::Index(mode)]) == 0) weaker |= Bit(Mode(other));
  }
  return weaker;
}

constexpr bool Implies(ModeSet held, Mode mode) {
  for (std::size_t other = 0; (held >> other) != 0; ++other) {
    if ((held >> other & 1) != 0 && (kConflicts[lockgraph::Index(mode)] & ~kConflicts[other]) == 0)
      return true;
  }
  return false;
}

static_assert(Implies(Bit(Mode::kU), Mode::kS) && !Implies(Bit(Mode::kU), Mode::kIX));
static_assert(NoStrongerThan(Mode::kIX) == (Bit(Mode::kIS) | Bit(Mode::kIX)));

}  // namespace

void TableLocks::Name(const std::string& name, std::string site) {
  site_ = std::move(site);
  table_name_ = ("table:" + name).substr(0, kMaxNameBytes);
  row_name_ = "row:" + name + ":";
  prefix_size_ = row_name_.size();
}

bool TableLocks::Covers(Mode mode) const {
  return Implies(table_, mode == Mode::kIX ? Mode::kX : mode);
}

bool TableLocks::LockTable(Mode mode) {
  if (Implies(table_, mode)) return false;
  const LockRequest lock = {site_, table_name_, mode};
  acquire_(lock);
  Note(lock, table_);
  return true;
}

bool TableLocks::LockKey(const std::string& key, Mode mode) {
  if (Covers(mode)) return false;
  const auto found = keys_.find(key);
  if (found != keys_.end() && Implies(found->second, mode)) return false;
  if (found == keys_.end() && keys_.size() >= kEscalateAt) {
    Escalate(mode);
    return true;
  }
  LockTable(mode == Mode::kS ? Mode::kIS : Mode::kIX);
  const LockRequest lock = Request(key, mode);
  acquire_(lock);
  Note(lock, found != keys_.end() ? found->second : keys_[key]);
  return true;
}

bool TableLocks::TryKey(const std::string& key) {
  if (keys_.size() >= kEscalateAt) Escalate(Mode::kX);
  if (Covers(Mode::kX)) return true;
  const auto found = keys_.find(key);
  if (found != keys_.end() && Implies(found->second, Mode::kX)) return true;
  LockTable(Mode::kIX);
  const LockRequest lock = Request(key, Mode::kX);
  if (!host_.TryAcquire(lock, 0)) return false;
  Note(lock, keys_[key]);
  return true;
}

void TableLocks::Escalate(Mode mode) {
  const Mode whole = mode == Mode::kS ? Mode::kS : Mode::kX;
  LockTable(whole);
  std::erase_if(keys_, [&](const auto& held) {
    if ((held.second & ~NoStrongerThan(whole)) != 0) return false;
    GiveBack(Request(held.first, whole), held.second);
    return true;
  });
}

void TableLocks::Forget() {
  table_ = 0;
  // Clearing takes as long as the map has ever been large.
  keys_.size() > 64 ? void(keys_ = decltype(keys_)()) : keys_.clear();
}

LockRequest TableLocks::Request(const std::string& key, Mode mode) {
  row_name_.resize(prefix_size_);
  row_name_ += key;
  return {site_, std::string_view(row_name_).substr(0, kMaxNameBytes), mode};
}

void TableLocks::Note(const LockRequest& lock, ModeSet& held) {
  const ModeSet needless = held & NoStrongerThan(lock.mode);
  held = static_cast<ModeSet>((held & ~needless) | Bit(lock.mode));
  GiveBack(lock, needless);
}

void TableLocks::GiveBack(LockRequest lock, ModeSet modes) {
  for (std::size_t mode = 0; (modes >> mode) != 0; ++mode) {
    lock.mode = static_cast<Mode>(mode);
    if ((modes & Bit(lock.mode)) != 0) host_.GiveBack(lock);
  }
}

}  // namespace lockgraph::rows
