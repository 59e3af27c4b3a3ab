// Workers share a semaphore among random kills, while every wait goes to a history that wraps.

#include <gtest/gtest.h>
#include <sched.h>

#include <bit>
#include <random>

#include "core/text.h"
#include "crash/killer.h"
#include "crash/survivor.h"
#include "environment.h"

namespace lockgraph::crash {
namespace {

struct Room {
  static constexpr int kPermits = 2;

  // A bit for each seat that is inside, and above those one for each that is being killed, as its
  // permit may go at any time.
  std::atomic<unsigned> seats = 0;
  // The highest of those who have left.
  std::atomic<std::int64_t> token = 0;
  std::atomic<std::int64_t> visits = 0;

  static unsigned Inside(std::size_t seat) { return 1U << seat; }
  static unsigned Doomed(std::size_t seat) { return Inside(seat) << kSeats; }

  void Visit(std::size_t seat) {
    const unsigned all = seats |= Inside(seat);
    if (std::popcount(all & ~(all >> kSeats) & (Doomed(0) - 1)) > kPermits) {
      throw std::runtime_error("there are more holders than permits");
    }
    sched_yield();
    seats &= ~Inside(seat);
    ++visits;
  }
};

void VisitOnce(host::Connection& db, Room& room, std::size_t seat, std::mt19937_64& random) {
  const auto take = [&] {
    return db.Number(Concat("SELECT lock_acquire_permit('room', ", Room::kPermits,
                            random() % 4 == 0 ? ", 0.05)" : ", -1)"));
  };
  // In either order, the lock and a permit make deadlocks.
  const std::uint64_t order = random() % 4;
  if (order == 0) db.Text("SELECT lock_acquire('door', -1)");
  const std::int64_t earlier = room.token;
  const std::int64_t token = take();
  if (token <= earlier) throw std::runtime_error("a permit's token did not rise");
  if (order == 1) db.Text("SELECT lock_acquire('door', -1)");
  if (order == 2) take();
  room.Visit(seat);
  room.token = token;
  if (random() % 2 == 0) db.Text("SELECT lock_release_permit('room')");
}

TEST(RandomKills, NeitherLoseNorAddAPermitAndLeaveTheHistoryWhole) {
  const host::ScratchDatabase database;
  host::Connection db(database.path());
  db.Text("SELECT lock_config('long_wait_ms', 0), lock_config('history_rows', 20)");
  const Shared<Room> room;
  const auto work = [&](std::size_t seat, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    for (host::Connection own(database.path());; own.Text("SELECT lock_release_all()")) {
      try {
        VisitOnce(own, *room, seat, random);
      } catch (const host::SqlError& error) {
        if (!error.Is("deadlock") && !error.Is("timeout")) throw;
      }
    }
  };
  const auto doom = [&](std::size_t seat) { room->seats |= Room::Doomed(seat); };
  const auto clear = [&](std::size_t seat) {
    room->seats &= ~(Room::Inside(seat) | Room::Doomed(seat));
  };
  const std::int64_t kills =
      KillAtRandom({work, room->visits, 2000, doom, clear}, environment::Scaled(60));

  for (int permit = 0; permit <= Room::kPermits; ++permit) {
    EXPECT_EQ(db.Number(Concat("SELECT lock_try_permit('room', ", Room::kPermits, ") > 0")),
              permit < Room::kPermits);
  }
  EXPECT_EQ(db.Number("SELECT count(*) FROM lock_table WHERE txn <> lock_self()"), 0);
  ExpectWholeHistory(db);
  EXPECT_EQ(db.Number(R"(SELECT count(*) FROM lock_history WHERE txn <> 'newest'
                         AND (txn NOT LIKE 'conn:%' OR name NOT IN ('room', 'door')))"),
            0);
  std::cout << kills << " kills, " << room->visits << " visits, "
            << db.Text("SELECT max(id) FROM lock_history") << " events\n";
}

}  // namespace
}  // namespace lockgraph::crash
