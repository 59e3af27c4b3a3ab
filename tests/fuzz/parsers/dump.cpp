// Reads another database's dump of waits, as a file and as the rows of a table.

#include <set>
#include <utility>

#include "dumps/text_table.h"
#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

// A line is a row, and a comma ends a cell.
dumps::Dump ReadAsTable(std::string_view text, const dumps::Choice& choice) {
  bool at_header = true;
  const auto next_row = [&](dumps::Row& row) {
    if (!std::exchange(at_header, false) && text.empty()) return false;
    row = {.cells = {""}};
    for (; !text.empty() && text.front() != '\n'; text.remove_prefix(1)) {
      text.front() == ',' ? row.cells.emplace_back() : row.cells.back() += text.front();
    }
    if (!text.empty()) text.remove_prefix(1);
    if (row.cells.size() < 2) row.cells.emplace_back();
    return true;
  };
  return dumps::ReadDump(next_row, choice);
}

void ExpectSoundGraph(const dumps::Dump& dump) {
  std::set<std::string_view> names;
  for (const dumps::Dump::Node& node : dump.nodes) {
    Expect(!node.name.empty() && names.insert(node.name).second, "a name is empty or repeated");
  }
  const dumps::Marks marks(dump);
  // Peels off whoever waits for nobody who is left, after the victims have gone.
  std::vector<bool> gone = marks.victim;
  for (std::vector<bool> before; before != gone;) {
    before = std::exchange(gone, std::vector<bool>(gone.size(), true));
    for (const graph::Arc& arc : dump.arcs) {
      if (!before.at(arc.waiter) && !before.at(arc.blocker)) gone[arc.waiter] = false;
    }
  }
  for (std::size_t node = 0; node < gone.size(); ++node) {
    Expect(gone[node], "a cycle has no victim");
    Expect(!marks.victim[node] || marks.OnCycle(node), "a victim is on no cycle");
  }
  const auto alike = dumps::FindLookAlikes(dump);
  Expect(!alike || alike->first != alike->second, "a name looks like itself");
  Expect(IsPlainText(dumps::DumpDot(dump)), "the picture is not text");
}

bool ReadAnyDump(Input input) {
  const std::uint64_t way = input.Below(4);
  const auto choice = way % 2 == 0 ? dumps::Choice() : dumps::Choice{"pid", "by"};
  const auto dump = UnlessRefused({Cause::kInvalid}, [&] {
    return way < 2 ? dumps::ReadTextDump(input.Rest(), choice) : ReadAsTable(input.Rest(), choice);
  });
  if (dump) ExpectSoundGraph(*dump);
  return dump.has_value();
}

// The first byte is the way to read it.
Seeds DumpSeeds() {
  return {
      "0datid,pid,usename,pg_blocking_pids\n5,51,app,{52}\n5,52,\"a\"\"b\",\"{51,53}\"\n5,55,a,{}",
      "0\xEF\xBB\xBFWaits\n\nsep=;\nrequesting_trx_id;blocking_trx_id\r\n1.051;52\r\n52;1.051\r\n",
      "0SID\tINST_ID\tBLOCKING_INSTANCE\tBLOCKING_SESSION\n51\t1\t2\t52\n52\t2\t1\t51\n",
      "0 pid | blocked_by\n-----+-----------\n  51 | {52}\n  52 | {51}\n(2 rows)\n",
      "0+--------+---------+\n| waiter | blocker |\n+--------+---------+\n| a      | b       |\n",
      "0SPID BlkBy\n---- -----\n  51    52\n  55     .\n\n2 rows selected.\n",
      "0a|b\nb|[a, c]\nc|NULL\n",
      "1x,pid,by\n0,51,52.0\n0,52,51\n",
      "2session_id,blocking_session_id\n51,52\n52,51\n55,55\nNULL,NULL\n",
      "3by,pid\n51,52\n"};
}

const Target kDump("dump", ReadAnyDump, DumpSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
