#pragma once

// The switch table, through its SQL functions. The first change begins a transaction, so that all
// that arrived together shares a commit.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bridge/devices_file.h"
#include "store/database.h"

namespace lockgraph::bridge {

class Table {
 public:
  // `db` has the extension loaded. A wait for the write lock ends only once `stopping` holds, and
  // then raises `interrupted`.
  Table(store::Database db, std::function<bool()> stopping);

  [[nodiscard]] bool is_wal() const { return is_wal_; }

  // Adds the devices and stores their settings. They are offline until they are heard of.
  void Register(const DevicesFile& file);

  // `SELECT <call>` as text, or empty for NULL. Raises the extension's error as it was.
  template <typename... Values>
  std::string Value(const char* call, const Values&... values) {
    return FirstValue(Prepared(call).With(values...));
  }
  // The same for a call that writes.
  template <typename... Values>
  std::string Call(const char* call, const Values&... values) {
    Begin();
    return Value(call, values...);
  }

  // The channels that have been reported, and their states.
  Reading Reported(const std::string& device);

  struct Agenda {
    std::vector<std::string> due;
    // When the next of the others is.
    std::optional<std::int64_t> next_us;
  };
  // Other gateways may serve the devices that are not `ours`.
  Agenda Due(const std::function<bool(const std::string&)>& ours);
  std::optional<Order> Take(const std::string& device);

  // Where a pulse was taken, it also waits for the disk: a power cut must not bring that back.
  void Commit();

 private:
  store::Statement& Prepared(const char* selected);
  std::string FirstValue(store::Statement& statement);
  void Begin();
  void Patiently(const std::function<void()>& step);

  store::Database db_;
  std::function<bool()> stopping_;
  std::map<const char*, store::Statement> statements_;
  bool is_wal_ = false;
  bool took_pulse_ = false;
};

}  // namespace lockgraph::bridge
