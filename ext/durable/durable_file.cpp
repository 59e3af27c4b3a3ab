#include "durable/durable_file.h"

#include <utility>

#include "os/clock.h"
#include "os/failure_point.h"
#include "os/futex.h"

namespace lockgraph::durable {
namespace {

constexpr std::int64_t kApplicationId = 0x4c6b4772;  // "LkGr"
constexpr std::int64_t kDurableFormat = 1;
constexpr std::int64_t kDurableTimeoutNs = 10 * os::kSecondNs;

constexpr std::string_view kDurableSchema = R"(
  CREATE TABLE settings(key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
  CREATE TABLE sites(id INTEGER PRIMARY KEY, name NOT NULL UNIQUE, up INTEGER NOT NULL,
                     host INTEGER NOT NULL DEFAULT 0);
  CREATE TABLE hosts(id INTEGER PRIMARY KEY, name NOT NULL UNIQUE, space INTEGER NOT NULL);
  CREATE TABLE prepared(id INTEGER PRIMARY KEY, name NOT NULL UNIQUE, note NOT NULL, timestamp,
                        priority, work, restarts, home, since_us, holds, host INTEGER NOT NULL DEFAULT 0);
  CREATE TABLE prepared_holds(txn, position, site, name, mode, count, token, since_us,
                              PRIMARY KEY (txn, position)) WITHOUT ROWID;
  CREATE TABLE resolved(seq INTEGER PRIMARY KEY, txn, name, outcome, at_us);
)";

// The bytes that SQLite locks, as its file format lays down.
constexpr std::uint64_t kPendingByte = 0x40000000;
constexpr std::uint64_t kReservedByte = kPendingByte + 1;
constexpr std::uint64_t kLockBytes = 512;

thread_local int durables_open = 0;

std::string DurablePath(const os::FileFacts& database) {
  return database.real_path + "-locks-durable";
}

// SQLite notes its locks in the process's memory, where a child that is forked meanwhile would find
// them held for ever. So Durable locks the same bytes itself, on a descriptor that no child gets.
// Naming a VFS also avoids the application's default, which may encrypt, or keep nothing.
store::Database OpenWithoutLocking(const std::string& path) {
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(os::NativeSpelling(path).c_str(), &opened,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_PRIVATECACHE, os::kVfsWithoutLocks);
  store::Database db(opened);
  if (status != SQLITE_OK) store::FailSql(opened, Concat("cannot open ", Printable(path)));
  return db;
}

void CreateDurableTables(sqlite3* db, std::string_view doing) {
  store::Execute(db,
                 Concat("BEGIN;", kDurableSchema, "PRAGMA application_id = ", kApplicationId,
                        "; PRAGMA user_version = ", kDurableFormat, "; COMMIT"),
                 doing);
}

}  // namespace

Durable::Durable(const DatabaseFile& database, const table::Interrupted& interrupted)
    : path_(database ? DurablePath(*database) : ":memory:"),
      doing_(Concat("cannot use ", Printable(path_))) {
  if (database && !locked_.emplace(path_, os::Access::kReadWrite).valid())
    os::FailIo("open", path_);
  const std::int64_t deadline_ns = os::DeadlineAfter(kDurableTimeoutNs);
  while (!TryLock(database)) {
    os::Sleep(os::kMillisecondNs / 2);
    if (interrupted()) Fail(Cause::kInterrupted, "while waiting for ", Printable(path_));
    if (os::MonotonicNs() >= deadline_ns) Fail(Cause::kTimeout, doing_, ": database is locked");
  }
  no_forks_ = os::HoldOffForksInSqlite();
  db_ = OpenWithoutLocking(path_);
  if (!database) CreateDurableTables(db_.get(), doing_);
  store::Execute(db_.get(),
                 "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = EXTRA; "
                 "PRAGMA fullfsync = ON; BEGIN EXCLUSIVE",
                 doing_);
  CheckFormat();
  ++durables_open;
}

bool Durable::TryLock(const DatabaseFile& database) {
  if (!locked_) {
    if (!database.durable_taken.exchange(true)) taken_.reset(&database.durable_taken);
    return taken_ != nullptr;
  }
  const os::ByteLocks locks(*locked_, path_);
  // The pending byte keeps new readers out, but a writer that has begun needs it to finish.
  if (locks.IsExclusiveElsewhere(kReservedByte, 1)) {
    if (std::exchange(has_pending_byte_, false)) locks.Unlock(kPendingByte);
    return false;
  }
  has_pending_byte_ = has_pending_byte_ || locks.TryExclusive(kPendingByte);
  return has_pending_byte_ && locks.TryExclusive(kReservedByte, kLockBytes - 1);
}

Durable::~Durable() { --durables_open; }

bool Durable::IsOpenInThisThread() { return durables_open != 0; }

void Durable::CreateIfMissing(const os::FileFacts& database) {
  const std::string path = DurablePath(database);
  if (os::Exists(path)) return;
  const std::string draft = path + "-new";
  // A journal that outlived its file would be played into the new one.
  os::Remove(path + "-journal");
  os::Remove(draft);
  os::CreateLike(draft, database);
  {
    const auto no_forks = os::HoldOffForksInSqlite();
    const store::Database db = OpenWithoutLocking(draft);
    const std::string doing = Concat("cannot create ", Printable(path));
    store::Execute(db.get(), "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = FULL", doing);
    CreateDurableTables(db.get(), doing);
  }
  os::FailurePoint("durable.drafted");
  // The first commit syncs the folder.
  os::Rename(draft, path);
}

void Durable::CheckPages() const {
  store::Statement check = Prepare("PRAGMA quick_check(1)");
  if (check.Step() && check.Bytes(0) != "ok") FailDamaged(Printable(check.Bytes(0)));
}

std::int64_t Durable::ReadNumber(std::string_view sql) const {
  store::Statement query = Prepare(sql);
  return query.Step() ? query.Integer(0) : 0;
}

void Durable::CheckFormat() const {
  const std::int64_t application = ReadNumber("PRAGMA application_id");
  if (application == 0 && ReadNumber("SELECT count(*) FROM sqlite_schema") == 0) {
    FailDamaged("it is empty");
  }
  if (application != kApplicationId) FailDamaged("it is not a lockgraph file");
  const std::int64_t format = ReadNumber("PRAGMA user_version");
  if (format != kDurableFormat) {
    Fail(Cause::kIo, Printable(path_), " has format ", format, ", and this lockgraph reads format ",
         kDurableFormat, "; use a newer lockgraph");
  }
}

store::Statement Durable::Prepare(std::string_view sql) const { return {db_.get(), sql, doing_}; }

void Durable::Commit() const { store::Execute(db_.get(), "COMMIT", doing_); }

void Durable::FailDamaged(std::string_view what) const {
  Fail(Cause::kIo, Printable(path_), " is damaged: ", what);
}

std::optional<std::string> StoredSetting(const Durable& durable, std::string_view key) {
  store::Statement row = durable.Prepare("SELECT value FROM settings WHERE key = ?");
  return row.With(key).Step() ? std::optional(std::string(row.Bytes(0))) : std::nullopt;
}

std::optional<std::int64_t> StoredNumber(const Durable& durable, std::string_view key) {
  const auto text = StoredSetting(durable, key);
  const auto number = text ? ParseInteger(*text) : std::nullopt;
  if (text && !number) durable.FailDamaged(Concat("its ", key, " is ", Quote(*text)));
  return number;
}

}  // namespace lockgraph::durable
