// Plain POSIX, so that it can be run on Linux too.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "os/files.h"
#include "os/posix/system.h"

namespace lockgraph::os {

// Most volumes ignore letter case, and realpath() gives the case that the file has.
std::string CanonicalSpelling(const char* path) {
  std::array<char, PATH_MAX> real{};
  return realpath(path, real.data()) != nullptr ? real.data() : path;
}

// Shared memory objects there can neither grow nor be locked.
int OpenNamelessFile() {
  const char* folder = std::getenv("TMPDIR");
  std::string path = folder != nullptr && *folder != 0 ? folder : "/tmp";
  path += "/lockgraph-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  if (file >= 0) unlink(path.c_str());
  return file;
}

// APFS writes each page to a new block, so blocks that were set aside would not be used.
int ReserveBlocks(int file, off_t offset, off_t bytes) {
  struct stat status {};
  if (fstat(file, &status) != 0) return errno;
  return status.st_size >= offset + bytes || ftruncate(file, offset + bytes) == 0 ? 0 : errno;
}

void OverwriteInPlace(int /*empty_file*/) {}

}  // namespace lockgraph::os
