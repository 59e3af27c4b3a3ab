#include "table/side_file.h"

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
// A process that maps only n whole MiB locks this byte plus n.
constexpr std::uint64_t kShortMappingByte = std::uint64_t{1} << 62;
constexpr std::uint64_t kMegabyte = 1 << 20;
constexpr std::int64_t kGateTimeoutNs = 10 * os::kSecondNs;
// An ending process closes its files one by one, so it may be seen in the folder only.
constexpr std::int64_t kExitTimeoutNs = os::kSecondNs / 2;
constexpr std::int64_t kPollNs = 200 * os::kMicrosecondNs;

std::string CreateSideFile(const std::optional<os::FileFacts>& database) {
  if (!database) return {};
  if (const auto system = os::NetworkFileSystemOf(database->real_path)) {
    Fail(Cause::kIo, Printable(database->real_path), " is on ", *system, ", and locks are kept in ",
         "shared memory, which other machines would not see; move the database to a local disk, ",
         "or keep the locks with a local one through lock_use_space()");
  }
  std::string path = database->real_path + "-locks";
  os::CreateLike(path, *database);
  return path;
}

// As much of layout version 1 as tells of its leases.
struct Version1Header {
  Signature signature;
  std::array<std::byte, 16> before_boot_id;
  ShortText<36> boot_id;
  std::array<std::byte, 400> before_horizon;
  std::int64_t lease_horizon_ns = 0;
};
static_assert(offsetof(Version1Header, lease_horizon_ns) == 472);

// The old header, where the file has a whole one of this version.
std::unique_ptr<Header> ReadOldHeader(const os::MappedFile& file) {
  auto old = std::make_unique<Header>();
  if (!file.ReadStart(old.get(), sizeof(Header)) || old->signature != kSignature) old.reset();
  return old;
}

}  // namespace

SideFile::SideFile(const std::optional<os::FileFacts>& database, const Interrupted& interrupted,
                   const Restore& restore)
    : file_(CreateSideFile(database)) {
  os::ReadClockOffsets();
  if (database && os::kOpenFilesCanBeDeleted) {
    const std::size_t name_start = database->real_path.rfind('/') + 1;
    folder_path_ = database->real_path.substr(0, name_start);
    folder_.emplace(folder_path_, os::Access::kRead);
    if (!folder_->valid()) os::FailIo("open the folder", folder_path_);
    folder_byte_ =
        HashBytes(HashNumber(0, database->inode), database->real_path.substr(name_start)) >> 2;
  }
  Admit(interrupted, restore);
}

