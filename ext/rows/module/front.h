#pragma once

// One instance of a `lock_rows` virtual table, and its cursors.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rows/module/plan.h"
#include "rows/tables/scan.h"
#include "rows/transaction/row_write.h"

namespace lockgraph::rows {

// Its columns are the stored table's, then the hidden `for_update`, and for a WITHOUT ROWID table a
// hidden key, since SQLite can write only a virtual table whose key is one column.
class Front : public sqlite3_vtab {
 public:
  Front(Workspace& workspace, std::string name, OpenTable open);

  [[nodiscard]] Workspace& workspace() const { return workspace_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string Declaration() const;

  void BestIndex(sqlite3_index_info& info);
  // xUpdate. Returns false for a row that OR IGNORE has passed over.
  bool Update(std::span<sqlite3_value*> arguments, sqlite3_int64& rowid);

 private:
  friend class Cursor;

  // The UPDATE or DELETE whose rows are being written.
  struct Changing {
    std::shared_ptr<const WritingStatement> statement;
    std::size_t first_change = 0;
    std::size_t rows = 0;
    bool is_only_row = false;
  };

  [[nodiscard]] Table& table() const { return *open_.table; }
  [[nodiscard]] int flag_column() const { return static_cast<int>(declared_->columns.size()); }
  // Runs it with the table's present definition, and again where that turns out to have changed.
  template <typename Body>
  void Run(bool locks, Body&& body);
  [[nodiscard]] bool HasDeclaredColumns() const;
  void CheckColumns();

  bool Insert(std::span<sqlite3_value*> arguments, sqlite3_int64& rowid);
  bool Change(std::span<sqlite3_value*> arguments);
  Row FindRowToChange(sqlite3_value* key);
  [[nodiscard]] RowWrite::Options OptionsFor(const WritingStatement* statement,
                                             bool is_only_row) const;
  [[noreturn]] void RefuseGenerated(std::size_t slot) const;

  Workspace& workspace_;
  std::string name_;
  OpenTable open_;
  // The last definition with the columns that SQLite was told of.
  std::shared_ptr<const Definition> declared_;
  std::vector<Plan> plans_;
  Changing changing_;
  std::size_t cursors_ = 0;
};

class Cursor final : public sqlite3_vtab_cursor, Searches::Doubts {
 public:
  explicit Cursor(Front& front) : sqlite3_vtab_cursor{}, front_(front), scan_(front.table()) {
    ++front.cursors_;
  }
  ~Cursor() override { --front_.cursors_; }
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;

  void Filter(int plan, std::span<sqlite3_value*> arguments);
  void Next();
  [[nodiscard]] bool IsAtEnd() const { return !scan_.row(); }
  void Column(sqlite3_context* context, int column);
  std::int64_t Rowid();

 private:
  void ChooseMode(const Plan& plan, bool for_update);
  void StartNextSearch();
  void RememberForWrite();
  bool HasPlainValues() override;
  bool HasText(const Access& access) override;

  Front& front_;
  Scan scan_;
  Searches searches_;
  std::optional<Mode> mode_;
  bool flag_ = false;
  // These last as long as the statement does.
  std::optional<bool> writes_;
  std::optional<bool> has_plain_values_;
};

}  // namespace lockgraph::rows
