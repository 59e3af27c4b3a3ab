#include "locks.h"

#include <filesystem>
#include <fstream>

#include "embedded.h"
#include "os/paths.h"
#include "space/open.h"
#include "store/raised.h"
#include "subcommand.h"

namespace lockgraph::cli {

std::string FindDatabase(const std::string& typed) {
  namespace fs = std::filesystem;
  const auto refuse = [&](std::string_view reason) {
    return ExitError(kExitNoInput, Cause::kInvalid,
                     Concat("cannot use '", Printable(typed), "' as the database: ", reason));
  };
  std::error_code failure;
  const fs::path found = fs::canonical(os::ToPath(typed), failure);
  if (failure) throw refuse(failure.message());
  if (!fs::is_regular_file(found)) throw refuse("it is not a file");
  std::string path = os::ToText(found);
  // An encrypted database has no header to go by, but has a side file once it is in use.
  if (fs::is_empty(found) || fs::exists(os::ToPath(path + "-locks"))) return path;
  constexpr std::string_view kHeader = "SQLite format 3";
  std::string start(kHeader.size(), '\0');
  std::ifstream file(found, std::ios::binary);
  if (!file) throw refuse(std::generic_category().message(errno));
  file.read(start.data(), kHeader.size());
  if (start != kHeader) throw refuse("it is not a SQLite database");
  return path;
}

std::unique_ptr<lock::JoinedSession> OpenSession(const std::string& database,
                                                 const table::Interrupted& interrupted) {
  // The space keeps its durable state through the interface that this hands over.
  const store::Database first(OpenWithExtension());
  return std::make_unique<lock::JoinedSession>(space::OpenSpace(database, interrupted),
                                               interrupted);
}

SqlLocks::SqlLocks(const std::string& database) : db_(OpenWithExtension()) {
  Value("SELECT lock_use_space(?)", database);
}

std::string SqlLocks::FirstValue(store::Statement& statement) {
  if (sqlite3_step(statement.get()) == SQLITE_ROW) return std::string(statement.Bytes(0));
  store::FailAsRaised(db_.get(), "cannot query the locks");
}

}  // namespace lockgraph::cli
