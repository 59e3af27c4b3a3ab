#include "rows/commit/redo.h"

#include <algorithm>

#include "core/error.h"
#include "os/paths.h"
#include "os/process.h"
#include "rows/commit/apply.h"

namespace lockgraph::rows {
namespace {

constexpr std::size_t kSegmentBytes = 1 << 20;

Row RowOfRows(const std::vector<Row>& rows) {
  Values values;
  for (const Row& row : rows) values.push_back(Value::Blob(row.encoded()));
  return Row(values);
}

std::vector<Row> EncodeLayout(const Layout& layout) {
  Values names = {Value::Text(layout.table)};
  for (const std::string& slot : layout.slots) names.push_back(Value::Text(slot));
  Values identity;
  for (const KeyPart& part : layout.identity) {
    identity.push_back(Value::Integer(static_cast<std::int64_t>(part.slot)));
    identity.push_back(Value::Text(Word(part.collation)));
  }
  return {Row(names), Row(identity)};
}

void ExpectWhole(bool is_whole) {
  if (!is_whole) Fail(Cause::kIo, "the rows of a prepared transaction are damaged");
}

Layout DecodeLayout(const Row& names, const Row& identity) {
  ExpectWhole(names.size() > 1 && identity.size() > 1 && identity.size() % 2 == 0);
  Layout layout = {std::string(names[0].bytes)};
  for (std::size_t at = 1; at < names.size(); ++at) layout.slots.emplace_back(names[at].bytes);
  for (std::size_t at = 0; at < identity.size(); at += 2) {
    const auto slot = static_cast<std::size_t>(identity[at].integer);
    const std::optional<Collation> collation = ParseCollation(identity[at + 1].bytes);
    ExpectWhole(slot < layout.slots.size() && collation);
    layout.identity.push_back({slot, collation.value_or(Collation::kBinary)});
  }
  return layout;
}

// From the file's folder, so that it survives a move of both.
std::string SpaceOf(const File& file) {
  return os::RelativeText(os::ToPath(file.host().SpacePath()),
                          os::ToPath(file.path()).parent_path());
}

Query OnMarks(File& file, const char* literal) {
  const Route route = file.Private();
  RunOnce(route.db,
          "CREATE TABLE IF NOT EXISTS lockgraph_commits(mark INTEGER PRIMARY KEY, space TEXT)");
  return file.queries(route).Get(route.db, literal);
}

}  // namespace

WriteSet MakeWriteSet(const std::deque<Change>& changes) {
  WriteSet writes = {static_cast<std::int64_t>(os::RandomBits() >> 1)};
  // No table's rows depend on another's, as foreign keys are off while they are written.
  std::map<const Table*, std::pair<std::vector<Row>, std::size_t>> open;
  const auto close = [&](const Table& table, const std::vector<Row>& rows) {
    writes.segments.push_back({table.file().RelativePath(), RowOfRows(rows).encoded()});
  };
  for (const Change& change : changes) {
    auto& [rows, bytes] = open[change.table];
    if (rows.empty()) rows = EncodeLayout(change.table->definition().layout);
    rows.emplace_back(Values{Value::Blob(change.before.encoded()),
                             Value::Blob(change.after.encoded()), Value::Integer(change.sequence)});
    bytes += rows.back().encoded().size();
    if (bytes < kSegmentBytes) continue;
    close(*change.table, rows);
    open.erase(change.table);
  }
  for (const auto& [table, segment] : open) close(*table, segment.first);
  return writes;
}

void ApplySegment(File& file, std::string_view bytes) {
  const Row segment = Row::Decode(bytes);
  ExpectWhole(segment.size() > 2);
  const auto row_at = [&](std::size_t at) { return Row::Decode(segment[at].bytes); };
  const Layout layout = DecodeLayout(row_at(0), row_at(1));
  const auto decode = [&](const Value& value) {
    Row row = Row::Decode(value.bytes);
    ExpectWhole(value.bytes.empty() || row.size() >= layout.slots.size());
    return row;
  };
  QueryCache queries;
  Applier applier(file.Private(), queries);
  for (std::size_t at = 2; at < segment.size(); ++at) {
    const Row change = row_at(at);
    ExpectWhole(change.size() == 3);
    try {
      applier.Apply(layout, decode(change[0]), decode(change[1]), change[2].integer);
    } catch (const store::SqlError& error) {
      if (error.code() != SQLITE_ERROR) throw;
      Fail(Cause::kConflict, "the schema of ", Quote(layout.table), " has changed since its rows ",
           "were prepared: ", Printable(error.what()));
    }
  }
}

bool HasMark(File& file, std::int64_t mark) {
  return OnMarks(file, "SELECT 1 FROM lockgraph_commits WHERE mark = ?")
      .Bind(Value::Integer(mark))
      .Step();
}

void StoreMark(File& file, std::int64_t mark, const std::vector<std::int64_t>& live) {
  const std::string space = SpaceOf(file);
  std::vector<std::int64_t> ended;
  Query marks = OnMarks(file, "SELECT mark FROM lockgraph_commits WHERE space = ?");
  for (marks.Bind(Value::Text(space)); marks.Step();) {
    if (std::ranges::count(live, marks[0].integer) == 0) ended.push_back(marks[0].integer);
  }
  for (const std::int64_t old : ended) {
    OnMarks(file, "DELETE FROM lockgraph_commits WHERE mark = ?").Bind(Value::Integer(old)).Step();
  }
  Query insert = OnMarks(file, "INSERT INTO lockgraph_commits VALUES (?, ?)");
  insert.Bind(Value::Integer(mark)).Bind(Value::Text(space)).Step();
}

}  // namespace lockgraph::rows
