#include "space/durable.h"

#include "os/clock.h"
#include "os/failure_point.h"
#include "os/futex.h"

namespace lockgraph::space {
namespace {

constexpr std::int64_t kApplicationId = 0x4c6b4772;  // "LkGr"
constexpr std::int64_t kDurableFormat = 1;
constexpr std::int64_t kDurablePatienceNs = 10 * os::kSecondNs;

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

thread_local int durables_open = 0;

std::string DurablePath(const os::FileFacts& database) {
  return database.real_path + "-locks-durable";
}

void CreateDurableTables(sqlite3* db, std::string_view doing) {
  store::Execute(db,
                 Concat("BEGIN;", kDurableSchema, "PRAGMA application_id = ", kApplicationId,
                        "; PRAGMA user_version = ", kDurableFormat, "; COMMIT"),
                 doing);
}

}  // namespace

Durable::Durable(const std::optional<os::FileFacts>& database, table::Interrupted interrupted)
    : path_(database ? DurablePath(*database) : ":memory:"),
      doing_(Concat("cannot use ", Printable(path_))),
      interrupted_(std::move(interrupted)),
      deadline_ns_(os::DeadlineAfter(kDurablePatienceNs)) {
  db_ = store::Open(path_);
  if (!database) CreateDurableTables(db_.get(), doing_);
  sqlite3_busy_handler(db_.get(), OnBusy, this);
  // In this order: a connection that waited in exclusive mode would keep its read lock meanwhile.
  try {
    store::Execute(db_.get(),
                   "PRAGMA synchronous = EXTRA; BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE",
                   doing_);
  } catch (const Error&) {
    if (interrupted_()) Fail(Cause::kInterrupted, "while waiting for ", Printable(path_));
    throw;
  }
  CheckFormat();
  ++durables_open;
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
    const store::Database db = store::Open(draft);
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

int Durable::OnBusy(void* self, int /*attempts*/) {
  const auto& durable = *static_cast<const Durable*>(self);
  os::Sleep(os::kMillisecondNs / 2);
  return os::MonotonicNs() < durable.deadline_ns_ && !durable.interrupted_() ? 1 : 0;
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

}  // namespace lockgraph::space
