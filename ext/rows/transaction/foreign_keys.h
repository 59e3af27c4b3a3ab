#pragma once

// A foreign key, with both of its tables in the transaction.

#include <vector>

#include "rows/transaction/workspace.h"

namespace lockgraph::rows {

[[noreturn]] void FailForeignKey(std::string_view hint = "");

class Link {
 public:
  // `table` is either end. Raises as SQLite does where the parent has no such key.
  Link(Workspace& workspace, Table& table, const ForeignKey& key);

  [[nodiscard]] const ForeignKey& key() const { return *key_; }
  [[nodiscard]] Table& child() const { return *child_; }
  [[nodiscard]] Table& parent() const { return *parent_; }
  // The two ends, part for part, with the parent's collations.
  [[nodiscard]] KeyParts child_parts() const { return child_parts_; }
  [[nodiscard]] KeyParts parent_parts() const { return index_->parts; }

  // These lock what they look at. `values` is the key, from either end, and has no NULL.
  [[nodiscard]] bool HasParent(const Row& values) const;
  [[nodiscard]] std::vector<Row> FindChildren(const Row& values, Mode mode, std::size_t most) const;

  // For COMMIT, in the stored tables: whether this child, or any child with these values, has no
  // parent.
  [[nodiscard]] bool IsOrphan(const Route& route, const Row& child) const;
  [[nodiscard]] bool HasOrphans(const Route& route, const Row& values) const;

 private:
  bool Match(const Index& index);
  [[nodiscard]] bool Refers(const Row& child, const Row& values) const;
  [[nodiscard]] const Access& AccessToChildren(KeyValues& key, const Row& values) const;
  [[nodiscard]] bool AnyOrphan(const Route& route, KeyParts where, const Row& values) const;

  const ForeignKey* key_;
  Table* child_;
  Table* parent_;
  const Index* index_ = nullptr;
  std::vector<KeyPart> child_parts_;
};

}  // namespace lockgraph::rows
