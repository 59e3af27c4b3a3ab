#include <fcntl.h>
#include <linux/fs.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "os/files.h"
#include "os/posix/system.h"

namespace lockgraph::os {

// SQLite has resolved the links.
std::string CanonicalSpelling(const char* path) { return path; }

int OpenNamelessFile() {
  return static_cast<int>(syscall(SYS_memfd_create, "lockgraph", MFD_CLOEXEC));
}

int ReserveBlocks(int file, off_t offset, off_t bytes) {
  int failure = EINTR;
  while (failure == EINTR) failure = posix_fallocate(file, offset, bytes);
  return failure;
}

void OverwriteInPlace(int empty_file) {
  // Btrfs would need a new block for each page that is written again, and a full disk would then
  // be a SIGBUS. It takes this flag on an empty file only. Others have no such flag.
  int flags = 0;
  if (syscall(SYS_ioctl, empty_file, FS_IOC_GETFLAGS, &flags) != 0) return;
  flags |= FS_NOCOW_FL;
  syscall(SYS_ioctl, empty_file, FS_IOC_SETFLAGS, &flags);
}

}  // namespace lockgraph::os
