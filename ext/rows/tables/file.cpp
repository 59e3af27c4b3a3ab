#include "rows/tables/file.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/limits.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/futex.h"
#include "os/paths.h"

namespace lockgraph::rows {
namespace {

constexpr std::int64_t kFirstNapNs = 50 * os::kMicrosecondNs;
// Another row commit leaves the lock within these naps. Later ones grow.
constexpr int kShortNaps = 8;
constexpr int kNapDoublings = 5;

std::string ReadText(sqlite3* db, const std::string& sql) {
  Query query(db, sql);
  return query.Step() ? query.Text(0) : "";
}

std::string HeldName(const std::string& path) {
  return ("sqlite:held:" + path).substr(0, kMaxNameBytes);
}

}  // namespace

std::string Route::Qualify(std::string_view table) const {
  return Concat(store::QuoteIdentifier(schema), ".", store::QuoteIdentifier(table));
}

ShownFileLock::ShownFileLock(Host& host, const std::string& path)
    : host_(host),
      name_(HeldName(path)),
      held_(host.TryAcquire({kDefaultSite, name_, Mode::kS}, host.timeout_ns())) {}

ShownFileLock::~ShownFileLock() {
  if (held_) host_.GiveBack({kDefaultSite, name_, Mode::kS});
}

File::File(Host& host, std::string schema)
    : host_(host), path_(host.FilePath(schema.c_str())), schema_(std::move(schema)) {
  if (ReadText(host.db(), "PRAGMA encoding") != "UTF-8") {
    Fail(Cause::kInvalid, "row-locked tables need a database in UTF-8");
  }
  const std::string locking = Concat("PRAGMA ", store::QuoteIdentifier(schema_), ".locking_mode");
  if (!path_.empty() && ReadText(host.db(), locking) != "exclusive") private_ = Open();
}

store::Database File::Open() {
  sqlite3_vfs* vfs = nullptr;
  sqlite3_file_control(host_.db(), schema_.c_str(), SQLITE_FCNTL_VFS_POINTER, &vfs);
  const bool only_reads = sqlite3_db_readonly(host_.db(), schema_.c_str()) == 1;
  store::Database db = OpenPrivate(os::NativeSpelling(path_),
                                   only_reads ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE,
                                   vfs != nullptr ? vfs->zName : nullptr);
  sqlite3_busy_handler(
      db.get(),
      [](void* file, int tries) { return static_cast<File*>(file)->OnBusy(tries) ? 1 : 0; }, this);
  // Rows are checked as they are staged.
  RunOnce(db.get(), "PRAGMA ignore_check_constraints = ON");
  return db;
}

std::string File::RelativePath() const {
  const std::filesystem::path space = os::ToPath(host_.SpacePath());
  if (space.empty()) {
    Fail(Cause::kInvalid, "the main database is in memory, so no other connection would see locks ",
         "on ", Quote(path_), "; call lock_use_space() with a database file first");
  }
  return os::RelativeText(os::ToPath(path_), space.parent_path());
}

std::string File::LockName() const {
  if (path_.empty()) return schema_;
  if (host_.SpacePath() == path_) return "main";
  return os::ToText(os::ToPath(RelativePath()).replace_extension());
}

bool File::IsAttachedAs(const std::string& schema) const {
  if (path_.empty()) {
    return schema == schema_ && sqlite3_db_readonly(host_.db(), schema.c_str()) >= 0 &&
           host_.FilePath(schema.c_str()).empty();
  }
  const char* path = sqlite3_db_filename(host_.db(), schema.c_str());
  if (path == nullptr || (path != path_ && os::CanonicalSpelling(path) != path_)) return false;
  // Another file may have been attached under the same path.
  int has_moved = 0;
  if (private_ && schema != "main") {
    sqlite3_file_control(private_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
  }
  return has_moved == 0;
}

bool File::NeedsApplication() {
  if (!private_ || sqlite3_txn_state(host_.db(), schema_.c_str()) == SQLITE_TXN_WRITE) return true;
  if (is_wal_) return false;
  int level = SQLITE_LOCK_NONE;
  sqlite3_file_control(host_.db(), schema_.c_str(), SQLITE_FCNTL_LOCKSTATE, &level);
  if (level != SQLITE_LOCK_SHARED) return level != SQLITE_LOCK_NONE;
  // Asking the private connection could wait for a writer that waits for this reader.
  return ReadText(host_.db(),
                  Concat("PRAGMA ", store::QuoteIdentifier(schema_), ".journal_mode")) != "wal";
}

Route File::ForScan() {
  if (NeedsApplication()) return application();
  // With a rollback journal, nobody commits while a scan is open.
  if (!is_wal_) return Private();
  if (scans_are_stale_) DrainReaders();
  if (!for_scans_) for_scans_ = Open();
  return {for_scans_.get(), "main"};
}

std::optional<std::int64_t> File::DataVersion() {
  if (!is_wal_ && NeedsApplication()) return std::nullopt;
  Query version = private_queries_.Get(private_.get(), "PRAGMA data_version");
  if (!StepWaiting(version)) throw store::SqlError(SQLITE_BUSY, sqlite3_errstr(SQLITE_BUSY));
  return version[0].integer;
}

Route File::Snapshot() {
  if (!snapshot_ || scans_are_stale_) snapshot_version_ = DataVersion();
  // A statement that also reads ordinary tables must see them at the same instant.
  if (sqlite3_txn_state(host_.db(), schema_.c_str()) == SQLITE_TXN_NONE) {
    application_is_stale_ = false;
  } else if (!application_is_stale_) {
    return application();
  }
  // The first read tells the journal mode, and so which connection scans use.
  if (!is_wal_ && !snapshot_ && !NeedsApplication()) BeginRead(Private());
  const Route route = ForScan();
  if (!snapshot_) snapshot_ = BeginRead(route);
  return route;
}

Query File::BeginRead(const Route& route) {
  Query version = queries(route).Get(route.db, {"schema_version"}, [&] {
    return Concat("PRAGMA ", store::QuoteIdentifier(route.schema), ".schema_version");
  });
  if (!StepWaiting(version)) throw store::SqlError(SQLITE_BUSY, sqlite3_errstr(SQLITE_BUSY));
  // Only an open transaction makes the answer current.
  if (!is_wal_ && !IsApplication(route))
    is_wal_ = ReadText(route.db, "PRAGMA journal_mode") == "wal";
  return version;
}

QueryCache& File::queries(const Route& route) {
  if (!IsApplication(route)) return private_queries_;
  host_.HearOfClose();
  return application_queries_;
}

void File::FinalizeStatements(bool private_too) {
  application_queries_.Clear();
  if (private_too) private_queries_.Clear();
}

void File::RemoveReader(Reader& reader) noexcept {
  std::erase(readers_, &reader);
  if (readers_.empty()) snapshot_ = {};
}

void File::NoteGrantOrCommit(bool is_commit) noexcept {
  scans_are_stale_ = true;
  if (is_commit) {
    application_is_stale_ = sqlite3_txn_state(host_.db(), schema_.c_str()) == SQLITE_TXN_READ;
  }
}

void File::DrainReaders() {
  for (Reader* reader : readers_) reader->Drain();
  snapshot_ = {};
  scans_are_stale_ = false;
}

std::int64_t File::ApplicationSetting(const char* pragma) {
  Query setting = queries(application()).Get(host_.db(), {pragma}, [&] {
    return Concat("PRAGMA ", store::QuoteIdentifier(schema_), ".", pragma);
  });
  return setting.Step() ? setting[0].integer : 0;
}

std::int64_t File::BusyTimeoutNs() const {
  const std::int64_t busy_ms = RunOnce(host_.db(), "PRAGMA busy_timeout");
  return busy_ms > 0 ? busy_ms * os::kMillisecondNs : host_.timeout_ns();
}

bool File::StepWaiting(Query& query, std::optional<std::int64_t> deadline_ns) {
  given_deadline_ns_ = deadline_ns;
  const OnExit forget([&] { given_deadline_ns_.reset(); });
  if (query.StepUnlessBusy()) return true;
  if (wait_error_) std::rethrow_exception(std::exchange(wait_error_, nullptr));
  return false;
}

void File::Checkpoint(std::int64_t deadline_ns) noexcept {
  given_deadline_ns_ = deadline_ns;
  sqlite3_wal_checkpoint_v2(private_.get(), "main", SQLITE_CHECKPOINT_RESTART, nullptr, nullptr);
  given_deadline_ns_.reset();
  wait_error_ = nullptr;
}

bool File::OnBusy(int tries) noexcept {
  try {
    if (tries == 0) {
      deadline_ns_ = given_deadline_ns_ ? *given_deadline_ns_ : os::DeadlineAfter(BusyTimeoutNs());
    }
    const std::int64_t now_ns = os::MonotonicNs();
    if (now_ns >= deadline_ns_) return false;
    if (store::IsInterrupted(host_.db())) {
      Fail(Cause::kInterrupted, "gave up waiting for SQLite's lock on ", Quote(path_));
    }
    if (tries >= kShortNaps) {
      const std::string name = HeldName(path_);
      const LockRequest held = {kDefaultSite, name, Mode::kX};
      const std::int64_t left_ns = deadline_ns_ - (deadline_ns_ == os::kForeverNs ? 0 : now_ns);
      if (host_.TryAcquire(held, left_ns)) host_.GiveBack(held);
    }
    os::Sleep(kFirstNapNs << std::clamp(tries - kShortNaps, 0, kNapDoublings));
    return true;
  } catch (...) {
    wait_error_ = std::current_exception();
    return false;
  }
}

}  // namespace lockgraph::rows
