#pragma once

// A search of one table, which locks what it covers and then looks.
//
// Values that lead an index are locked by name, so that no row joins or leaves them, and each row
// is locked as it is reached. Any other search locks the table.

#include <deque>
#include <optional>

#include "rows/tables/table.h"

namespace lockgraph::rows {

class Scan final : Reader {
 public:
  explicit Scan(Table& table) : table_(table) { table.file().AddReader(*this); }
  ~Scan() override;
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;

  // Moves to the first row. With no mode it takes no lock, and reads the file's snapshot.
  void Start(const Access& access, const KeyValues& key, std::optional<Mode> mode);
  void Next();
  void Stop();
  // No row at the end.
  [[nodiscard]] const Row& row() const { return row_; }

 private:
  [[nodiscard]] const Index* FindIndexToLock() const;
  void ReadStored(const Route& route, std::size_t most);
  const Row* PeekStored();
  const Row* PeekStaged();
  Row NextMerged();

  void Drain() override;
  void BeforeCommit() override;
  void AfterTransaction() noexcept override;
  [[nodiscard]] std::optional<std::int64_t> UnlockedVersion(const Table& table) const override;

  Table& table_;
  std::shared_ptr<const Definition> definition_;
  const Access* access_ = nullptr;
  Row key_bytes_;
  KeyValues key_;
  // Set while rows are locked one by one.
  std::optional<Mode> row_mode_;
  bool merges_ = false;
  std::optional<std::int64_t> unlocked_version_;
  // The stored rows come from the first, and then from the second.
  std::optional<std::deque<Row>> read_;
  Query open_;
  // Where the merge has got to.
  Row passed_;
  Row row_;
};

}  // namespace lockgraph::rows
