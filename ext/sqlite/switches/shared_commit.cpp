#include "sqlite/switches/shared_commit.h"

#include "lock/reaper.h"
#include "os/failure_point.h"
#include "sqlite/switches/access.h"
#include "switches/bell.h"

namespace lockgraph::sqlite {
namespace {

// With less, a slow commit would often end in a timeout that leaves its outcome open.
constexpr std::int64_t kLeastTimeoutToShareNs = 10 * kCommitterPatienceNs;
// About one commit. To wake each of its members would cost as much as to make their sets.
constexpr std::int64_t kYieldingNs = 300 * os::kMicrosecondNs;

// Says that a committer is on its way, so that others post their sets. It is only a hint: the write
// lock keeps committers apart.
class CommitterRole {
 public:
  explicit CommitterRole(const table::SharedCommits& board) : board_(board) {}
  ~CommitterRole() { Leave(); }
  CommitterRole(const CommitterRole&) = delete;
  CommitterRole& operator=(const CommitterRole&) = delete;

  bool TryTake(std::int64_t now_ns) {
    std::int64_t theirs_ns = board_.committer_until_ns;
    const std::int64_t until_ns = now_ns + kCommitterPatienceNs;
    // Damage can leave any time there.
    const bool is_taken =
        theirs_ns > now_ns && theirs_ns < os::DeadlineAfter(kCommitterPatienceNs + 1);
    if (is_taken || !board_.committer_until_ns.compare_exchange_strong(theirs_ns, until_ns))
      return false;
    until_ns_ = until_ns;
    return true;
  }

  void Leave() {
    std::int64_t own_ns = std::exchange(until_ns_, 0);
    if (own_ns == 0) return;
    board_.committer_until_ns.compare_exchange_strong(own_ns, 0);
    switches::Ring(board_.futex);
  }

 private:
  const table::SharedCommits& board_;
  std::int64_t until_ns_ = 0;
};

// Returns with the set no longer posted. It is still taken only where its committer is slow or
// dead.
void AwaitCommitter(sqlite3* db, Session& session, Posting& posting, CommitterRole& role) {
  const std::int64_t began_ns = os::MonotonicNs();
  switches::Bell& bell = session.header().shared_commits.futex;
  os::FailurePoint("switch_post");
  for (;;) {
    const std::int64_t now_ns = os::MonotonicNs();
    const bool sleeps = now_ns - began_ns > kYieldingNs;
    const std::int64_t left_ns =
        sleeps && store::IsInterrupted(db) ? 0 : began_ns + kCommitterPatienceNs - now_ns;
    const std::uint32_t heard = sleeps ? switches::Listen(bell) : 0;
    if (posting.IsPosted()) {
      if (left_ns <= 0 || role.TryTake(now_ns)) {
        if (posting.Withdraw()) return;
        role.Leave();
        continue;
      }
    } else if (!posting.IsTaken() || left_ns <= 0) {
      return;
    }
    sleeps ? os::FutexWait(bell, heard, left_ns) : os::Yield();
  }
}

// One transaction, with the connection's own set and all that it may make for others.
class Committer {
 public:
  Committer(Connection& connection, std::int64_t began_ns)
      : batch_(connection.session(connection.timeout_ns)), began_ns_(began_ns) {}

  switches::Mask Make(SwitchTables& tables, const PlainSet& set) {
    switches::StoredDevice stored = tables.Stored(set.device);
    witness_.device = stored.id;
    witness_before_us_ = stored.device.now_us;
    Apply(set, stored.device);
    return Save(tables, stored);
  }

  void MakeOthers(SwitchTables& tables) {
    // Each slot has one set, and cannot post another until this batch is closed or hands it back.
    for (bool made_any = true; std::exchange(made_any, false);) {
      for (const table::PostedSet* set : batch_.Take()) {
        if (const auto mask = MakeOther(tables, *set)) {
          set->desired_mask = *mask;
          made_any = true;
        } else {
          batch_.HandBack(*set);
        }
      }
    }
    batch_.SetWitness(witness_);
  }

  void Close() const { batch_.Close(); }

 private:
  void Apply(const PlainSet& set, switches::Device& device) const {
    // The witness has to change, however coarse the clock is.
    const std::int64_t now_us = SwitchClockUs();
    Advance(device, now_us == witness_before_us_ ? now_us + 1 : now_us);
    Set(device, switches::WishFor(ReadChannel(Concat(set.channel), device), set.is_on));
  }

  switches::Mask Save(SwitchTables& tables, const switches::StoredDevice& stored) {
    tables.Save(stored);
    if (stored.id == witness_.device) witness_.saved_us = stored.device.now_us;
    return Desired(stored.device);
  }

