#include "space/settings.h"

#include <cmath>

#include "deadlock/detection.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "lock/tokens.h"

namespace lockgraph::space {
namespace {

// A setting with two values, of which the second lasts only as long as its setter.
struct Toggle {
  std::array<std::string_view, 2> words;
  table::Ref<Slot> table::Settings::*setter;
};

Toggle ToggleOf(Setting setting) {
  if (setting == Setting::kDetect) return {{"auto", "manual"}, &table::Settings::manual_detect};
  if (setting == Setting::kDelivery) return {{"auto", "manual"}, &table::Settings::manual_delivery};
  return {{"1", "0"}, &table::Settings::unconfirmed};
}

std::string_view KeyOf(Setting setting) {
  return kSettingWords.at(static_cast<std::size_t>(setting));
}

// The token floor is stored with the tokens.
bool IsStored(Setting setting) {
  return setting <= Setting::kMaxMb || setting > Setting::kTokenFloor;
}

std::uint32_t ParseLongWait(std::string_view value) {
  const auto ms = ParseNumber(value);
  if (!ms) {
    Fail(Cause::kInvalid, "long_wait_ms cannot be ", Quote(value),
         "; it is a number of milliseconds, or negative for never");
  }
  if (*ms < 0 || *ms >= table::kNoWaitIsLong) return table::kNoWaitIsLong;
  return static_cast<std::uint32_t>(std::ceil(*ms));
}

std::uint32_t ParseHistoryRows(std::string_view value) {
  const std::int64_t rows = ParseInteger(value).value_or(-1);
  if (rows >= 0 && rows <= history::kMaxRows) return static_cast<std::uint32_t>(rows);
  Fail(Cause::kInvalid, "history_rows cannot be ", Quote(value),
       "; it is a whole number from 0 to ", history::kMaxRows);
}

std::uint32_t ParseCollectInterval(std::string_view value) {
  constexpr std::int64_t kLongestMs = 3'600'000;
  const double ms = ParseNumber(value).value_or(-1);
  if (ms >= 0 && ms <= kLongestMs) return static_cast<std::uint32_t>(std::ceil(ms));
  Fail(Cause::kInvalid, "collect_ms cannot be ", Quote(value),
       "; it is a number of milliseconds from 0 to ", kLongestMs);
}

std::uint32_t Choose(Setting setting, std::string_view value,
                     std::span<const std::string_view> words) {
  if (const auto choice = ParseWord<std::uint32_t>(value, words)) return *choice;
  Fail(Cause::kInvalid, KeyOf(setting), " cannot be ", Quote(value), "; it is ", ListWords(words));
}

SiteId ChooseCoordinator(const table::Actor& actor, std::string_view value) {
  if (SameWord(value, "auto")) return kNoSite;
  SiteId close = kNoSite;
  for (SiteId id = 0; id < kMaxSites; ++id) {
    if (!lock::IsNamedSite(lock::SiteAt(actor, id))) continue;
    if (lock::SiteName(actor, id) == value) return id;
    if (close == kNoSite && SameWord(value, lock::SiteName(actor, id))) close = id;
  }
  return close != kNoSite ? close : lock::FindSite(actor, value).id;
}

// Every setting's value is a small number inside. Sites do not change while the durable file is
// held.
std::uint32_t Parse(const table::Actor& actor, Setting setting, std::string_view value) {
  switch (setting) {
    case Setting::kDeadlock:
      return Choose(setting, value, kMethodWords);
    case Setting::kVictim:
      return Choose(setting, value, kVictimPolicyWords);
    case Setting::kCoordinator:
      return ChooseCoordinator(actor, value);
    case Setting::kMaxMb: {
      const std::int64_t megabytes = ParseInteger(value).value_or(0);
      if (megabytes >= 1 && megabytes <= kMaxSideFileMb) {
        return static_cast<std::uint32_t>(megabytes);
      }
      Fail(Cause::kInvalid, "max_mb cannot be ", Quote(value), "; it is a whole number from 1 to ",
           kMaxSideFileMb);
    }
    case Setting::kLongWaitMs:
      return ParseLongWait(value);
    case Setting::kHistoryRows:
      return ParseHistoryRows(value);
    case Setting::kCollectMs:
      return ParseCollectInterval(value);
    case Setting::kConfirm:
      if (const auto on = ParseBoolean(value)) return *on ? 0 : 1;
      [[fallthrough]];
    default:
      return Choose(setting, value, ToggleOf(setting).words);
  }
}

std::uint32_t DefaultOf(Setting setting) {
  if (setting == Setting::kCoordinator) return kNoSite;
  if (setting == Setting::kLongWaitMs) return table::kDefaultLongWaitMs;
  if (setting == Setting::kHistoryRows) return history::kDefaultRows;
  return setting == Setting::kMaxMb ? kMaxSideFileMb : 0;
}

std::string Spell(const table::Actor& actor, Setting setting, std::uint32_t value) {
  switch (setting) {
    case Setting::kDeadlock:
      return std::string(kMethodWords.at(value));
    case Setting::kVictim:
      return std::string(kVictimPolicyWords.at(value));
    case Setting::kCoordinator:
      return std::string(value == kNoSite ? "auto" : lock::SiteName(actor, value));
    case Setting::kMaxMb:
    case Setting::kHistoryRows:
    case Setting::kCollectMs:
      return Concat(value);
    case Setting::kLongWaitMs:
      return value == table::kNoWaitIsLong ? "-1" : Concat(value);
    default:
      return std::string(ToggleOf(setting).words.at(value));
  }
}

std::uint32_t Load(const GraphLatched& latched, Setting setting) {
  const table::Settings& settings = latched.header().settings;
  switch (setting) {
    case Setting::kDeadlock:
      return static_cast<std::uint32_t>(settings.method);
    case Setting::kVictim:
      return static_cast<std::uint32_t>(settings.victim);
    case Setting::kCoordinator:
      return settings.coordinator;
    case Setting::kMaxMb:
      return latched.header().max_mb;
    case Setting::kLongWaitMs:
      return latched.header().history.long_wait_ms;
    case Setting::kHistoryRows:
      return latched.header().history.rows;
    case Setting::kCollectMs:
      return settings.collect_ms;
    default:
      ReapDeadSetters(latched);
      return settings.*ToggleOf(setting).setter ? 1 : 0;
  }
}

void Apply(table::Actor& actor, Setting setting, std::uint32_t value) {
  const table::Settings& settings = actor.header().settings;
  switch (setting) {
    case Setting::kDeadlock:
      actor.Set(settings.method, static_cast<Method>(value));
      break;
    case Setting::kVictim:
      actor.Set(settings.victim, static_cast<VictimPolicy>(value));
      break;
    case Setting::kCoordinator:
      actor.Set(settings.coordinator, value);
      break;
    case Setting::kMaxMb:
      actor.header().max_mb = value;
      break;
    case Setting::kLongWaitMs:
      actor.header().history.long_wait_ms = value;
      break;
    case Setting::kCollectMs:
      actor.Set(settings.collect_ms, value);
      break;
    case Setting::kHistoryRows:
      actor.header().history.rows = value;
      if (value == 0) actor.header().history.cursor.offset = 0;
      break;
    default:
      actor.Set(settings.*ToggleOf(setting).setter,
                value != 0 ? actor.RefOf(actor.slot()) : table::Ref<Slot>());
  }
  actor.Commit();
}

Token ParseTokenFloor(std::string_view value) {
  const Token floor = ParseInteger(value).value_or(-1);
  if (floor >= 0 && floor <= kMaxToken) return floor;
  Fail(Cause::kInvalid, "token_floor cannot be ", Quote(value),
       "; it is a whole number from 0 to 2^53");
}

}  // namespace

std::string ReadSetting(Session& session, Setting setting) {
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    if (setting == Setting::kTokenFloor) return Concat(session.header().token_floor_setting);
    return Spell(session, setting, Load(latched, setting));
  });
}

