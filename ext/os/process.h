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

// A descriptor that neither a forked child nor a started program inherits. Otherwise they would
// keep its locks alive after this process has died.
class PrivateDescriptor {
 public:
  // Leaves it invalid, with errno set, where the file cannot be opened.
  PrivateDescriptor(const std::string& path, int flags);
  // A file that exists in memory only.
  PrivateDescriptor();
  ~PrivateDescriptor();
  PrivateDescriptor(const PrivateDescriptor&) = delete;
  PrivateDescriptor& operator=(const PrivateDescriptor&) = delete;

  [[nodiscard]] bool valid() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }

 private:
  friend struct ForkHandlers;
  void Adopt(int number) noexcept;

  int number_ = -1;
  PrivateDescriptor* next_ = nullptr;
};

}  // namespace lockgraph::os
