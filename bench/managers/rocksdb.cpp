// The key locks of RocksDB's pessimistic transactions. No value is read or written.

#include "managers/catalog.h"

#ifdef LOCKGRAPH_HAVE_ROCKSDB
#include <rocksdb/utilities/transaction_db.h>

#include <mutex>

#include "harness/failure.h"
#include "harness/scratch.h"

namespace lockgraph::bench {
namespace {

void CheckRocksdb(const rocksdb::Status& status) {
  if (!status.ok()) GiveUp("RocksDB: ", status.ToString());
}

class RocksdbLocker : public Locker {
 public:
  RocksdbLocker(rocksdb::TransactionDB& database, std::size_t lockers) : database_(database) {
    options_.deadlock_detect = true;
    // A search that reaches this depth is reported as a deadlock, whether it is one or not.
    options_.deadlock_detect_depth = static_cast<std::int64_t>(lockers) + 1;
    transaction_.reset(database_.BeginTransaction({}, options_));
  }

  Outcome Acquire(const LockName& name) override {
    const rocksdb::Status status =
        transaction_->GetForUpdate(read_options_, name.text, nullptr, true, false);
    if (status.IsDeadlock()) return Outcome::kDeadlock;
    CheckRocksdb(status);
    return Outcome::kGranted;
  }
  void Release(const LockName& name) override { transaction_->UndoGetForUpdate(name.text); }
  void ReleaseAll() override {
    CheckRocksdb(transaction_->Rollback());
    database_.BeginTransaction({}, options_, transaction_.get());
  }

 private:
  rocksdb::TransactionDB& database_;
  rocksdb::TransactionOptions options_;
  rocksdb::ReadOptions read_options_;
  std::unique_ptr<rocksdb::Transaction> transaction_;
};

class Rocksdb : public Manager {
 public:
  explicit Rocksdb(const Capacity& capacity) : lockers_(capacity.lockers) {}

  // Opened anew by each child that uses it, since its threads would not survive a fork.
  std::unique_ptr<Locker> Connect(std::size_t /*seat*/) override {
    std::call_once(opened_, [this] {
      rocksdb::Options options;
      options.create_if_missing = true;
      rocksdb::TransactionDBOptions locking;
      locking.transaction_lock_timeout = -1;
      locking.max_num_deadlocks = 0;  // Keep no history of them.
      locking.num_stripes = 256;
      rocksdb::TransactionDB* database = nullptr;
      CheckRocksdb(rocksdb::TransactionDB::Open(options, locking, folder_.path(), &database));
      database_.reset(database);
    });
    return std::make_unique<RocksdbLocker>(*database_, lockers_);
  }
  [[nodiscard]] bool NeedsThreads() const override { return true; }

 private:
  ScratchFolder folder_;
  std::size_t lockers_;
  std::once_flag opened_;
  std::unique_ptr<rocksdb::TransactionDB> database_;
};

}  // namespace

std::unique_ptr<Manager> StartRocksdb(const Capacity& capacity) {
  return std::make_unique<Rocksdb>(capacity);
}

}  // namespace lockgraph::bench
#else
std::unique_ptr<lockgraph::bench::Manager> lockgraph::bench::StartRocksdb(const Capacity&) {
  throw PeerMissing("built without librocksdb-dev");
}
#endif
