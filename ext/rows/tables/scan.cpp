#include "rows/tables/scan.h"

#include <algorithm>

#include "rows/tables/lock_names.h"

namespace lockgraph::rows {
namespace {

// A search with no more rows than this is read at once, and leaves no statement open.
constexpr std::size_t kRowsReadAtOnce = 32;

}  // namespace

Scan::~Scan() {
  open_ = {};
  table_.file().RemoveReader(*this);
}

void Scan::Stop() {
  open_ = {};
  if (read_) read_->clear();
  row_mode_.reset();
  merges_ = false;
  passed_ = row_ = {};
}

// Prefers the primary key, whose names are the rows' own.
const Index* Scan::FindIndexToLock() const {
  const auto leads = [&](const Index& index) {
    return index.IsPlain() && access_->equal <= index.parts.size() &&
           std::equal(access_->order.begin(),
                      access_->order.begin() + std::ptrdiff_t(access_->equal), index.parts.begin(),
                      [](const KeyPart& left, const KeyPart& right) {
                        return left.slot == right.slot && left.collation == right.collation;
                      });
  };
  if (access_->equal == 0) return nullptr;
  const std::vector<Index>& indexes = definition_->indexes;
  const Index& primary = indexes[definition_->primary];
  if (access_->equal == primary.parts.size() && leads(primary)) return &primary;
  // Writers lock the same name for each index that these columns lead, but only for changes to that
  // index. So it must have the bounded column too.
  const bool is_bounded =
      access_->lower != Access::Bound::kNone || access_->upper != Access::Bound::kNone;
  const auto found = std::ranges::find_if(indexes, [&](const Index& index) {
    return leads(index) && (!is_bounded || (index.order.size() > access_->equal &&
                                            index.order[access_->equal].slot ==
                                                access_->order[access_->equal].slot));
  });
  return found != indexes.end() ? &*found : nullptr;
}

void Scan::Start(const Access& access, const KeyValues& key, std::optional<Mode> mode) {
  Stop();
  if (definition_ != table_.shared_definition()) definition_ = table_.shared_definition();
  access_ = &access;
  const Index* index = mode ? FindIndexToLock() : nullptr;
  if (index != nullptr) {
    const KeyValues equal(key.begin(), key.begin() + std::ptrdiff_t(access.equal));
    table_.locks().LockKey(KeyName(*definition_, *index, equal), *mode);
    if (index == &definition_->indexes[definition_->primary] &&
        access.equal == index->parts.size() && key.size() == access.equal &&
        std::ranges::none_of(key, &Value::IsNull)) {
      row_ = table_.Find(access, key);
      if (row_ && access.wanted == kAllSlots && !table_.locks().Covers(*mode))
        table_.Remember(row_);
      return;
    }
    if (!table_.locks().Covers(*mode)) row_mode_ = mode;
  } else if (mode) {
    table_.locks().LockTable(*mode);
  }

  key_bytes_ = Row(key);
  key_.clear();
  for (std::size_t at = 0; at < key.size(); ++at) key_.push_back(key_bytes_[at]);
  if (!read_) read_.emplace();
  File& file = table_.file();
  if (mode) ReadStored(file.Latest(), kRowsReadAtOnce + 1);
  if (!mode || open_) {
    open_ = {};
    read_->clear();
    ReadStored(mode ? file.ForScan() : file.Snapshot(), 1);
  }
  if (!mode && !unlocked_version_) unlocked_version_ = file.snapshot_version();
  merges_ = mode.has_value();
  Next();
}

void Scan::ReadStored(const Route& route, std::size_t most) {
  const Query reading = table_.BeginRead(route);
  Query select = table_.Select(route, *access_, key_);
  while (read_->size() < most) {
    if (!select.Step()) return;
    read_->push_back(select.ReadRow());
  }
  open_ = std::move(select);
}

const Row* Scan::PeekStored() {
  for (;; read_->pop_front()) {
    if (read_->empty() && open_) {
      open_.Step() ? read_->push_back(open_.ReadRow()) : void(open_ = {});
    }
    if (read_->empty()) return nullptr;
    if (!merges_ || !table_.staged().Hides(read_->front())) return &read_->front();
  }
}

// It looks the place up anew each time, as rows may be staged while the scan is open. It takes open
// bounds for closed ones, and SQLite passes over what is too much.
const Row* Scan::PeekStaged() {
  if (!merges_ || table_.staged().rows().empty()) return nullptr;
  const Access& access = *access_;
  const auto edge = [&](bool is_start) {
    KeyValues values(key_.begin(), key_.begin() + std::ptrdiff_t(access.equal));
    if (access.equal == key_.size()) return values;
    const bool is_lower = is_start != access.order[access.equal].descending;
    if ((is_lower ? access.lower : access.upper) != Access::Bound::kNone) {
      values.push_back(is_lower ? key_[access.equal] : key_.back());
    }
    return values;
  };
  const StagedRows::Live& live = table_.staged().By(access.order);
  const auto next = passed_ ? live.upper_bound(passed_) : live.lower_bound(edge(true));
  if (next == live.end() || live.key_comp().To(*next, edge(false)) > 0) return nullptr;
  return &(*next)->after;
}

Row Scan::NextMerged() {
  if (!read_) return {};
  if (definition_ != table_.shared_definition()) AfterTransaction();
  const Row* stored = PeekStored();
  const Row* staged = PeekStaged();
  Row next;
  if (staged != nullptr &&
      (stored == nullptr || CompareRows(*staged, *stored, access_->order) < 0)) {
    next = *staged;
  } else if (stored != nullptr) {
    next = std::move(read_->front());
    read_->pop_front();
  } else {
    merges_ = false;
  }
  if (merges_) passed_ = next;
  return next;
}

void Scan::Next() {
  for (row_ = NextMerged(); row_ && row_mode_; row_ = NextMerged()) {
    table_.locks().LockKey(RowName(*definition_, row_), *row_mode_);
    row_ = table_.FindByIdentity(row_);
    if (row_) return;
  }
}

void Scan::Drain() {
  while (open_ && open_.Step()) read_->push_back(open_.ReadRow());
  open_ = {};
}

void Scan::BeforeCommit() {
  if (!merges_) return Drain();
  std::deque<Row> rest;
  while (Row next = NextMerged()) rest.push_back(std::move(next));
  read_ = std::move(rest);
}

void Scan::AfterTransaction() noexcept {
  row_mode_.reset();
  merges_ = false;
  if (unlocked_version_ || !table_.file().is_wal()) return;
  try {
    unlocked_version_ = table_.file().DataVersion();
  } catch (const std::exception&) {
    unlocked_version_ = -1;
  }
}

std::optional<std::int64_t> Scan::UnlockedVersion(const Table& table) const {
  return &table == &table_ ? unlocked_version_ : std::nullopt;
}

}  // namespace lockgraph::rows