  // Empty where its caller has to make it, if only to learn why it is refused.
  std::optional<switches::Mask> MakeOther(SwitchTables& tables, const table::PostedSet& set) {
    // A living caller would have withdrawn it by now.
    if (set.posted_ns < began_ns_ - kCommitterPatienceNs) return std::nullopt;
    if (!synchronous_) synchronous_ = tables.storage().Synchronous();
    if (set.synchronous > *synchronous_) return std::nullopt;
    switches::StoredDevice stored;
    try {
      stored = tables.Stored(set.device.view());
      Apply({set.device.view(), set.channel, set.is_on}, stored.device);
    } catch (const Error& error) {
      if (!IsRefusal(error)) throw;
      return std::nullopt;
    }
    return Save(tables, stored);
  }

  Batch batch_;
  std::int64_t began_ns_;
  std::optional<int> synchronous_;
  // The row of its own set.
  Witness witness_;
  std::int64_t witness_before_us_ = 0;
};

// Commits the connection's own set, and any that are posted. `pending` is its posting, where that
// was left in an open batch, whose result is then put in `mask`.
void CommitSets(Connection& connection, const PlainSet& set, const Posting* pending,
                std::optional<switches::Mask>& mask) {
  const std::int64_t began_ns = os::MonotonicNs();
  for (bool with_others = true;; with_others = false) {
    Committer committer(connection, began_ns);
    switches::Mask own_mask = 0;
    bool is_at_others = false;
    try {
      WriteSwitches(connection, Writes::kSharedCommit, [&](SwitchTables& tables) {
        // Getting here has settled that batch.
        if (pending != nullptr) mask = pending->Result();
        if (mask) return;
        own_mask = committer.Make(tables, set);
        is_at_others = with_others;
        if (with_others) committer.MakeOthers(tables);
        is_at_others = false;
      });
      committer.Close();
      if (!mask) mask = own_mask;
      return;
    } catch (const Error&) {
      // Such as another device's damaged row, which is no reason to refuse this one.
      if (!is_at_others || IsInTransaction(connection.db())) throw;
    }
  }
}

// The same, for a set whose committer is slow or dead. Even a commit that was not seen can come
// back when the WAL is recovered.
switches::Mask CommitPendingSet(Connection& connection, const PlainSet& set,
                                const Posting& posting) {
  constexpr std::string_view kInDoubt =
      "; another connection had begun to commit this set, so it may take effect";
  std::optional<switches::Mask> mask;
  try {
    CommitSets(connection, set, &posting, mask);
  } catch (const Error& error) {
    if (!mask) Fail(error.cause(), error.detail(), IsRefusal(error) ? "" : kInDoubt);
  } catch (const std::bad_alloc&) {
    if (!mask) Fail(Cause::kLimit, "out of memory", kInDoubt);
  }
  return mask.value_or(0);
}

}  // namespace

bool MayShareCommit(Connection& connection) {
  return connection.shares_commits && connection.timeout_ns >= kLeastTimeoutToShareNs &&
         !IsInTransaction(connection.db()) && sqlite3_db_readonly(connection.db(), "main") == 0 &&
         HasSetBoard(connection);
}

std::optional<PlainSet> ReadPlainSet(std::string_view device, Typed channel, Typed is_on) {
  const auto number = ParseInteger(channel.value_or("")).value_or(0);
  const auto state = ParseBoolean(is_on.value_or(""));
  if (device.size() > kLongestPostedName || number < 1 || number > switches::kMaxChannels || !state)
    return std::nullopt;
  return PlainSet{device, static_cast<int>(number), *state};
}

switches::Mask SetInSharedCommit(Connection& connection, const PlainSet& set) {
  Session& session = connection.session(connection.timeout_ns);
  const table::SharedCommits& board = session.header().shared_commits;
  CommitterRole role(board);
  Posting posting(session);
  bool was_posted = false;
  const std::int64_t now_ns = os::MonotonicNs();
  os::FailurePoint("switch_post");
  if (!role.TryTake(now_ns)) {
    // The committer may be waiting for a turn that this connection has parked.
    lock::TakeBackGivenUp(session);
    was_posted = posting.Post(set, SynchronousOf(connection));
  }
  if (was_posted) AwaitCommitter(connection.db(), session, posting, role);
  // Read first: a set that is not taken stays as it is.
  const bool is_pending = was_posted && posting.IsTaken();
  if (was_posted && !is_pending) {
    if (const auto mask = posting.Result()) return *mask;
  }
  // Members of the last batch that share this core are about to post again.
  if (board.had_members != 0) os::Yield();
  std::optional<switches::Mask> mask;
  if (is_pending) {
    mask = CommitPendingSet(connection, set, posting);
  } else {
    CommitSets(connection, set, nullptr, mask);
  }
  role.Leave();
  switches::Ring(board.futex);
  return mask.value_or(0);
}

}  // namespace lockgraph::sqlite
