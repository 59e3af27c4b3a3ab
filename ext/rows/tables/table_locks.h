#pragma once

// One transaction's locks on one table: the intention modes, and escalation.

#include <functional>
#include <string>
#include <unordered_map>

#include "rows/host.h"

namespace lockgraph::rows {

// With this many names locked in one table, a transaction locks the table instead.
constexpr std::size_t kEscalateAt = 5000;

class TableLocks {
 public:
  // `acquire` takes a lock, waiting if it must.
  TableLocks(Host& host, std::function<void(const LockRequest&)> acquire)
      : host_(host), acquire_(std::move(acquire)) {}

  // `name` is `<schema>.<table>`. Nothing may be held.
  void Name(const std::string& name, std::string site);

  // Whether the table's lock makes this mode needless on its keys.
  [[nodiscard]] bool Covers(Mode mode) const;
  // These return whether a lock was taken, so that what was read before may be out of date.
  bool LockTable(Mode mode);
  bool LockKey(const std::string& key, Mode mode);
  // Mode X, without waiting for the key. Returns whether it is held.
  bool TryKey(const std::string& key);

  void Forget();

 private:
  // Takes the table in place of its keys, for a caller that needs them in this mode.
  void Escalate(Mode mode);
  LockRequest Request(const std::string& key, Mode mode);
  // Notes the new hold, and gives back those that it makes needless.
  void Note(const LockRequest& lock, ModeSet& held);
  void GiveBack(LockRequest lock, ModeSet modes);

  Host& host_;
  std::function<void(const LockRequest&)> acquire_;
  std::string site_;
  std::string table_name_;
  // The prefix of row names, and then the key that was last asked for.
  std::string row_name_;
  std::size_t prefix_size_ = 0;
  ModeSet table_ = 0;
  std::unordered_map<std::string, ModeSet> keys_;
};

}  // namespace lockgraph::rows
