#include "bridge/table.h"

#include "bridge/payload.h"
#include "os/clock.h"
#include "os/futex.h"
#include "sqlite/switches/access.h"
#include "store/raised.h"
#include "store/wal.h"

namespace lockgraph::bridge {
namespace {

constexpr const char* kUsingTable = "cannot use the switch table";
constexpr int kBusyTimeoutMs = 500;

}  // namespace

Table::Table(store::Database db, std::function<bool()> stopping)
    : db_(std::move(db)), stopping_(std::move(stopping)) {
  sqlite3_busy_timeout(db_.get(), kBusyTimeoutMs);
  Patiently([&] {
    is_wal_ = Value("journal_mode FROM pragma_journal_mode") == "wal";
    if (is_wal_) store::Execute(db_.get(), "PRAGMA synchronous = NORMAL", kUsingTable);
  });
  if (*sqlite3_db_filename(db_.get(), "main") == '\0') return;
  Patiently([&] { Value("lock_queue_writes(?)", kBusyTimeoutMs); });
}

void Table::Patiently(const std::function<void()>& step) {
  for (;; os::Sleep(os::kMillisecondNs)) {
    try {
      return step();
    } catch (const Error& error) {
      if (error.cause() != Cause::kTimeout) throw;
    }
    if (stopping_()) Fail(Cause::kInterrupted, "gave up waiting for the database");
  }
}

store::Statement& Table::Prepared(const char* selected) {
  const auto found = statements_.find(selected);
  if (found != statements_.end()) return found->second;
  return statements_.try_emplace(selected, db_.get(), Concat("SELECT ", selected), kUsingTable)
      .first->second;
}

std::string Table::FirstValue(store::Statement& statement) {
  const bool has_row = sqlite3_step(statement.get()) == SQLITE_ROW;
  std::string value(has_row ? statement.Bytes(0) : "");
  statement.Reset();
  if (!has_row) store::FailAsRaised(db_.get(), kUsingTable);
  return value;
}

void Table::Begin() {
  if (sqlite3_get_autocommit(db_.get()) == 0) return;
  Patiently([&] { store::Execute(db_.get(), "BEGIN IMMEDIATE", kUsingTable); });
}

void Table::Commit() {
  if (sqlite3_get_autocommit(db_.get()) != 0) return;
  Patiently([&] { store::Execute(db_.get(), "COMMIT", kUsingTable); });
  if (std::exchange(took_pulse_, false) && is_wal_ && !store::SyncWal(db_.get())) {
    Fail(Cause::kIo, "cannot sync the database");
  }
}

void Table::Register(const DevicesFile& file) {
  for (const DeviceSpec& device : file.devices) {
    const auto configure = [&](const std::string& key, const std::string& value) {
      try {
        Call("switch_config(?, ?, ?)", device.name, key, value);
      } catch (const Error& error) {
        if (error.cause() == Cause::kIo || error.cause() == Cause::kInterrupted) throw;
        const std::string_view detail = error.detail();
        Fail(Cause::kInvalid, key, ": ", detail.substr(0, detail.rfind("; the call is")));
      }
    };
    file.About(device.name, [&] {
      Call("switch_add(?, ?)", device.name, device.channels);
      Call("switch_online(?, 0)", device.name);
      configure("per_channel", device.dialect->TakesChannels() ? "1" : "0");
      for (const auto& [key, value] : device.settings) configure(key, value);
    });
  }
  Commit();
}

Reading Table::Reported(const std::string& device) {
  Reading reading;
  Patiently([&] {
    store::Statement& rows =
        Prepared("channel, reported FROM switch_state WHERE device = ? AND reported IS NOT NULL");
    for (rows.With(device); rows.Step();) {
      reading.Add(static_cast<int>(rows.Integer(0)), rows.Integer(1) != 0);
    }
  });
  return reading;
}

Table::Agenda Table::Due(const std::function<bool(const std::string&)>& ours) {
  Agenda agenda;
  Patiently([&] {
    agenda = {};
    store::Statement& rows = Prepared(
        "name, due_us, saved_us FROM main.lockgraph_switch_devices WHERE due_us IS NOT NULL "
        "ORDER BY due_us");
    for (rows.With(); !agenda.next_us && rows.Step();) {
      std::string name(rows.Bytes(0));
      if (!ours(name)) continue;
      // One that was saved in the future has seen the clock set back.
      const std::int64_t now_us = sqlite::SwitchClockUs();
      if (rows.Integer(1) <= now_us || rows.Integer(2) > now_us) {
        agenda.due.push_back(std::move(name));
      } else {
        agenda.next_us = rows.Integer(1);
      }
    }
    rows.Reset();
  });
  return agenda;
}

std::optional<Order> Table::Take(const std::string& device) {
  const std::string text = Call("switch_next(?)", device);
  if (text.empty()) return std::nullopt;
  const Payload command = ReadObject(text);
  took_pulse_ |= command.contains("pulse");
  return Order{command["seq"], command["mask"], command["changed"]};
}

}  // namespace lockgraph::bridge
