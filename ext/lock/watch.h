#pragma once

// Waits that outlast a tick. One of those sleepers, the *watcher*, listens for deaths and looks at
// everyone's blockers, so the others can tick less often the more of them there are. It reaps the
// dead, and wakes a sleeper for anything else. Should the watcher stop or die, the next to tick
// takes its place.

#include <cstdint>

#include "lock/sleeper.h"

namespace lockgraph::lock {

// It bounds how late a sleeper in a crowd sees an interrupt.
constexpr std::int64_t kLongestTickNs = 2 * os::kSecondNs;

// The naps of one blocking call.
class Watch {
 public:
  Watch(Session& session, const Sleeper& sleeper) : session_(session), sleeper_(sleeper) {}
  ~Watch() {
    if (is_listed_) Leave();
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // As Sleeper::Nap(), while `awaited` waits. With 0 for that, it keeps to its own tick.
  void Nap(std::int64_t tick_ns, TxnId awaited);

 private:
  bool TakeWatch(std::int64_t now_ns);
  void MakeRound();
  void NapAsWatcher(std::int64_t tick_ns);
  void NapInCrowd(std::int64_t tick_ns, std::int64_t now_ns);
  void Leave() noexcept;

  Session& session_;
  const Sleeper& sleeper_;
  std::int64_t began_ns_ = 0;
  bool is_listed_ = false;
  // The watcher's rounds: the longest gap that the last bell allows, when the next is due, the
  // earliest that a bell can bring it on, and how long the last took.
  std::int64_t gap_ns_ = kLongestTickNs;
  std::int64_t due_ns_ = 0;
  std::int64_t rested_ns_ = 0;
  std::int64_t round_ns_ = 0;
};

}  // namespace lockgraph::lock
