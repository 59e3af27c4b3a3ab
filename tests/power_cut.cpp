// Preloaded into a process, it keeps a copy of each file as that was when last synced, in
// `<file>.synced`. Putting the copies back is a power cut that loses every other write.
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <string>

namespace {

// It reads through the caller's descriptor, as closing another would drop the process's locks.
int SyncAndCopy(int file) {
  struct stat facts {};
  if (fstat(file, &facts) == 0 && S_ISREG(facts.st_mode)) {
    const std::string path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file));
    const int copy = open((path + ".synced").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    off_t from = 0;
    while (sendfile(copy, file, &from, static_cast<std::size_t>(facts.st_size)) > 0) {
    }
    close(copy);
  }
  return static_cast<int>(syscall(SYS_fdatasync, file));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int fsync(int fd) { return SyncAndCopy(fd); }
extern "C" [[gnu::visibility("default")]] int fdatasync(int fildes) { return SyncAndCopy(fildes); }