// An error needs no clean-up here: it closes the file, which opens the gate.
void SideFile::Admit(const Interrupted& interrupted, const Restore& restore) {
  const os::ByteLocks locks = file_.locks();
  const std::int64_t deadline = os::DeadlineAfter(kGateTimeoutNs);
  while (!locks.TryExclusive(kGateByte)) {
    if (interrupted()) Fail(Cause::kInterrupted, "while opening ", Printable(file_.path()));
    if (os::MonotonicNs() > deadline) {
      Fail(Cause::kTimeout, "another process is stopped while opening ", Printable(file_.path()));
    }
    os::Sleep(kPollNs);
  }

  if (locks.IsExclusiveElsewhere(kFirstProcess, 0)) {
    CheckSignature();
    Map();
    Enter();
  } else {
    CheckNotDeleted();
    CheckNoLeasesOfVersion1();
    const bool keep = HasLiveLeases();
    keep ? Map() : LayOut();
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
  const std::int64_t deadline = os::DeadlineAfter(kExitTimeoutNs);
  while (os::ByteLocks(*folder_, folder_path_).IsSharedElsewhere(folder_byte_, 1)) {
    if (os::MonotonicNs() > deadline) {
      Fail(Cause::kIo, Printable(file_.path()), " was deleted or replaced while in use; ",
           "close every connection that still uses the old one");
    }
    os::Sleep(kPollNs);
  }
}

bool SideFile::HasLiveLeases() const {
  const auto old = ReadOldHeader(file_);
  if (!old || file_.Size() < kPagesOffset + kTailBytes) return false;
  const auto is_kept = [](const Host& host) {
    return std::max<std::int64_t>(host.keep_until_ns, host.lease_until_ns) > os::BootNs();
  };
  if (old->lease_horizon_ns <= os::MonotonicNs() &&
      std::ranges::none_of(old->cluster.hosts, is_kept)) {
    return false;
  }
  const os::BootId boot_id = os::ReadBootId();
  if (boot_id.text.empty() && !old->boot_id.view().empty()) {
    Fail(Cause::kIo, Printable(file_.path()), " has leases, and without /proc this process ",
         "cannot tell whether a reboot has ended them");
  }
  if (!boot_id.text.empty() && boot_id.text == old->boot_id.view()) return true;
  // An id that a container made up proves no reboot.
  if (boot_id.from_kernel && old->boot_id_from_kernel) return false;
  return !os::HasRebootedSince(old->laid_out);
}

// A lease needs no process, so an upgrade could otherwise hand its locks out again.
void SideFile::CheckNoLeasesOfVersion1() const {
  Version1Header old;
  if (!file_.ReadStart(&old, sizeof old) || old.signature != Signature{kMagic, 1}) return;
  const std::int64_t now_ns = os::MonotonicNs();
  if (old.lease_horizon_ns <= now_ns || old.boot_id.view() != os::ReadBootId().text) return;
  Fail(Cause::kIo, Printable(file_.path()), " has layout version 1, and leases that may run for ",
       (old.lease_horizon_ns - now_ns) / os::kSecondNs + 1, " s more; wait for that, or delete ",
       "the file once their holders are done");
}

void SideFile::Map() {
  constexpr std::uint64_t kLeastRoomBytes = 8 * kMegabyte;
  const auto size = [&] { return std::min<std::uint64_t>(file_.Size(), kMappedBytes); };
  file_.Map(std::min<std::uint64_t>(size() + kLeastRoomBytes, kMappedBytes), kMappedBytes);
  if (file_.mapped_bytes() == kMappedBytes) return;
  // Whoever grows the file looks for this byte afterwards, so one of the two sees the other.
  file_.locks().Share(kShortMappingByte + file_.mapped_bytes() / kMegabyte);
  if (size() > file_.mapped_bytes()) {
    Fail(Cause::kLimit, Printable(file_.path()), " outgrew this process's share of its address ",
         "space while it was being opened; try again");
  }
}

void SideFile::Grow(std::uint64_t offset, std::uint64_t bytes) const {
  file_.Allocate(offset, bytes);
  const std::uint64_t end = offset + bytes;
  if (end > file_.mapped_bytes() ||
      file_.locks().IsSharedElsewhere(kShortMappingByte, (end + kMegabyte - 1) / kMegabyte)) {
    Fail(Cause::kLimit, "the lock table is full at ", offset / kMegabyte, " MiB, as a process ",
         "that uses it has little address space (ulimit -v); release some locks");
  }
}

void SideFile::LayOut() {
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
  Map();
  const os::BootId boot_id = os::ReadBootId();
  auto* fresh = new (base()) Header();
  fresh->hash_seed = os::RandomBits();
  fresh->boot_id = decltype(fresh->boot_id)::Of(boot_id.text);
  fresh->boot_id_from_kernel = boot_id.from_kernel;
  fresh->laid_out = os::Now();
  fresh->last_process = kFirstProcess - 1;
  fresh->max_mb = kMaxSideFileMb;
  fresh->last_txn = (os::RandomBits() << kSerialBits) | last_serial;
  fresh->sites[kLocalSite] = {.state = SiteState::kUp, .name = Label::Of("local")};
  if (old) {
    fresh->earlier = TotalsOf(*old);
    fresh->wait_times = old->wait_times;
    // After a reboot, the history file may be newer than what the disk had of the header.
    if (!boot_id.text.empty() && boot_id.text == old->boot_id.view()) {
      fresh->history.cursor = old->history.cursor;
    }
  }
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
         (process >= kFirstProcess && file_.locks().IsExclusiveElsewhere(process, 1));
}

void SideFile::FailDamaged() const {
  Fail(Cause::kIo, "the side file ", Printable(file_.path()), " is damaged; ",
       "it is laid out afresh once every connection has closed and every lease has run out");
}

}  // namespace lockgraph::table
