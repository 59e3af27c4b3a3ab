#include "os/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "os/posix/system.h"

namespace lockgraph::os {

namespace {

int FlagsOf(Access access) {
  constexpr int kOwn = O_NOFOLLOW | O_NONBLOCK;
  switch (access) {
    case Access::kRead:
      return O_RDONLY;
    case Access::kReadWrite:
      return O_RDWR;
    case Access::kCreate:
      return O_RDWR | O_CREAT | O_EXCL;
    case Access::kReadOwn:
      return O_RDONLY | kOwn;
    case Access::kWriteOwn:
      return O_WRONLY | kOwn;
    case Access::kReadWriteOwn:
      return O_RDWR | kOwn;
  }
  return O_RDONLY;
}

}  // namespace

struct ForkHandlers {
  static inline std::mutex mutex;
  static inline std::shared_mutex in_sqlite;
  static inline PrivateDescriptor* descriptors = nullptr;

  static void Before() {
    in_sqlite.lock();
    mutex.lock();
  }
  static void InParent() {
    mutex.unlock();
    in_sqlite.unlock();
  }
  static void InChild() {
    for (PrivateDescriptor* open = descriptors; open != nullptr; open = open->next_) {
      close(open->number_);
      open->number_ = -1;
    }
    descriptors = nullptr;
    ++fork_generation;
    mutex.unlock();
    // Only the thread that locked it could unlock it.
    new (&in_sqlite) std::shared_mutex();
  }

  static inline const int registered = pthread_atfork(Before, InParent, InChild);
};

int ProcessId() { return getpid(); }

std::string HostName() {
  std::array<char, _POSIX_HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::unique_lock<std::mutex> HoldOffForks() { return std::unique_lock(ForkHandlers::mutex); }

std::shared_lock<std::shared_mutex> HoldOffForksInSqlite() {
  return std::shared_lock(ForkHandlers::in_sqlite);
}

PrivateDescriptor::PrivateDescriptor(const std::string& path, Access access) {
  const auto no_forks = HoldOffForks();
  Adopt(open(path.c_str(), FlagsOf(access) | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

PrivateDescriptor::PrivateDescriptor() {
  const auto no_forks = HoldOffForks();
  Adopt(OpenNamelessFile());
}

void PrivateDescriptor::Adopt(int number) noexcept {
  // A host that closed its standard streams would print into the file.
  if (number >= 0 && number <= STDERR_FILENO) {
    const int low = number;
    number = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
  }
  if (number < 0) return;
  number_ = number;
  next_ = ForkHandlers::descriptors;
  ForkHandlers::descriptors = this;
}

PrivateDescriptor::~PrivateDescriptor() {
  const auto no_forks = HoldOffForks();
  if (!valid()) return;
  PrivateDescriptor** link = &ForkHandlers::descriptors;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  close(number_);
}

}  // namespace lockgraph::os
