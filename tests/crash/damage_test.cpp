// Damage that the fuzzer has found, made on purpose.

#include <gtest/gtest.h>

#include <cstddef>
#include <fstream>

#include "host/connection.h"
#include "host/side_file_view.h"

namespace lockgraph::crash {
namespace {

// Two transactions in a deadlock that nothing has looked at yet.
class Damage : public ::testing::Test {
 public:
  Damage() {
    db_.Text(R"(SELECT lock_config('detect', 'manual'), lock_begin('old'), lock_begin('young'),
                       lock_request('old', 'a'), lock_request('young', 'b'),
                       lock_request('old', 'b'), lock_request('young', 'a'))");
  }

  void OverwriteInYounger(std::size_t field_offset, char byte) const {
    const host::SideFileView view(database_.side_file());
    const auto* base = reinterpret_cast<const char*>(&view.header());
    const auto& first =
        *reinterpret_cast<const table::Txn*>(base + view.header().txns.first.offset);
    std::fstream(database_.side_file())
        .seekp(static_cast<std::streamoff>(first.of_space.prev.offset + field_offset))
        .put(byte);
  }

  void ExpectNoticedBy(const std::string& sql) {
    try {
      db_.Text(sql);
      ADD_FAILURE() << "the damage went unnoticed";
    } catch (const host::SqlError& error) {
      EXPECT_TRUE(error.Is("io")) << error.what();
    }
  }

 private:
  host::ScratchDatabase database_;
  host::Connection db_{database_.path()};
};

TEST_F(Damage, AVictimThatCannotBeAbortedIsAnErrorAndNoHang) {
  OverwriteInYounger(offsetof(table::Txn, two_phase.phase),
                     static_cast<char>(table::Phase::kPrepared));
  ExpectNoticedBy("SELECT lock_detect()");
}

TEST_F(Damage, AWaiterThatCannotBeFoundIsAnErrorAndNoHang) {
  OverwriteInYounger(offsetof(table::Txn, id) + 4, '\x55');
  ExpectNoticedBy("SELECT lock_config('deadlock', 'wait-die')");
}

}  // namespace
}  // namespace lockgraph::crash
