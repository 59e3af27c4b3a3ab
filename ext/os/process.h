#pragma once

#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <string>

namespace lockgraph::os {

int ProcessId();
std::string ProgramName();
std::string HostName();
std::uint64_t RandomBits();

// Rises in the child of each fork, so that state made before it can be told apart.
inline std::uint32_t fork_generation = 0;

// Guards process-wide state. A fork waits for it, so the child never finds it taken.
[[nodiscard]] std::unique_lock<std::mutex> HoldOffForks();

// SQLite has process-wide mutexes, and a child that finds one taken hangs. A fork waits for all
// who hold this, so take it for calls that the application does not know to be under way.
[[nodiscard]] std::shared_lock<std::shared_mutex> HoldOffForksInSqlite();

// A descriptor, or on Windows a handle, of which only 32 bits count.
class OpenFile {
 public:
  [[nodiscard]] bool valid() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }

 protected:
  int number_ = -1;
};

enum class Access : std::uint8_t {
  kRead,
  kReadWrite,
  // Fails with EEXIST where there is such a file.
  kCreate,
  // These three follow no symbolic link, and wait for no pipe.
  kReadOwn,
  kWriteOwn,
  kReadWriteOwn,
};

// A descriptor that neither a forked child nor a started program inherits. Otherwise they would
// keep its locks alive after this process has died.
class PrivateDescriptor : public OpenFile {
 public:
  // Leaves it invalid, with errno set, where the file cannot be opened.
  PrivateDescriptor(const std::string& path, Access access);
  // A file that has no name, and is in memory as far as the system allows.
  PrivateDescriptor();
  ~PrivateDescriptor();
  PrivateDescriptor(const PrivateDescriptor&) = delete;
  PrivateDescriptor& operator=(const PrivateDescriptor&) = delete;

 private:
  friend struct ForkHandlers;
  void Adopt(int number) noexcept;

  PrivateDescriptor* next_ = nullptr;
};

}  // namespace lockgraph::os
