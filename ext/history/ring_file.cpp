#include "history/ring_file.h"

#include <cerrno>

namespace lockgraph::history {

RingFile::RingFile(const std::optional<os::FileFacts>& database)
    : database_(database), path_(database ? database->real_path + "-locks-history" : "") {
  if (!database && !in_memory_.emplace().valid()) os::FailIo("open", path_);
}

const os::PrivateDescriptor* RingFile::Open(std::optional<os::PrivateDescriptor>& opened,
                                            os::Access access) const {
  if (in_memory_) return &*in_memory_;
  if (opened.emplace(path_, access).valid()) return &*opened;
  if (errno != ENOENT) os::FailIo("open", path_);
  return nullptr;
}

std::size_t RingFile::Write(std::span<const PlacedRecord> records) const noexcept {
  std::size_t written = 0;
  try {
    std::optional<os::PrivateDescriptor> opened;
    const os::PrivateDescriptor* file = Open(opened, os::Access::kWriteOwn);
    if (file == nullptr && database_) {
      os::CreateLike(path_, *database_);
      file = Open(opened, os::Access::kWriteOwn);
    }
    for (const PlacedRecord& record : records) {
      if (file == nullptr || !os::TryWriteAt(*file, record.offset, record.bytes)) break;
      ++written;
    }
  } catch (...) {
    // The history only informs, and must not fail a lock call.
  }
  return written;
}

DecodedRing RingFile::Read(std::size_t most_events) const {
  std::optional<os::PrivateDescriptor> opened;
  const os::PrivateDescriptor* file = Open(opened, os::Access::kReadOwn);
  if (file == nullptr) return {};
  return DecodeRing(os::ReadUpTo(*file, RingBytesFor(kMaxRows), path_), most_events);
}

void RingFile::Empty() const {
  std::optional<os::PrivateDescriptor> opened;
  if (const os::PrivateDescriptor* file = Open(opened, os::Access::kWriteOwn))
    os::Truncate(*file, path_);
}

}  // namespace lockgraph::history
