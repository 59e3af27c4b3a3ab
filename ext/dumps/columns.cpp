#include "dumps/columns.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "core/error.h"

namespace lockgraph::dumps {
namespace {

using Header = std::span<const std::string>;

// A known name is a role and then what it identifies, as in blocking_pid. Either may be left out.
enum class Role : std::uint8_t { kBare, kWaiter, kBlocker };
// Of two pairs, the one of the earlier kind is what its server's KILL takes.
enum class Kind : std::uint8_t { kSession, kProcess, kTransaction, kThread, kAny };

constexpr auto kRoles = std::to_array<std::pair<std::string_view, Role>>({
    {"", Role::kBare},
    {"waiter", Role::kWaiter},
    {"waiting", Role::kWaiter},
    {"blocked", Role::kWaiter},
    {"requester", Role::kWaiter},
    {"requesting", Role::kWaiter},
    {"from", Role::kWaiter},
    {"to", Role::kBlocker},
    {"blocker", Role::kBlocker},
    {"blockers", Role::kBlocker},
    {"blocking", Role::kBlocker},
    {"pgblocking", Role::kBlocker},
    {"blockedby", Role::kBlocker},
    {"blkby", Role::kBlocker},
    {"blk", Role::kBlocker},
    {"holder", Role::kBlocker},
    {"holding", Role::kBlocker},
    {"heldby", Role::kBlocker},
    {"waitsfor", Role::kBlocker},
    {"waitingfor", Role::kBlocker},
    {"waitingon", Role::kBlocker},
});

constexpr auto kKinds = std::to_array<std::pair<std::string_view, Kind>>({
    {"spid", Kind::kSession},
    {"sid", Kind::kSession},
    {"session", Kind::kSession},
    {"sessionid", Kind::kSession},
    {"requestsessionid", Kind::kSession},
    {"pid", Kind::kProcess},
    {"pids", Kind::kProcess},
    {"procpid", Kind::kProcess},
    {"processid", Kind::kProcess},
    {"trx", Kind::kTransaction},
    {"trxid", Kind::kTransaction},
    {"txn", Kind::kTransaction},
    {"txnid", Kind::kTransaction},
    {"xid", Kind::kTransaction},
    {"transaction", Kind::kTransaction},
    {"transactionid", Kind::kTransaction},
    {"enginetransactionid", Kind::kTransaction},
    {"thread", Kind::kThread},
    {"threadid", Kind::kThread},
    {"id", Kind::kAny},
    {"", Kind::kAny},
});

// In lower case, with no punctuation, and without the number that tells twin columns apart.
std::string Squash(std::string_view name) {
  std::string letters;
  for (const char letter : name) {
    if (letter >= 'A' && letter <= 'Z') letters += static_cast<char>(letter - 'A' + 'a');
    if (letter >= 'a' && letter <= 'z') letters += letter;
  }
  return letters;
}

struct Known {
  std::size_t column = 0;
  Role role = Role::kBare;
  Kind kind = Kind::kAny;
};

std::optional<Known> Recognise(std::string_view name, std::size_t column) {
  const std::string squashed = Squash(name);
  for (const auto& [start, role] : kRoles) {
    if (squashed.empty() || !squashed.starts_with(start)) continue;
    for (const auto& [rest, kind] : kKinds) {
      if (std::string_view(squashed).substr(start.size()) == rest) return Known{column, role, kind};
    }
  }
  return std::nullopt;
}

std::vector<Known> RecogniseAll(Header header) {
  std::vector<Known> known;
  for (std::size_t column = 0; column < header.size(); ++column) {
    if (const auto found = Recognise(header[column], column)) known.push_back(*found);
  }
  return known;
}

std::optional<std::size_t> FindAny(Header header, std::initializer_list<std::string_view> names) {
  for (std::size_t column = 0; column < header.size(); ++column) {
    if (std::ranges::count(names, Squash(header[column])) != 0) return column;
  }
  return std::nullopt;
}

std::optional<std::size_t> FindNamed(Header header, std::string_view name) {
  const auto found = std::ranges::find_if(
      header, [&](const std::string& each) { return SameWord(each, Trim(name)); });
  if (found == header.end()) return std::nullopt;
  return static_cast<std::size_t>(found - header.begin());
}

Columns Describe(Header header, std::size_t waiter, std::size_t blocker) {
  const auto kind = [&](std::size_t column) {
    return Recognise(header[column], column).value_or(Known()).kind;
  };
  const Kind first = std::min(kind(waiter), kind(blocker));
  Columns columns = {.waiter = waiter,
                     .blocker = blocker,
                     .of_numbers = first <= Kind::kProcess,
                     .of_sessions = first == Kind::kSession,
                     .may_lack_waiter = Squash(header[waiter]).ends_with("sessionid"),
                     .of_innodb_transactions = Squash(header[waiter]).ends_with("trxid")};
  if (columns.of_sessions) {
    columns.waiter_instance = FindAny(header, {"instid", "instance", "instancenumber"});
    columns.blocker_instance =
        FindAny(header, {"blockinginstance", "blockerinstance", "blockinginstid"});
  }
  return columns;
}

// The first two columns come first, as a query that was written for this puts them there.
auto Rank(const Known& waiter, const Known& blocker) {
  const bool alike = waiter.kind == blocker.kind;
  return std::tuple(waiter.role != Role::kWaiter, waiter.column != 0 || blocker.column != 1, !alike,
                    alike ? waiter.kind : Kind::kAny, waiter.kind == Kind::kAny);
}

std::optional<Columns> ChoosePair(Header header, std::span<const Known> known) {
  std::vector<std::pair<Known, Known>> pairs;
  for (const Known& waiter : known) {
    for (const Known& blocker : known) {
      if (waiter.role != Role::kBlocker && blocker.role == Role::kBlocker &&
          (waiter.kind == blocker.kind || std::max(waiter.kind, blocker.kind) == Kind::kAny)) {
        pairs.emplace_back(waiter, blocker);
      }
    }
  }
  if (pairs.empty()) return std::nullopt;
  const auto rank = [](const auto& pair) { return Rank(pair.first, pair.second); };
  std::ranges::stable_sort(pairs, {}, rank);
  const auto tell = [&](const auto& pair) {
    return Concat(Quote(header[pair.first.column]), " with ", Quote(header[pair.second.column]));
  };
  if (pairs.size() > 1 && rank(pairs[0]) == rank(pairs[1])) {
    FailAmbiguous(header, Concat("both ", tell(pairs[0]), " and ", tell(pairs[1]), " could be"));
  }
  return Describe(header, pairs[0].first.column, pairs[0].second.column);
}

// A server's list of sessions has numbers in many columns.
void CheckSecondMayBlock(Header header) {
  const auto has = [&](std::size_t column, std::initializer_list<std::string_view> parts) {
    const std::string name = Squash(header[column]);
    return std::ranges::any_of(
        parts, [&](std::string_view part) { return name.find(part) != std::string::npos; });
  };
  const auto may_block = [&](std::size_t column) {
    return has(column,
               {"block", "lockedby", "heldby", "holder", "owner", "waitsfor", "waitingfor"});
  };
  if (may_block(1)) return;
  for (std::size_t column = 2; column < header.size(); ++column) {
    if (may_block(column))
      FailAmbiguous(header, Concat(Quote(header[column]), " may be the blocker"));
  }
  if (has(1, {"serial", "requestid", "ecid", "second", "time", "duration", "port", "count"})) {
    FailAmbiguous(header, Concat(Quote(header[1]), " is no blocker"));
  }
}

}  // namespace

std::optional<Columns> FindColumns(Header header, const Choice& choice) {
  if (!choice.waiter.empty()) {
    const auto waiter = FindNamed(header, choice.waiter);
    const auto blocker = FindNamed(header, choice.blocker);
    return waiter && blocker ? std::optional(Describe(header, *waiter, *blocker)) : std::nullopt;
  }
  // In SQL Server's sysprocesses, `blocked` is the blocker and `sid` a login. sp_who2 has SPID
  // twice.
  const auto spid = FindAny(header, {"spid"});
  if (const auto by = FindAny(header, {"blocked", "blkby", "blk"}); spid && by) {
    if (!FindAny(header, {"blocker", "blocking"})) return Describe(header, *spid, *by);
  }
  return ChoosePair(header, RecogniseAll(header));
}

Columns FirstTwoColumns(Header header) {
  const std::vector<Known> known = RecogniseAll(header);
  const auto is_known = [&](std::size_t column) {
    return std::ranges::count(known, column, &Known::column) != 0;
  };
  if (FindAny(header, {"granted", "lmode", "lockstatus", "requeststatus"}) &&
      std::ranges::count(known, Role::kBlocker, &Known::role) == 0 && !known.empty()) {
    FailAmbiguous(header,
                  "it lists locks, and not who blocks whom; export the server's view of waits, "
                  "such as pid and pg_blocking_pids(pid) from pg_stat_activity");
  }
  if (header.size() > 2 && is_known(0) && !is_known(1)) CheckSecondMayBlock(header);
  for (const Known& each : known) {
    if (each.role == Role::kBare) {
      if (each.column != 1 || is_known(0) || header.size() == 2) continue;
    } else if (each.column == (each.role == Role::kWaiter ? 0 : 1)) {
      if (known.size() < 2 || known[1].column != 1 || known[0].kind == Kind::kAny ||
          known[1].role != Role::kBlocker) {
        continue;
      }
      FailAmbiguous(header, "the first two hold different kinds of number");
    } else if (header.size() == 2 && known.size() == 1) {
      return Describe(header, 1, 0);
    }
    FailAmbiguous(header, Concat("nothing goes with ", Quote(header[each.column])));
  }
  return Describe(header, 0, 1);
}

bool IsColumnName(std::string_view text) {
  const auto known = Recognise(text, 0);
  return known && known->role != Role::kBare && known->kind != Kind::kAny &&
         text.find_first_of("0123456789") == std::string_view::npos;
}

void FailAmbiguous(Header header, std::string_view why) {
  constexpr std::size_t kColumnsShown = 12;
  std::string names;
  for (const std::string& name : header.first(std::min(header.size(), kColumnsShown))) {
    names += Concat(names.empty() ? "" : ", ", Quote(name));
  }
  Fail(Cause::kInvalid, "cannot tell the waiter's column and the blocker's among ", names,
       header.size() > kColumnsShown ? " and more" : "", ": ", why,
       "; name the two, as in lock_cycles(table, waiter_column, blocker_column) or with --waiter "
       "and --blocker");
}

}  // namespace lockgraph::dumps
