#include "sqlite/switches/set_board.h"

#include <bit>
#include <span>

#include "os/failure_point.h"
#include "switches/bell.h"

namespace lockgraph::sqlite {
namespace {

using table::PostedSet;

// Values of PostedSet::state. One that is taken has its batch's number, so that a committer who was
// stopped cannot answer a later set in the same slot.
constexpr std::uint64_t kNotPosted = 0;
constexpr std::uint64_t kPosted = 1;
constexpr std::uint64_t kMade = 2;
constexpr std::uint64_t kFirstBatch = 3;

constexpr std::uint32_t kSlotsInWord = 64;

bool Move(std::atomic<std::uint64_t>& state, std::uint64_t from, std::uint64_t to) {
  return state.compare_exchange_strong(from, to);
}

// Two may do this at once, and it may be done again.
void TellOutcome(const table::SharedCommits& board, std::uint64_t batch,
                 std::span<const PostedSet* const> sets, bool is_committed) {
  for (const PostedSet* set : sets) {
    if (Move(set->state, batch, is_committed ? kMade : kNotPosted)) os::FailurePoint("switch_told");
  }
  Move(board.open_batch, batch, 0);
}

}  // namespace

bool HasSetBoard(Connection& connection) {
  const auto& database = connection.session(connection.timeout_ns).space->database();
  return database && database->real_path == DatabasePath(connection.db(), "main");
}

bool Posting::Post(const PlainSet& set, int synchronous) {
  // The slot's last connection may have died with one posted.
  Withdraw();
  if (IsTaken()) return false;
  own_.posted_ns = os::MonotonicNs();
  own_.synchronous = synchronous;
  own_.channel = set.channel;
  own_.is_on = set.is_on;
  own_.device.Assign(set.device);
  own_.state = kPosted;
  const std::uint32_t index = session_.slot_index();
  session_.header().shared_commits.posted.at(index / kSlotsInWord) |= std::uint64_t{1}
                                                                      << index % kSlotsInWord;
  return true;
}

bool Posting::Withdraw() { return Move(own_.state, kPosted, kNotPosted); }
bool Posting::IsPosted() const { return own_.state == kPosted; }
bool Posting::IsTaken() const { return own_.state >= kFirstBatch; }

std::optional<switches::Mask> Posting::Result() const {
  return own_.state == kMade ? std::optional(own_.desired_mask) : std::nullopt;
}

std::vector<const PostedSet*> Batch::Take() {
  const table::SharedCommits& board = session_.header().shared_commits;
  const auto known = std::ssize(members_);
  for (std::uint32_t first = 0; first < session_.SlotCount(); first += kSlotsInWord) {
    std::atomic<std::uint64_t>& word = board.posted.at(first / kSlotsInWord);
    for (std::uint64_t bits = word == 0 ? 0 : word.exchange(0); bits != 0; bits &= bits - 1) {
      const std::uint32_t index = first + static_cast<std::uint32_t>(std::countr_zero(bits));
      if (index >= session_.SlotCount()) break;
      if (number_ == 0) {
        board.witness_device = 0;
        board.open_batch = number_ = kFirstBatch + board.batches++;
      }
      const PostedSet& set = session_.SlotAt(index).posted_set;
      if (Move(set.state, kPosted, number_)) members_.push_back(&set);
    }
  }
  return {members_.begin() + known, members_.end()};
}

void Batch::HandBack(const PostedSet& set) const { Move(set.state, number_, kNotPosted); }

void Batch::SetWitness(Witness witness) const {
  const table::SharedCommits& board = session_.header().shared_commits;
  board.witness_saved_us = witness.saved_us;
  // A death in between must not leave a pair that the database has already.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  board.witness_device = witness.device;
}

void Batch::Close() const {
  const table::SharedCommits& board = session_.header().shared_commits;
  board.had_members = members_.empty() ? 0 : 1;
  if (number_ != 0) TellOutcome(board, number_, members_, true);
}

void SettleOpenBatch(Connection& connection, switches::Storage& storage) {
  const Session& session = connection.session(connection.timeout_ns);
  const table::SharedCommits& board = session.header().shared_commits;
  const std::uint64_t batch = board.open_batch;
  if (batch == 0 || !HasSetBoard(connection)) return;
  const bool is_committed = storage.SavedUs(board.witness_device) == board.witness_saved_us;
  std::vector<const PostedSet*> sets(session.SlotCount());
  for (std::uint32_t index = 0; index < sets.size(); ++index) {
    sets[index] = &session.SlotAt(index).posted_set;
  }
  TellOutcome(board, batch, sets, is_committed);
  switches::Ring(board.futex);
}

}  // namespace lockgraph::sqlite
