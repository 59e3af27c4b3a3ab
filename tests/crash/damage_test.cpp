// Damage that the fuzzer has found, made on purpose.

#include <gtest/gtest.h>

#include <cstddef>
#include <fstream>

#include "host/connection.h"
#include "host/side_file_view.h"

namespace lockgraph::crash {
namespace {

TEST(Damage, AVictimThatCannotBeAbortedIsAnErrorAndNoHang) {
  const host::ScratchDatabase database;
  host::Connection db(database.path());
  db.Text(R"(SELECT lock_config('detect', 'manual'), lock_begin('old'), lock_begin('young'),
                    lock_request('old', 'a'), lock_request('young', 'b'),
                    lock_request('old', 'b'), lock_request('young', 'a'))");
  const host::SideFileView view(database.side_file());
  const auto* base = reinterpret_cast<const char*>(&view.header());
  const auto& first = *reinterpret_cast<const table::Txn*>(base + view.header().txns.first.offset);
  const std::size_t youngest = first.of_space.prev.offset;
  std::fstream(database.side_file())
      .seekp(static_cast<std::streamoff>(youngest + offsetof(table::Txn, phase)))
      .put(static_cast<char>(table::Phase::kPrepared));
  try {
    db.Text("SELECT lock_detect()");
    ADD_FAILURE() << "the damage went unnoticed";
  } catch (const host::SqlError& error) {
    EXPECT_TRUE(error.Is("io")) << error.what();
  }
}

}  // namespace
}  // namespace lockgraph::crash
