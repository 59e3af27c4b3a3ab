#pragma once

// Writes changes to a stored table, each only where the row is still what it was.

#include <string>

#include "rows/sql/definition.h"
#include "rows/tables/file.h"

namespace lockgraph::rows {

class Applier {
 public:
  // A write transaction must be open. Statements are cached in `queries` under the address of
  // `layout`.
  Applier(const Route& route, QueryCache& queries) : route_(route), queries_(queries) {}

  // Raises `conflict`. With neither row, it raises the AUTOINCREMENT counter to `sequence`.
  void Apply(const Layout& layout, const Row& before, const Row& after, std::int64_t sequence);

 private:
  bool Write(const Layout& layout, const Row& before, const Row& after);
  [[nodiscard]] std::string Sql(const Layout& layout, bool has_before, bool has_after,
                                SlotSet written) const;
  void RaiseSequence(const Layout& layout, std::int64_t sequence);

  Route route_;
  QueryCache& queries_;
};

}  // namespace lockgraph::rows
