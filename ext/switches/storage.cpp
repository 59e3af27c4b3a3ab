#include "switches/storage.h"

#include "core/error.h"
#include "switches/encoding.h"

namespace lockgraph::switches {
namespace {

constexpr const char* kDoing = "cannot use the switch tables";

constexpr std::string_view kSchema = R"(
CREATE TABLE main.lockgraph_switch_format(
  version INTEGER NOT NULL,
  seq_floor INTEGER NOT NULL
);
CREATE TABLE main.lockgraph_switch_devices(
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  channels INTEGER NOT NULL,
  reported INTEGER,
  ttl_ms INTEGER NOT NULL,
  gap_ms INTEGER NOT NULL,
  retry_ms INTEGER NOT NULL,
  last_seq INTEGER NOT NULL,
  saved_us INTEGER NOT NULL,
  due_us INTEGER,
  progress BLOB NOT NULL
);
CREATE INDEX main.lockgraph_switch_due ON lockgraph_switch_devices(due_us) WHERE due_us IS NOT NULL;
)";

// Also the order of parameters, wherever a row is written.
constexpr std::string_view kColumns =
    "id, name, channels, reported, ttl_ms, gap_ms, retry_ms, last_seq, saved_us, due_us, progress";
constexpr int kProgressParameter = 11;

StoredDevice ReadDevice(const store::Statement& row) {
  StoredDevice stored{.id = row.Integer(0), .device = {.name = std::string(row.Bytes(1))}};
  Device& device = stored.device;
  const auto require = [&](bool sound) {
    if (sound) return;
    Fail(Cause::kIo, "the row of ", Quote(device.name), " in lockgraph_switch_devices is damaged; ",
         "delete it and add the device again");
  };
  const auto within = [&](int column, std::int64_t least, std::int64_t most) {
    require(sqlite3_column_type(row.get(), column) == SQLITE_INTEGER);
    const std::int64_t value = row.Integer(column);
    require(value >= least && value <= most);
    return value;
  };
  within(0, 1, kMaxSeq);
  device.channels = static_cast<int>(within(2, 1, kMaxChannels));
  if (!row.IsNull(3)) device.reported = static_cast<Mask>(within(3, 0, AllOf(device.channels)));
  device.ttl_ms = within(4, 1, kMaxSettingMs);
  device.gap_ms = within(5, 0, kMaxSettingMs);
  device.retry_ms = within(6, 1, kMaxSettingMs);
  device.last_seq = within(7, 0, kMaxSeq);
  device.now_us = within(8, 0, kMaxTimeUs);
  if (!row.IsNull(9)) device.due_us = within(9, -kMaxTimeUs, kMaxTimeUs);
  require(DecodeProgress(row.Bytes(10), device));
  stored.indexed_due_us = device.due_us;
  return stored;
}

// The application may be about to ask for the rowid of its own last insert.
struct KeptInsertRowid {
  explicit KeptInsertRowid(sqlite3* connection) : db(connection) {}
  ~KeptInsertRowid() { sqlite3_set_last_insert_rowid(db, rowid); }

  sqlite3* db;
  std::int64_t rowid = sqlite3_last_insert_rowid(db);
};

}  // namespace

