#pragma once

// One database file of a connection in the write queue: when it takes, keeps and gives up its turn.
//
// With a rollback journal a commit also shuts readers out, and every writer begins as a reader. So
// a commit holds `sqlite:read:<file>`, and those that it shuts out wait for that name.

#include <cstdint>
#include <string>
#include <string_view>

#include "lock/session.h"
#include "sqlite/queue/file_watch.h"
#include "sqlite/queue/write_lock.h"

namespace lockgraph::sqlite {

class WriteQueue;

class QueuedFile final : public FileWatch {
 public:
  QueuedFile(WriteQueue& queue, sqlite3_file& file, const char* schema);

  // Notes the locks that the connection had before the file was watched.
  void CatchUp();

  [[nodiscard]] const std::string& schema() const { return schema_; }
  [[nodiscard]] const std::string& read_name() const { return read_name_; }
  [[nodiscard]] std::string_view write_name() const { return turn_.name(); }
  [[nodiscard]] std::uint64_t bits_if_read() const { return is_reading_ ? bits_ : 0; }
  [[nodiscard]] bool has_parked_turn() const { return turn_.parked(); }
  [[nodiscard]] bool is_checkpointing() const { return IsCheckpointing(); }

  // These are for the busy handler. The first two raise aborts and interrupts.
  void AwaitTurn(std::int64_t timeout_ns);
  bool AwaitCommit(std::int64_t timeout_ns);
  // SQLite is about to go round again. Should that fail on the way, nothing would tell us, so the
  // turn waits parked.
  void ExpectRetry();
  void OnGaveUp() { is_retry_ = lost_turn_ = false; }

 private:
  [[nodiscard]] int TransactionState() const;
  [[nodiscard]] bool InExplicitTransaction() const;
  // A timeout of 0 only tries.
  Token Take(const LockSpec& lock, std::int64_t timeout_ns);
  bool TakeTurn(std::int64_t timeout_ns, bool goes_first = false);
  // Returns false where the table is out of reach. The next write then tries again.
  bool GiveBackReadName(Mode mode) noexcept;
  bool MayWrite();
  bool MayShutOutReaders();
  void TakeTurnBeforeReading();
  [[nodiscard]] bool IsCheckpointDue(WalGrowth growth) const;

  bool MayTry(FileLock lock) noexcept override;
  void OnTried(FileLock lock, int status) noexcept override;
  void OnReadBeginning() noexcept override;
  void OnReadEnded() noexcept override;
  void OnWriteEnded(WalGrowth growth) noexcept override;
  void OnCheckpointBeginning() noexcept override;
  bool AwaitOtherCheckpoint() noexcept override;
  void OnCheckpointEnded() noexcept override;
  void OnPragma(std::string_view name, const char* value) noexcept override;
  void OnClosed() noexcept override;

  WriteQueue& queue_;
  Connection& connection_;
  const std::string schema_;
  Turn turn_;
  const std::string read_name_;
  const std::uint64_t bits_;
  std::int64_t write_ended_ns_ = 0;
  int long_gaps_;
  // Until then it keeps its turn for the checkpoint that follows its commit. 0 at other times.
  std::int64_t checkpoint_ends_ns_ = 0;
  // While any is left, a transaction takes the turn before it reads, expecting to write.
  int upgrade_credit_ = 0;
  // How many more reads do so for PRAGMA journal_mode.
  int pragma_reads_in_turn_ = 0;
  // This transaction has asked for the turn before reading, and has not tried to write since.
  bool read_in_turn_ = false;
  bool is_reading_ = false;
  // The write that it tries follows a read, so SQLite will not wait for it.
  bool is_upgrade_ = false;
  bool is_retry_ = false;
  // Its turn was taken away before it could write.
  bool lost_turn_ = false;
  bool shuts_out_readers_ = false;
};

}  // namespace lockgraph::sqlite
