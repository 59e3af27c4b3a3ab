#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "os/process.h"

namespace lockgraph::os {

// Raises `io` with the text of errno.
[[noreturn]] void FailIo(std::string_view action, std::string_view path);

// What is known of a database file without opening it. Closing a descriptor of it would drop
// SQLite's locks for the whole process.
struct FileFacts {
  std::string real_path;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  std::uint32_t permissions = 0;
};
FileFacts Describe(const std::string& path);

// The one way to write the name that SQLite gives a file, where a system takes several.
std::string CanonicalSpelling(const char* path);
// How to name a file to SQLite.
std::string NativeSpelling(const std::string& path);

// SQLite's own file systems, with its locks and without.
extern const char* const kVfs;
extern const char* const kVfsWithoutLocks;

extern const bool kOpenFilesCanBeDeleted;

// Makes an empty file with the owner and permissions of `like`, unless there is one.
void CreateLike(const std::string& path, const FileFacts& like);

// Makes an empty file with the permissions that SQLite would give, unless there is one. Sets errno
// where it cannot.
bool TryCreate(const std::string& path);

// The name of the file system that holds `path`, where it is one that several machines mount.
std::optional<std::string_view> NetworkFileSystemOf(const std::string& path);

// When the file's content or name last changed, or 0 where it cannot be found.
std::int64_t ChangedAtNs(const char* path);

bool Exists(const std::string& path);
// Does nothing where there is no such file.
void Remove(const std::string& path);
void Rename(const std::string& from, const std::string& to);

// Says whether all of it was written. It never sends the host SIGXFSZ.
bool TryWriteAt(const PrivateDescriptor& file, std::uint64_t offset, std::string_view bytes);
std::string ReadUpTo(const PrivateDescriptor& file, std::uint64_t most, std::string_view path);
void Truncate(const PrivateDescriptor& file, std::string_view path);

// Locks on single bytes that belong to an open file, so the kernel frees them when its process
// ends. They need not lie within the file.
class ByteLocks {
 public:
  ByteLocks(const OpenFile& file, std::string_view path) : file_(file), path_(path) {}
  // For bytes that the file may really have. On Windows, to lock them would bar others from them.
  static ByteLocks BesideContent(const OpenFile& file, std::string_view path);

  [[nodiscard]] bool TryExclusive(std::uint64_t first, std::uint64_t count = 1) const;
  void Share(std::uint64_t byte) const;
  void Unlock(std::uint64_t byte) const noexcept;

  // Whether another open file locks any of `count` bytes; 0 means all from `first` on. This one
  // must lock none of them. Windows can tell only by trying, which may fail a TryExclusive() or
  // mislead an IsSharedElsewhere() of the same moment.
  [[nodiscard]] bool IsExclusiveElsewhere(std::uint64_t first, std::uint64_t count) const;
  [[nodiscard]] bool IsSharedElsewhere(std::uint64_t first, std::uint64_t count) const;

 private:
  const OpenFile& file_;
  std::string_view path_;
  std::uint64_t origin_ = 0;
};

// A file mapped once, with room to grow, so that growing never moves it.
class MappedFile {
 public:
  // An empty path gives a file in memory.
  explicit MappedFile(std::string path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  // Maps `most` bytes. Where address space is short it takes a share of that, but at least `least`.
  void Map(std::size_t least, std::size_t most);

  [[nodiscard]] std::size_t mapped_bytes() const { return mapped_bytes_; }
  [[nodiscard]] std::byte* base() const { return base_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] ByteLocks locks() const { return ByteLocks::BesideContent(descriptor_, path_); }
  // What lies within it and within mapped_bytes() may then be used.
  [[nodiscard]] std::uint64_t Size() const;
  [[nodiscard]] bool IsAtItsPath() const;

  // Reads without the mapping, which would raise SIGBUS past the end of the file.
  bool ReadStart(void* out, std::size_t bytes) const;
  // Also asks the file system to overwrite the file in place from now on.
  void Empty() const;
  // Gives the range its disk blocks, so that a full disk is an error here and not SIGBUS later.
  // Only one caller at a time may lengthen the file.
  void Allocate(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  std::string path_;
  PrivateDescriptor descriptor_;
  std::size_t mapped_bytes_ = 0;
  std::byte* base_ = nullptr;
  // What else the system needs to keep.
  struct Views;
  std::unique_ptr<Views> views_;
};

}  // namespace lockgraph::os
