#include "managers/permits.h"

#include "core/text.h"
#include "managers/ours.h"
#include "managers/sql_locker.h"

namespace lockgraph::bench {
namespace {

class PermitLocker : public SqlLocker {
 public:
  PermitLocker(const std::string& database, int permits, int taken)
      : SqlLocker(Connection(database)),
        others_(database),
        permits_(permits),
        taken_(taken),
        acquire_permit_(connection(), Concat("SELECT lock_acquire_permit(?, ", permits, ")")),
        release_permit_(connection(), "SELECT lock_release_permit(?)") {}

  void Prepare(std::span<const LockName> names) override {
    Statement take(others_, "SELECT lock_acquire_permit(?, ?)");
    for (const LockName& name : names) {
      for (int held = 0; held < taken_; ++held) take.Run(name.text, permits_);
    }
  }
  Outcome Acquire(const LockName& name) override {
    return Classify(acquire_permit_, acquire_permit_.Try(name.text));
  }
  void Release(const LockName& name) override { release_permit_.Run(name.text); }

 private:
  Connection others_;
  int permits_;
  int taken_;
  Statement acquire_permit_;
  Statement release_permit_;
};

class Permits : public Ours {
 public:
  Permits(int permits, int taken) : permits_(permits), taken_(taken) {}

  std::unique_ptr<Locker> Connect(std::size_t /*seat*/) override {
    return std::make_unique<PermitLocker>(database(), permits_, taken_);
  }

 private:
  int permits_;
  int taken_;
};

}  // namespace

std::unique_ptr<Manager> StartPermits(int permits, int taken) {
  return std::make_unique<Permits>(permits, taken);
}

}  // namespace lockgraph::bench
