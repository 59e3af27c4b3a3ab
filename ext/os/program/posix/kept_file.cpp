#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "os/program/command.h"

namespace lockgraph::os {

// The extension closes its own descriptor at a fork. A copy is the same open file, with its locks,
// and the keeper shares it.
KeptFile::KeptFile(const std::string& path) {
  struct stat wanted {};
  if (stat(path.c_str(), &wanted) != 0) FailIo("find", path);
  for (int number = 0, end = getdtablesize(); number < end; ++number) {
    struct stat found {};
    // One without FD_CLOEXEC came from whoever started this process.
    if (fstat(number, &found) == 0 && found.st_dev == wanted.st_dev &&
        found.st_ino == wanted.st_ino && fcntl(number, F_GETFD) == FD_CLOEXEC) {
      number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
      if (!valid()) FailIo("open", path);
      return;
    }
  }
  Fail(Cause::kIo, Printable(path), " was deleted or replaced while in use");
}

KeptFile::~KeptFile() { close(number_); }

}  // namespace lockgraph::os
