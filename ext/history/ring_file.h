#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "history/ring.h"
#include "os/files.h"

namespace lockgraph::history {

// A record that has been given its place in the ring.
struct PlacedRecord {
  std::string bytes;
  std::uint64_t offset = 0;
  // Counts the records that the space has placed.
  std::int64_t number = 0;
  bool is_event = false;
};

// `<database>-locks-history`. It is opened for each use and never mapped, so that deleting or
// emptying it at any time harms nobody. No latch may be held here.
class RingFile {
 public:
  explicit RingFile(const std::optional<os::FileFacts>& database);

  // Returns how many it wrote before the first failure.
  [[nodiscard]] std::size_t Write(std::span<const PlacedRecord> records) const noexcept;
  [[nodiscard]] DecodedRing Read(std::size_t most_events) const;
  void Empty() const;

 private:
  // Null where there is no such file.
  const os::PrivateDescriptor* Open(std::optional<os::PrivateDescriptor>& opened,
                                    os::Access access) const;

  std::optional<os::FileFacts> database_;
  std::string path_;
  std::optional<os::PrivateDescriptor> in_memory_;
};

}  // namespace lockgraph::history
