#include "rows/sql/temp_schema.h"

#include "core/sql_tokens.h"

namespace lockgraph::rows {

void TempSchema::Refresh() {
  Query version = queries_.Get(db_, "PRAGMA temp.schema_version");
  if (!version.Step() || version[0].integer == version_) return;
  tables_.clear();
  views_.clear();
  triggers_.clear();
  for (Query all = queries_.Get(db_, "SELECT type, name, tbl_name, sql FROM temp.sqlite_schema");
       all.Step();) {
    if (all[0].bytes == "table") tables_.push_back(all.Text(1));
    if (all[0].bytes == "view") views_.push_back(all.Text(1));
    if (all[0].bytes == "trigger") {
      triggers_.emplace_back(all.Text(2), ParseTrigger(all.Text(1), all[3].bytes));
    }
  }
  version_ = version[0].integer;
}

bool TempSchema::Hides(std::string_view name) const {
  return HasName(tables_, name) || HasView(name);
}

bool TempSchema::HasView(std::string_view name) const { return HasName(views_, name); }

}  // namespace lockgraph::rows
