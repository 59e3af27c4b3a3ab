#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "os/files.h"
#include "table/layout.h"

namespace lockgraph::table {

// Says whether the caller wants its wait to end.
using Interrupted = std::function<bool()>;

// One process's use of a side file. The process counts as alive for as long as this object exists.
class SideFile {
 public:
  // Fills a file that was just laid out. Nobody else is admitted until it has returned.
  using Restore = std::function<void(const SideFile&)>;

  // With no database, the file is in memory and private.
  SideFile(const std::optional<os::FileFacts>& database, const Interrupted& interrupted,
           const Restore& restore);

  [[nodiscard]] std::byte* base() const { return file_.base(); }
  [[nodiscard]] const Header& header() const { return *reinterpret_cast<const Header*>(base()); }
  [[nodiscard]] const os::MappedFile& file() const { return file_; }
  [[nodiscard]] std::uint64_t process() const { return process_; }

  // Asks the kernel, so a stopped process is alive and equal PIDs do not matter.
  [[nodiscard]] bool IsAlive(std::uint64_t process) const;

  // Gives the range its disk blocks. Raises `limit` where a live process has not mapped that far.
  void Grow(std::uint64_t offset, std::uint64_t bytes) const;

  // Only while restoring.
  void StartTokensAbove(Token floor) const;

  void CheckIntact() const {
    if (header().signature != kSignature) [[unlikely]] {
      CheckSignature();
    }
  }
  [[noreturn]] void FailDamaged() const;

 private:
  void Admit(const Interrupted& interrupted, const Restore& restore);
  void CheckSignature() const;
  void CheckNotDeleted() const;
  [[nodiscard]] bool HasLiveLeases() const;
  void CheckNoLeasesOfVersion1() const;
  void Map();
  void LayOut();
  void Enter();

  os::MappedFile file_;
  // Every user also locks a byte of the folder. That outlasts a deletion of the side file, after
  // which a second one would hand out the same locks again.
  std::string folder_path_;
  std::optional<os::PrivateDescriptor> folder_;
  std::uint64_t folder_byte_ = 0;
  std::uint64_t process_ = 0;
};

}  // namespace lockgraph::table
