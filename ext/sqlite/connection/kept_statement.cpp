#include "sqlite/connection/kept_statement.h"

#include <utility>

namespace lockgraph::sqlite {

int KeptStatement::Prepare(std::string_view sql) {
  if (prepared()) return SQLITE_OK;
  const auto prepare = [&](std::string_view text, sqlite3_stmt*& out) {
    return sqlite3_prepare_v3(db_, text.data(), static_cast<int>(text.size()),
                              SQLITE_PREPARE_PERSISTENT, &out, nullptr);
  };
  sqlite3_stmt* statement = nullptr;
  int status = prepare(sql, statement);
  if (status != SQLITE_OK) return status;
  status = prepare("SELECT ?", twin_);
  if (status != SQLITE_OK) {
    sqlite3_finalize(statement);
    return status;
  }
  statement_ = statement;
  return sqlite3_bind_pointer(twin_, 1, this, "lockgraph", [](void* kept) {
    static_cast<KeptStatement*>(kept)->statement_ = nullptr;
    static_cast<KeptStatement*>(kept)->twin_ = nullptr;
  });
}

void KeptStatement::Finalize() noexcept {
  sqlite3_finalize(std::exchange(statement_, nullptr));
  sqlite3_finalize(twin_);
}

}  // namespace lockgraph::sqlite
