#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockgraph::bench {

// One lock, in both spellings, so that no manager pays for a conversion.
struct LockName {
  std::size_t number;
  std::string text;
};
std::vector<LockName> MakeNames(std::size_t count, std::size_t first = 0);

enum class Outcome : std::uint8_t { kGranted, kDeadlock, kDied, kWounded };
constexpr auto kOutcomeWords =
    std::to_array<std::string_view>({"granted", "deadlock", "died", "wounded"});

// One client of a lock manager.
class Locker {
 public:
  virtual ~Locker() = default;
  // Set-up for these names that need not be timed.
  virtual void Prepare(std::span<const LockName> /*names*/) {}
  // Both wait for as long as it takes. The name must outlive the hold.
  virtual Outcome Acquire(const LockName& name) = 0;
  virtual Outcome AcquireShared(const LockName& name) { return Acquire(name); }
  virtual void Release(const LockName& name) = 0;
  virtual void ReleaseAll() = 0;
};

// For managers that have no call to release everything.
class TrackingLocker : public Locker {
 public:
  Outcome Acquire(const LockName& name) final;
  void Release(const LockName& name) final;
  void ReleaseAll() final;

 private:
  virtual void Take(const LockName& name) = 0;
  virtual void Drop(std::span<const LockName* const> names) = 0;

  std::vector<const LockName*> held_;
};

// A running lock manager, with its files and its server.
class Manager {
 public:
  virtual ~Manager() = default;
  // Called in the process that will use the locker. A manager with a server puts the caller and
  // whatever serves it on the core numbered `seat`, which saves two wake-ups between cores a call.
  virtual std::unique_ptr<Locker> Connect(std::size_t seat) = 0;
  [[nodiscard]] virtual bool FindsDeadlocks() const { return true; }
  // Whether its clients have to be threads of one process.
  [[nodiscard]] virtual bool NeedsThreads() const { return false; }
};

}  // namespace lockgraph::bench
