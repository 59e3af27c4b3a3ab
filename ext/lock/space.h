#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "durable/durable_file.h"
#include "history/ring_file.h"
#include "os/death_watch.h"
#include "table/side_file.h"

namespace lockgraph::lock {

// All the locks that go with one database, as one process sees them. Its connections share it.
class Space {
 public:
  // `restore` fills a side file that has just been laid out.
  template <typename Restorer>
  Space(std::optional<os::FileFacts> database, const table::Interrupted& interrupted,
        Restorer restore)
      : database_{std::move(database)},
        history_(database_),
        file_(database_, interrupted, [&](const table::SideFile& fresh) {
          restore(fresh, database_, history_, interrupted);
        }) {}

  [[nodiscard]] const durable::DatabaseFile& database() const { return database_; }
  [[nodiscard]] const table::SideFile& file() const { return file_; }
  [[nodiscard]] const history::RingFile& history() const { return history_; }
  [[nodiscard]] const os::DeathBell& bell() const { return bell_; }

 private:
  durable::DatabaseFile database_;
  history::RingFile history_;
  table::SideFile file_;
  os::DeathBell bell_{file_.header().sleepers.bell};
};

}  // namespace lockgraph::lock
