#include "fuzz/fuzz.h"

#include <csignal>
#include <ctime>
#include <map>

namespace lockgraph::fuzz {
namespace {

// Interrupts a connection that takes long, from a timer of its own: libFuzzer uses the alarm.
class Watchdog {
 public:
  explicit Watchdog(sqlite3* db) {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
      sqlite3_interrupt(static_cast<sqlite3*>(info->si_value.sival_ptr));
    };
    sigaction(SIGRTMIN, &action, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGRTMIN;
    event.sigev_value.sival_ptr = db;
    timer_create(CLOCK_MONOTONIC, &event, &timer_);
    constexpr itimerspec kPeriod = {{0, 1'000'000}, {0, 3'000'000}};
    timer_settime(timer_, 0, &kPeriod, nullptr);
  }
  ~Watchdog() { timer_delete(timer_); }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

 private:
  timer_t timer_{};
};

struct Binder {
  sqlite3_stmt* statement;
  int index;

  void operator()(std::nullptr_t) const { sqlite3_bind_null(statement, index); }
  void operator()(std::int64_t number) const { sqlite3_bind_int64(statement, index, number); }
  void operator()(double number) const { sqlite3_bind_double(statement, index, number); }
  void operator()(const std::string& text) const {
    sqlite3_bind_text64(statement, index, text.data(), text.size(), nullptr, SQLITE_UTF8);
  }
  void operator()(const Blob& blob) const {
    sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(), nullptr);
  }
};

std::map<std::string, const Target*>& AllTargets() {
  static std::map<std::string, const Target*> targets;
  return targets;
}

}  // namespace

Target::Target(std::string_view name, bool (*run_one)(Input), Seeds (*make_seeds)())
    : run(run_one), seeds(make_seeds != nullptr ? make_seeds : [] { return Seeds(); }) {
  AllTargets()[Concat("fuzz_", name)] = this;
}

const Target& Target::Of(std::string_view program) {
  const auto found = AllTargets().find(std::string(program.substr(program.rfind('/') + 1)));
  Expect(found != AllTargets().end(), "run this program through one of its links, fuzz_<name>");
  return *found->second;
}

void Expect(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(std::string(what));
}

std::string_view Input::Bytes(std::size_t most) {
  const std::string_view bytes = rest_.substr(0, most);
  rest_.remove_prefix(bytes.size());
  return bytes;
}

std::uint64_t Input::Below(std::uint64_t bound) {
  std::uint64_t number = 0;
  for (std::uint64_t left = bound - 1; left != 0 && !done(); left >>= 8) {
    number = number << 8 | static_cast<unsigned char>(Bytes(1).front());
  }
  return number % bound;
}

std::string Attempt(host::Connection& db, const std::string& sql, std::span<const Value> values) {
  const host::Statement statement = db.Prepare(sql);
  int index = 0;
  for (const Value& value : values) std::visit(Binder{statement.get(), ++index}, value);
  const Watchdog watchdog(db.get());
  int status = SQLITE_ROW;
  while (status == SQLITE_ROW) status = sqlite3_step(statement.get());
  if (status == SQLITE_DONE) return "";
  std::string error = sqlite3_errmsg(db.get());
  if (status == SQLITE_INTERRUPT || error.starts_with("lockgraph: ")) return error;
  throw host::SqlError(sql + ": " + error);
}

std::string AttemptOnSoundTable(host::Connection& db, const std::string& sql,
                                std::span<const Value> values) {
  std::string error = Attempt(db, sql, values);
  if (error.starts_with("lockgraph: io: ")) throw host::SqlError(sql + ": " + error);
  return error;
}

}  // namespace lockgraph::fuzz
