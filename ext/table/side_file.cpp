#include "table/side_file.h"

#include <fcntl.h>

#include <memory>
#include <new>

#include "core/hash.h"
#include "os/clock.h"
#include "os/failure_point.h"
#include "os/futex.h"

namespace lockgraph::table {
namespace {

// Byte 0 admits one opener at a time. Byte n is locked by process number n.
constexpr std::uint64_t kGateByte = 0;
constexpr std::int64_t kGatePatienceNs = 10 * os::kSecondNs;
// An ending process closes its files one by one, so it may be seen in the folder only.
constexpr std::int64_t kExitPatienceNs = os::kSecondNs / 2;
constexpr std::int64_t kPollNs = 200 * os::kMicrosecondNs;

std::string CreateSideFile(const std::optional<os::FileFacts>& database) {
  if (!database) return {};
  std::string path = database->real_path + "-locks";
  os::CreateLike(path, *database);
  return path;
}

// The old header, where the file has a whole one of this version.
std::unique_ptr<Header> ReadOldHeader(const os::MappedFile& file) {
  auto old = std::make_unique<Header>();
  if (!file.ReadStart(old.get(), sizeof(Header)) || old->signature != kSignature) old.reset();
  return old;
}

}  // namespace

SideFile::SideFile(const std::optional<os::FileFacts>& database, const Interrupted& interrupted,
                   const Restore& restore)
    : file_(CreateSideFile(database), kMappedBytes) {
  if (database) {
    const std::size_t name_start = database->real_path.rfind('/') + 1;
    folder_path_ = database->real_path.substr(0, name_start);
    folder_.emplace(folder_path_, O_RDONLY | O_DIRECTORY);
    if (!folder_->valid()) os::FailIo("open the folder", folder_path_);
    folder_byte_ =
        HashBytes(HashNumber(0, database->inode), database->real_path.substr(name_start)) >> 2;
  }
  Admit(interrupted, restore);
}

// An error needs no clean-up here: it closes the file, which opens the gate.
void SideFile::Admit(const Interrupted& interrupted, const Restore& restore) {
  const os::ByteLocks locks = file_.locks();
  const std::int64_t deadline = os::DeadlineAfter(kGatePatienceNs);
  while (!locks.TryExclusive(kGateByte)) {
    if (interrupted()) Fail(Cause::kInterrupted, "while opening ", Printable(file_.path()));
    if (os::MonotonicNs() > deadline) {
      Fail(Cause::kTimeout, "another process is stopped while opening ", Printable(file_.path()));
    }
    os::Sleep(kPollNs);
  }

  if (locks.HeldElsewhere(kFirstProcess, 0)) {
    CheckSignature();
    Enter();
  } else {
    CheckNotDeleted();
    const bool keep = HasLiveLeases();
    if (!keep) LayOut();
    os::FailurePoint("open.laid_out");
    Enter();
    if (!keep) restore(*this);
  }
  locks.Unlock(kGateByte);
}

void SideFile::CheckSignature() const {
  Signature found;
  if (!file_.ReadStart(&found, sizeof found) || found.magic != kMagic) FailDamaged();
  if (found.version != kLayoutVersion) {
    Fail(Cause::kIo, Printable(file_.path()), " is in use with layout version ", found.version,
         ", and this lockgraph has version ", kLayoutVersion,
         "; close every connection that uses it, then open them with one version");
  }
  if (file_.Size() < kPagesOffset + kTailBytes) FailDamaged();
}

void SideFile::CheckNotDeleted() const {
  if (!folder_) return;
  const std::int64_t deadline = os::DeadlineAfter(kExitPatienceNs);
  while (os::ByteLocks(*folder_, folder_path_).HeldElsewhere(folder_byte_, 1)) {
    if (os::MonotonicNs() > deadline) {
      Fail(Cause::kIo, Printable(file_.path()), " was deleted or replaced while in use; ",
           "close every connection that still uses the old one");
    }
    os::Sleep(kPollNs);
  }
}

bool SideFile::HasLiveLeases() const {
  const auto old = ReadOldHeader(file_);
  if (!old || old->boot_id.view().empty() || old->lease_horizon_ns <= os::MonotonicNs() ||
      file_.Size() < kPagesOffset + kTailBytes) {
    return false;
  }
  const std::string boot_id = os::BootId();
  if (boot_id.empty()) {
    Fail(Cause::kIo, Printable(file_.path()), " has leases, and without /proc this process ",
         "cannot tell whether a reboot has ended them");
  }
  return old->boot_id.view() == boot_id;
}

void SideFile::LayOut() const {
  constexpr std::string_view kDatabaseMagic = "SQLite format 3";
  std::array<char, kDatabaseMagic.size()> start{};
  file_.ReadStart(start.data(), start.size());
  if (std::string_view(start.data(), start.size()) == kDatabaseMagic) {
    Fail(Cause::kIo, Printable(file_.path()), " is a database; rename it, as the locks go there");
  }
  // Carried over so that an old connection's name does not come to mean a new one.
  const auto old = ReadOldHeader(file_);
  const std::uint64_t last_serial = old ? SerialOf(old->last_txn << 1) >> 1 : 0;

  file_.Empty();
  file_.Allocate(0, kSlotsOffset);
  file_.Allocate(kPagesOffset, kTailBytes);
  auto* fresh = new (base()) Header();
  fresh->hash_seed = os::RandomBits();
  fresh->boot_id = decltype(fresh->boot_id)::Of(os::BootId());
  fresh->last_process = kFirstProcess - 1;
  fresh->max_mb = kMaxSideFileMb;
  fresh->last_txn = (os::RandomBits() << kSerialBits) | last_serial;
  fresh->sites[kLocalSite] = {.state = SiteState::kUp, .name = Label::Of("local")};
  fresh->signature = kSignature;
}

void SideFile::Enter() {
  process_ = ++header().last_process;
  if (process_ < kFirstProcess || !file_.locks().TryExclusive(process_)) FailDamaged();
  if (!folder_) return;
  os::FailurePoint("open.entering");
  os::ByteLocks(*folder_, folder_path_).Share(folder_byte_);
  // Whoever makes a new file from here on sees that byte. One that came earlier did not.
  if (!file_.IsAtItsPath()) {
    Fail(Cause::kIo, Printable(file_.path()), " was deleted or replaced while being opened");
  }
}

void SideFile::StartTokensAbove(Token floor) const {
  auto& fresh = *reinterpret_cast<Header*>(base());
  fresh.token_floor = floor;
  fresh.token_ceiling = floor;
  for (Partition& partition : fresh.partitions) partition.requests = partition.last_token = floor;
}

bool SideFile::IsAlive(std::uint64_t process) const {
  return process == process_ ||
         (process >= kFirstProcess && file_.locks().HeldElsewhere(process, 1));
}

void SideFile::FailDamaged() const {
  Fail(Cause::kIo, "the side file ", Printable(file_.path()), " is damaged; ",
       "it is laid out afresh once every connection has closed and every lease has run out");
}

}  // namespace lockgraph::table
