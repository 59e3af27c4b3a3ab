#include "space/durable.h"

#include "os/clock.h"
#include "os/futex.h"

namespace lockgraph::space {
namespace {

constexpr std::int64_t kApplicationId = 0x4c6b4772;  // "LkGr"
constexpr std::int64_t kDurableFormat = 1;
constexpr std::int64_t kDurablePatienceNs = 10 * os::kSecondNs;

constexpr std::string_view kDurableSchema = R"(
  CREATE TABLE settings(key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
  CREATE TABLE sites(id INTEGER PRIMARY KEY, name NOT NULL UNIQUE, up INTEGER NOT NULL);
)";

}  // namespace

Durable::Durable(const std::optional<os::FileFacts>& database, table::Interrupted interrupted)
    : path_(database ? database->real_path + "-locks-durable" : ":memory:"),
      doing_(Concat("cannot use ", Printable(path_))),
      interrupted_(std::move(interrupted)),
      deadline_ns_(os::DeadlineAfter(kDurablePatienceNs)) {
  if (database) os::CreateLike(path_, *database);
  db_ = store::Open(path_);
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
    return store::Execute(db_.get(),
                          Concat(kDurableSchema, "PRAGMA application_id = ", kApplicationId,
                                 "; PRAGMA user_version = ", kDurableFormat),
                          doing_);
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
