#include "os/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "core/error.h"
#include "os/posix/system.h"

namespace lockgraph::os {
namespace {

static_assert(sizeof(off_t) == sizeof(std::uint64_t), "locks are on bytes far beyond 4 GiB");

constexpr std::uint32_t kReadAndWrite = 0666;

struct flock ByteRange(short type, std::uint64_t first, std::uint64_t count) {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(first);
  range.l_len = static_cast<off_t>(count);
  return range;
}

// Going past it would send the host SIGXFSZ.
bool IsWithinFileSizeLimit(std::uint64_t bytes) {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  return bytes <= file_size.rlim_cur;
}

}  // namespace

const char* const kVfs = "unix";
const char* const kVfsWithoutLocks = "unix-none";
const bool kOpenFilesCanBeDeleted = true;

std::string NativeSpelling(const std::string& path) { return path; }

FileFacts Describe(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  struct stat status {};
  if (realpath(path.c_str(), real.data()) == nullptr || stat(real.data(), &status) != 0) {
    FailIo("find the database", path);
  }
  if (!S_ISREG(status.st_mode)) Fail(Cause::kInvalid, Quote(path), " is not a database file");
  return {real.data(),   static_cast<std::uint64_t>(status.st_dev),
          status.st_ino, status.st_uid,
          status.st_gid, status.st_mode & kReadAndWrite};
}

void CreateLike(const std::string& path, const FileFacts& like) {
  const PrivateDescriptor file(path, Access::kCreate);
  if (!file.valid()) {
    if (errno != EEXIST) FailIo("create", path);
    return;
  }
  // Only root can give a file away, and only a member can set its group: do what is allowed.
  std::ignore = fchown(file.number(), static_cast<uid_t>(-1), like.group);
  std::ignore = fchown(file.number(), like.owner, static_cast<gid_t>(-1));
  fchmod(file.number(), like.permissions | S_IRUSR | S_IWUSR);
}

bool TryCreate(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return true;
  constexpr mode_t kPermissions = S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH;
  const int file = open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, kPermissions);
  if (file >= 0) close(file);
  return file >= 0;
}

bool Exists(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) return true;
  if (errno != ENOENT) FailIo("find", path);
  return false;
}

void Remove(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) FailIo("remove", path);
}

void Rename(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) FailIo("create", to);
}

bool TryWriteAt(const PrivateDescriptor& file, std::uint64_t offset, std::string_view bytes) {
  return IsWithinFileSizeLimit(offset + bytes.size()) &&
         pwrite(file.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
             std::ssize(bytes);
}

std::string ReadUpTo(const PrivateDescriptor& file, std::uint64_t most, std::string_view path) {
  struct stat status {};
  if (fstat(file.number(), &status) != 0) FailIo("measure", path);
  std::string bytes(std::min(static_cast<std::uint64_t>(status.st_size), most), '\0');
  const ssize_t read = pread(file.number(), bytes.data(), bytes.size(), 0);
  if (read < 0) FailIo("read", path);
  bytes.resize(static_cast<std::size_t>(read));
  return bytes;
}

void Truncate(const PrivateDescriptor& file, std::string_view path) {
  if (ftruncate(file.number(), 0) != 0) FailIo("empty", path);
}

ByteLocks ByteLocks::BesideContent(const OpenFile& file, std::string_view path) {
  return {file, path};
}

bool ByteLocks::TryExclusive(std::uint64_t first, std::uint64_t count) const {
  auto range = ByteRange(F_WRLCK, origin_ + first, count);
  if (fcntl(file_.number(), F_OFD_SETLK, &range) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) FailIo("lock", path_);
  return false;
}

void ByteLocks::Share(std::uint64_t byte) const {
  auto range = ByteRange(F_RDLCK, origin_ + byte, 1);
  if (fcntl(file_.number(), F_OFD_SETLK, &range) != 0) FailIo("lock", path_);
}

void ByteLocks::Unlock(std::uint64_t byte) const noexcept {
  auto range = ByteRange(F_UNLCK, origin_ + byte, 1);
  fcntl(file_.number(), F_OFD_SETLK, &range);
}

bool ByteLocks::IsExclusiveElsewhere(std::uint64_t first, std::uint64_t count) const {
  return IsSharedElsewhere(first, count);
}

bool ByteLocks::IsSharedElsewhere(std::uint64_t first, std::uint64_t count) const {
  auto range = ByteRange(F_WRLCK, origin_ + first, count);
  if (fcntl(file_.number(), F_OFD_GETLK, &range) != 0) FailIo("read the locks of", path_);
  return range.l_type != F_UNLCK;
}

struct MappedFile::Views {};

MappedFile::MappedFile(std::string path)
    : path_(std::move(path)),
      descriptor_(path_.empty() ? PrivateDescriptor()
                                : PrivateDescriptor(path_, Access::kReadWriteOwn)) {
  if (!descriptor_.valid()) FailIo("open", path_);
}

void MappedFile::Map(std::size_t least, std::size_t most) {
  // The host needs its address space for itself, and perhaps for other databases.
  constexpr std::size_t kShare = 8;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  std::size_t bytes = limit.rlim_cur / 2 >= most ? most : limit.rlim_cur / kShare;
  // A child's copy of the mapping would keep the file's locks alive, as a descriptor would.
  const auto no_forks = HoldOffForks();
  for (;; bytes /= 2) {
    bytes = std::max(bytes, least);
    void* base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_.number(), 0);
    if (base != MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr)
      base_ = static_cast<std::byte*>(base);
      break;
    }
    if (errno != ENOMEM || bytes == least) FailIo(Concat("map ", bytes >> 20, " MiB of"), path_);
  }
  mapped_bytes_ = bytes;
  KeepFromChildren(base_, bytes);
  // Reading ahead would pull the file's holes into memory.
  madvise(base_, bytes, MADV_RANDOM);
}

MappedFile::~MappedFile() {
  // In a forked child the mapping is gone, and its addresses may be someone else's.
  if (base_ != nullptr && descriptor_.valid()) munmap(base_, mapped_bytes_);
}

std::uint64_t MappedFile::Size() const {
  struct stat status {};
  if (fstat(descriptor_.number(), &status) != 0) FailIo("measure", path_);
  return static_cast<std::uint64_t>(status.st_size);
}

bool MappedFile::IsAtItsPath() const {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor_.number(), &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool MappedFile::ReadStart(void* out, std::size_t bytes) const {
  const ssize_t read = pread(descriptor_.number(), out, bytes, 0);
  if (read < 0) FailIo("read", path_);
  return static_cast<std::size_t>(read) == bytes;
}

void MappedFile::Empty() const {
  if (ftruncate(descriptor_.number(), 0) != 0) FailIo("reset", path_);
  OverwriteInPlace(descriptor_.number());
}

void MappedFile::Allocate(std::uint64_t offset, std::uint64_t bytes) const {
  const int failure = IsWithinFileSizeLimit(offset + bytes)
                          ? ReserveBlocks(descriptor_.number(), static_cast<off_t>(offset),
                                          static_cast<off_t>(bytes))
                          : EFBIG;
  errno = failure;
  if (failure != 0) FailIo("grow", path_);
}

}  // namespace lockgraph::os
