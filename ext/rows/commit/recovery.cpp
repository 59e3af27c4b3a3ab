#include "rows/commit/recovery.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "os/failure_point.h"
#include "os/paths.h"
#include "rows/commit/locked_files.h"
#include "rows/commit/redo.h"

namespace lockgraph::rows {
namespace {

std::string SchemaOf(Host& host, std::string_view txn, const std::string& file) {
  const std::string path = os::ToText(
      (os::ToPath(host.SpacePath()).parent_path() / os::ToPath(file)).lexically_normal());
  for (int index = 0; const char* schema = sqlite3_db_name(host.db(), index); ++index) {
    if (host.FilePath(schema) == path) return schema;
  }
  Fail(Cause::kInvalid, "transaction ", Quote(txn), " has rows to write in ", Printable(path),
       "; ATTACH that file first");
}

// Returns false where someone else has ended it meanwhile.
bool Redo(Workspace& workspace, std::string_view txn, const WriteSet& writes) {
  Host& host = workspace.host();
  workspace.DrainReaders();
  std::map<std::string, Catalog> files;
  std::vector<FileWriter*> writers;
  for (const WriteSet::Segment& segment : writes.segments) {
    if (files.contains(segment.file)) continue;
    const std::string schema = SchemaOf(host, txn, segment.file);
    Catalog& catalog = files.try_emplace(segment.file, host, schema).first->second;
    if (catalog.file.NeedsApplication()) {
      Fail(Cause::kInvalid, "the rows of transaction ", Quote(txn),
           " cannot be written while this ", "connection holds SQLite's lock on ", Quote(schema),
           "; call it in a statement of its ", "own, outside a transaction");
    }
    writers.push_back(&catalog.writer);
  }
  LockedFiles locked(std::move(writers), true);
  // A mark is removed only after its transaction has ended, and under the file's write lock.
  const std::vector<std::int64_t> live = host.prepared().Marks();
  if (std::ranges::count(live, writes.mark) == 0) return false;
  for (auto& [name, catalog] : files) {
    if (HasMark(catalog.file, writes.mark)) continue;
    for (const WriteSet::Segment& segment : writes.segments) {
      if (segment.file == name) ApplySegment(catalog.file, segment.bytes);
    }
    StoreMark(catalog.file, writes.mark, live);
  }
  os::FailurePoint("rows.applied");
  if (!writes.is_decided && !host.prepared().Decide(writes.mark)) return false;
  try {
    os::FailurePoint("rows.decided");
    workspace.NoteCommitElsewhere();
    locked.Commit();
    os::FailurePoint("rows.synced");
    host.prepared().Resolve(writes.mark, true);
  } catch (...) {
    host.prepared().Abandon(txn);
    throw;
  }
  return true;
}

}  // namespace

bool ResolveWithRows(Workspace& workspace, std::string_view txn, bool commits) {
  PreparedWrites& prepared = workspace.host().prepared();
  const std::optional<WriteSet> writes = prepared.Load(txn);
  if (!writes || (!commits && !writes->is_decided)) return false;
  try {
    if (!Redo(workspace, txn, *writes)) return false;
  } catch (const Error& error) {
    if (commits || error.cause() != Cause::kConflict) throw;
    // It can never be finished, and the caller has chosen to give up the rest.
    prepared.Resolve(writes->mark, false);
    return true;
  }
  return commits;
}

bool FinishAbandonedCommits(Workspace& workspace, bool surely) {
  PreparedWrites& prepared = workspace.host().prepared();
  bool finished = false;
  for (const std::string& txn : prepared.Unfinished(surely)) {
    try {
      if (const std::optional<WriteSet> writes = prepared.Load(txn); writes && writes->is_decided) {
        Redo(workspace, txn, *writes);
      }
      finished = true;
    } catch (const Error& error) {
      if (error.cause() != Cause::kInvalid && error.cause() != Cause::kConflict) throw;
    } catch (const store::SqlError& error) {
      if ((error.code() & 0xff) != SQLITE_READONLY) throw;
    }
  }
  return finished;
}

}  // namespace lockgraph::rows
