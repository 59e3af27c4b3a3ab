// flock(2) on one file for each name, kept open.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "harness/failure.h"
#include "harness/scratch.h"
#include "managers/catalog.h"

namespace lockgraph::bench {
namespace {

class FlockLocker : public TrackingLocker {
 public:
  explicit FlockLocker(const ScratchFolder& folder) : folder_(folder) {}
  ~FlockLocker() override {
    for (const int file : files_) {
      if (file >= 0) close(file);
    }
  }

  void Prepare(std::span<const LockName> names) override {
    for (const LockName& name : names) FileOf(name);
  }

 private:
  void Take(const LockName& name) override { Checked(flock(FileOf(name), LOCK_EX), "flock"); }
  void Drop(std::span<const LockName* const> names) override {
    for (const LockName* name : names) Checked(flock(FileOf(*name), LOCK_UN), "flock");
  }

  int FileOf(const LockName& name) {
    if (name.number >= files_.size()) files_.resize(name.number + 1, -1);
    int& file = files_[name.number];
    if (file < 0) {
      file = Checked(open(folder_.File(name.text).c_str(), O_RDONLY | O_CREAT, 0600),
                     "cannot open a file for flock");
    }
    return file;
  }

  const ScratchFolder& folder_;
  std::vector<int> files_;
};

class Flock : public Manager {
  std::unique_ptr<Locker> Connect(std::size_t /*seat*/) override {
    return std::make_unique<FlockLocker>(folder_);
  }
  [[nodiscard]] bool FindsDeadlocks() const override { return false; }

  ScratchFolder folder_;
};

}  // namespace

std::unique_ptr<Manager> StartFlock(const Capacity& /*capacity*/) {
  return std::make_unique<Flock>();
}

}  // namespace lockgraph::bench