void WriteSetting(Session& session, Setting setting, std::optional<std::string_view> value) {
  if (setting == Setting::kTokenFloor) {
    return RaiseTokenFloor(session, value ? ParseTokenFloor(*value) : 0);
  }
  std::optional<durable::Durable> durable;
  if (IsStored(setting)) durable.emplace(session.space->database(), session.interrupted());
  const std::uint32_t parsed = value ? Parse(session, setting, *value) : DefaultOf(setting);
  if (durable) {
    durable->PutSetting(KeyOf(setting), Spell(session, setting, parsed));
    durable->Commit();
  }
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const bool changes = Load(latched, setting) != parsed;
    Apply(session, setting, parsed);
    const bool back_to_default = !IsStored(setting) && parsed == 0;
    if (changes &&
        (back_to_default || setting == Setting::kDeadlock || setting == Setting::kCoordinator)) {
      deadlock::RecheckEveryWait(latched);
    }
  });
  if (setting == Setting::kHistoryRows && parsed == 0) session.space->history().Empty();
}

void RestoreSettings(table::Actor& actor, const durable::Durable& durable) {
  store::Statement rows = durable.Prepare("SELECT key, value FROM settings");
  while (rows.Step()) {
    const auto setting = ParseWord<Setting>(rows.Bytes(0), kSettingWords);
    if (!setting || !IsStored(*setting)) continue;
    try {
      Apply(actor, *setting, Parse(actor, *setting, rows.Bytes(1)));
    } catch (const Error&) {
      durable.FailDamaged(Concat("its ", KeyOf(*setting), " is ", Quote(rows.Bytes(1))));
    }
  }
}

}  // namespace lockgraph::space
