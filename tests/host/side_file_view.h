#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "table/layout.h"

namespace lockgraph::host {

// Watches a side file without being one of its users.
class SideFileView {
 public:
  explicit SideFileView(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    void* base = mmap(nullptr, table::kMappedBytes, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    if (base == MAP_FAILED) throw std::runtime_error("cannot map " + path);  // NOLINT(*-to-ptr)
    base_ = static_cast<char*>(base);
  }
  ~SideFileView() { munmap(base_, table::kMappedBytes); }
  SideFileView(const SideFileView&) = delete;
  SideFileView& operator=(const SideFileView&) = delete;

  [[nodiscard]] const table::Header& header() const {
    return *reinterpret_cast<const table::Header*>(base_);
  }

  // Whether any byte in use differs from the last call.
  bool HasChanged() {
    const bool front =
        Refresh(front_, 0, table::kSlotsOffset + header().slot_count * table::kSlotBytes);
    const bool pages = Refresh(pages_, table::kPagesOffset, PageOffset(header().pages_made));
    return front || pages;
  }

  [[nodiscard]] std::int64_t CountRecords() const {
    std::int64_t records = 0;
    for (std::uint32_t page = 0; page < header().pages_made; ++page) {
      records += reinterpret_cast<const table::Page*>(base_ + PageOffset(page))->use.records;
    }
    for (const table::Partition& each : header().partitions) records -= each.spare ? 2 : 0;
    return records;
  }

  // The entries in all the undo logs.
  [[nodiscard]] std::uint32_t CountUnfinishedWrites() const {
    std::uint32_t writes = 0;
    for (std::size_t index = 0; index < header().slot_count; ++index) {
      const char* slot = base_ + table::kSlotsOffset + index * table::kSlotBytes;
      writes += reinterpret_cast<const table::Slot*>(slot)->undo_count;
    }
    return writes;
  }

 private:
  static std::size_t PageOffset(std::size_t page) {
    return table::kPagesOffset + page * table::kPageBytes;
  }

  bool Refresh(std::string& copy, std::size_t start, std::size_t end) const {
    const std::string_view now(base_ + start, end - start);
    if (copy == now) return false;
    copy = now;
    return true;
  }

  char* base_ = nullptr;
  std::string front_;
  std::string pages_;
};

}  // namespace lockgraph::host
