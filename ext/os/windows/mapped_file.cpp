// Windows cannot map past the end of a file. So the addresses are reserved in parts, and each part
// becomes a view once the file reaches it. The file grows by whole parts.

#include <algorithm>
#include <cwchar>
#include <list>
#include <mutex>

#include "os/clock.h"
#include "os/files.h"
#include "os/futex.h"
#include "os/windows/win32.h"

namespace lockgraph::os {
namespace {

// A multiple of the 64 KiB at which a view must start.
constexpr std::size_t kPartUnit = 4 << 20;

struct Mapping {
  const std::byte* base;
  std::size_t bytes;
  DWORD volume;
  std::uint64_t file;
};

// Never destroyed, as a thread may still wait while the program exits.
struct Mappings {
  std::mutex mutex;
  std::list<Mapping> all;
};
Mappings& OpenMappings() {
  static auto* const mappings = new Mappings;
  return *mappings;
}

// Each part adds about a quarter.
std::size_t EndOfPart(std::size_t start) {
  return start + std::max(start / 4 / kPartUnit, std::size_t{1}) * kPartUnit;
}

}  // namespace

struct MappedFile::Views {
  Views() = default;
  Views(const Views&) = delete;
  Views& operator=(const Views&) = delete;
  ~Views() { Release(); }

  // From the top, which the host's other threads do not take between a release and its view.
  bool Reserve(std::size_t least) {
    std::size_t total = 0;
    while (total < least) total = EndOfPart(total);
    base = static_cast<std::byte*>(
        VirtualAlloc(nullptr, total, MEM_RESERVE | MEM_TOP_DOWN, PAGE_NOACCESS));
    if (base == nullptr) return false;
    VirtualFree(base, 0, MEM_RELEASE);
    while (reserved < total && ReservePart(reserved)) reserved = EndOfPart(reserved);
    return reserved == total;
  }

  [[nodiscard]] bool ReservePart(std::size_t start) const {
    return VirtualAlloc(base + start, EndOfPart(start) - start, MEM_RESERVE, PAGE_NOACCESS) !=
           nullptr;
  }

  void Release() {
    for (std::size_t start = 0; start < reserved; start = EndOfPart(start)) {
      if (start < viewed) {
        UnmapViewOfFile(base + start);
      } else if (start != viewed || !next_is_free) {
        VirtualFree(base + start, 0, MEM_RELEASE);
      }
    }
    reserved = viewed = 0;
  }

  void Reach(const OpenFile& file, std::uint64_t bytes, std::string_view path) {
    const std::lock_guard guard(mutex);
    while (viewed < std::min<std::uint64_t>(bytes, reserved)) {
      const std::size_t end = EndOfPart(viewed);
      const Handle section = Lengthen(file, end, path);
      if (!next_is_free) VirtualFree(base + viewed, 0, MEM_RELEASE);
      next_is_free = MapViewOfFileEx(section.get(), FILE_MAP_WRITE, High(viewed), Low(viewed),
                                     end - viewed, base + viewed) == nullptr;
      if (next_is_free) FailWindows("map", path);
      viewed = end;
    }
  }

  // A section gives the file its blocks, and never shortens it.
  static Handle Lengthen(const OpenFile& file, std::uint64_t bytes, std::string_view path) {
    Handle section(CreateFileMappingW(HandleOf(file), nullptr, PAGE_READWRITE, High(bytes),
                                      Low(bytes), nullptr));
    if (!section) FailWindows("grow", path);
    return section;
  }

  std::mutex mutex;
  std::byte* base = nullptr;
  std::size_t reserved = 0;
  std::size_t viewed = 0;
  // Its view failed, so its addresses are no longer ours.
  bool next_is_free = false;
};

MappedFile::MappedFile(std::string path)
    : path_(std::move(path)),
      descriptor_(path_.empty() ? PrivateDescriptor()
                                : PrivateDescriptor(path_, Access::kReadWriteOwn)) {
  if (!descriptor_.valid()) FailIo("open", path_);
  views_ = std::make_unique<Views>();
}

// Nothing limits a 64-bit process's addresses here.
void MappedFile::Map(std::size_t /*least*/, std::size_t most) {
  BY_HANDLE_FILE_INFORMATION facts{};
  if (GetFileInformationByHandle(HandleOf(descriptor_), &facts) == 0) FailWindows("find", path_);
  {
    Mappings& mappings = OpenMappings();
    const std::lock_guard guard(mappings.mutex);
    if (!views_->Reserve(most)) FailWindows("map", path_);
    mappings.all.push_back({views_->base, most, facts.dwVolumeSerialNumber,
                            Join(facts.nFileIndexHigh, facts.nFileIndexLow)});
  }
  base_ = views_->base;
  mapped_bytes_ = most;
  views_->Reach(descriptor_, SizeOf(descriptor_, path_), path_);
}

MappedFile::~MappedFile() {
  Mappings& mappings = OpenMappings();
  const std::lock_guard guard(mappings.mutex);
  std::erase_if(mappings.all, [&](const Mapping& each) { return each.base == base_; });
  views_.reset();
}

std::uint64_t MappedFile::Size() const {
  const std::uint64_t size = SizeOf(descriptor_, path_);
  views_->Reach(descriptor_, size, path_);
  return size;
}

bool MappedFile::IsAtItsPath() const { return true; }

bool MappedFile::ReadStart(void* out, std::size_t bytes) const {
  return ReadFromStart(descriptor_, out, bytes, path_) == bytes;
}

// An ending process loses its locks before its views.
void MappedFile::Empty() const {
  const std::int64_t deadline_ns = DeadlineAfter(10 * kSecondNs);
  while (!TryEmpty(descriptor_)) {
    if (GetLastError() != ERROR_USER_MAPPED_FILE || MonotonicNs() > deadline_ns) {
      FailWindows("reset", path_);
    }
    Sleep(kMillisecondNs);
  }
}

void MappedFile::Allocate(std::uint64_t offset, std::uint64_t bytes) const {
  if (base_ == nullptr) Views::Lengthen(descriptor_, offset + bytes, path_);
  views_->Reach(descriptor_, offset + bytes, path_);
}

std::array<wchar_t, 80> SharedNameOf(const void* address) noexcept {
  const auto* byte = static_cast<const std::byte*>(address);
  std::array<wchar_t, 80> name{};
  Mappings& mappings = OpenMappings();
  const std::lock_guard guard(mappings.mutex);
  for (const Mapping& each : mappings.all) {
    if (byte < each.base || byte >= each.base + each.bytes) continue;
    std::swprintf(name.data(), name.size(), L"Global\\lockgraph-%lx-%llx-%tx", each.volume,
                  each.file, byte - each.base);
  }
  return name;
}

}  // namespace lockgraph::os