// One use of a statement. It ends with a reset, which lets go of the locks that it took.
class Storage::Running {
 public:
  Running(Storage& storage, Query query) : storage_(storage), slot_(storage.statements_[query]) {
    if (storage.running_) {
      Fail(Cause::kInvalid, "a trigger or view on the switch tables cannot itself use switches");
    }
    if (!slot_) slot_.emplace(storage.db_, TextOf(query), kDoing);
    storage.running_ = true;
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() {
    slot_->Reset();
    storage_.running_ = false;
  }

  store::Statement* operator->() const { return &*slot_; }
  store::Statement& operator*() const { return *slot_; }

 private:
  Storage& storage_;
  std::optional<store::Statement>& slot_;
};

std::string Storage::TextOf(Query query) {
  const std::string select = Concat("SELECT ", kColumns, " FROM main.lockgraph_switch_devices ");
  const std::string update =
      "UPDATE main.lockgraph_switch_devices SET reported = ?4, ttl_ms = ?5, gap_ms = ?6, "
      "retry_ms = ?7, last_seq = ?8, saved_us = ?9, progress = ?11";
  switch (query) {
    case kBegin:
      return "BEGIN";
    case kCommit:
      return "COMMIT";
    case kSynchronous:
      return "PRAGMA main.synchronous";
    case kLock:
      return "DELETE FROM main.lockgraph_switch_format WHERE 0";
    case kVersion:
      return "SELECT version, seq_floor FROM main.lockgraph_switch_format";
    case kByName:
      return select + "WHERE name = ?";
    case kById:
      return select + "WHERE id = ?";
    case kAfterId:
      return select + "WHERE id > ? ORDER BY id LIMIT 1";
    case kFirstDue:
      return select + "WHERE due_us IS NOT NULL ORDER BY due_us LIMIT 1";
    case kSavedUs:
      return "SELECT saved_us FROM main.lockgraph_switch_devices WHERE id = ?";
    case kInsert:
      return Concat("INSERT INTO main.lockgraph_switch_devices(", kColumns,
                    ") VALUES (NULL, ?2, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    case kSave:
      return update + " WHERE id = ?1";
    case kSaveWithDue:
      return update + ", due_us = ?10 WHERE id = ?1";
    case kRaiseFloor:
      return "UPDATE main.lockgraph_switch_format SET seq_floor = ?1 WHERE seq_floor < ?1";
    case kRaiseVersion:
      return "UPDATE main.lockgraph_switch_format SET version = ?";
    default:
      return "DELETE FROM main.lockgraph_switch_devices WHERE id = ?";
  }
}

template <typename... Values>
void Storage::Run(Query query, const Values&... values) {
  Running(*this, query)->With(values...).Step();
}

template <typename... Values>
std::optional<StoredDevice> Storage::Load(Query query, const Values&... values) {
  const Running row(*this, query);
  return row->With(values...).Step() ? std::optional(ReadDevice(*row)) : std::nullopt;
}

void Storage::Begin() { Run(kBegin); }
void Storage::Commit() { Run(kCommit); }

int Storage::Synchronous() {
  const Running row(*this, kSynchronous);
  if (!row->Step()) Fail(Cause::kIo, kDoing, ": PRAGMA synchronous gave no answer");
  return static_cast<int>(row->Integer(0));
}

void Storage::FinalizeStatements() noexcept {
  // A callback has tried to close the connection, which cannot succeed.
  if (running_) return;
  for (std::optional<store::Statement>& statement : statements_) {
    if (statement) store::FinalizeKept(db_, statement->release());
    statement.reset();
  }
}

bool Storage::HasTables() {
  return store::Statement(
             db_, "SELECT 1 FROM main.sqlite_schema WHERE name = 'lockgraph_switch_format'", kDoing)
      .Step();
}

bool Storage::Open(bool to_write) {
  try {
    if (to_write) Run(kLock);
    const Running row(*this, kVersion);
    if (!row->Step()) Fail(Cause::kIo, "lockgraph_switch_format has lost its row");
    version_ = row->Integer(0);
    seq_floor_ = row->Integer(1);
  } catch (const Error& error) {
    if (error.cause() != Cause::kIo || HasTables()) throw;
    return false;
  }
  if (version_ < 1 || version_ > kFormatVersion) {
    Fail(Cause::kIo, "the switch tables have version ", version_,
         ", and this lockgraph knows up to ", kFormatVersion, "; load a newer one");
  }
  return true;
}

bool Storage::OpenToRead() { return Open(false); }
bool Storage::OpenToWrite() { return Open(true); }

void Storage::Create() {
  const KeptInsertRowid kept(db_);
  store::Execute(
      db_,
      Concat(kSchema, "INSERT INTO main.lockgraph_switch_format VALUES (", kFormatVersion, ", 0)"),
      "cannot make the switch tables");
  version_ = kFormatVersion;
  seq_floor_ = 0;
}

std::optional<StoredDevice> Storage::Find(std::string_view name) { return Load(kByName, name); }
std::optional<StoredDevice> Storage::WithId(std::int64_t id) { return Load(kById, id); }
std::optional<StoredDevice> Storage::After(std::int64_t id) { return Load(kAfterId, id); }
std::optional<StoredDevice> Storage::FirstDue() { return Load(kFirstDue); }

std::optional<std::int64_t> Storage::SavedUs(std::int64_t id) {
  const Running row(*this, kSavedUs);
  return row->With(id).Step() ? std::optional(row->Integer(0)) : std::nullopt;
}

void Storage::Write(Query query, std::int64_t id, const Device& device) {
  if (device.last_seq < 0 || device.last_seq > kMaxSeq) {
    Fail(Cause::kLimit, Quote(device.name), " has run out of numbers for its commands");
  }
  // An earlier release would take the new row for a damaged one.
  if (version_ != kFormatVersion) Run(kRaiseVersion, kFormatVersion);
  version_ = kFormatVersion;
  const std::string progress = EncodeProgress(device);
  const Running write(*this, query);
  write->With(id, device.name, device.channels, nullptr, device.ttl_ms, device.gap_ms,
              device.retry_ms, device.last_seq, device.now_us, nullptr);
  if (device.reported) sqlite3_bind_int64(write->get(), 4, *device.reported);
  if (device.due_us) sqlite3_bind_int64(write->get(), 10, *device.due_us);
  sqlite3_bind_blob64(write->get(), kProgressParameter, progress.data(), progress.size(),
                      SQLITE_STATIC);
  write->Step();
}

void Storage::Insert(Device device) {
  const KeptInsertRowid kept(db_);
  device.last_seq = device.sent_seq = seq_floor_;
  Write(kInsert, 0, device);
}

void Storage::Save(const StoredDevice& stored) {
  // Naming an indexed column rewrites its entry, even with the same value.
  Write(stored.device.due_us == stored.indexed_due_us ? kSave : kSaveWithDue, stored.id,
        stored.device);
}

void Storage::Remove(const StoredDevice& stored) {
  Run(kRaiseFloor, stored.device.last_seq);
  Run(kDelete, stored.id);
}

}  // namespace lockgraph::switches
