#include "sqlite/binding/features.h"
#include "sqlite/binding/json.h"
#include "sqlite/switches/access.h"
#include "sqlite/switches/input.h"
#include "sqlite/switches/shared_commit.h"
#include "switches/encoding.h"

namespace lockgraph::sqlite {
namespace {

using switches::Device;
using switches::StoredDevice;

std::string_view DeviceName(Call& call) {
  const std::string_view name = call.Name(0);
  if (!IsPlainText(name)) call.Refuse(0, "must be UTF-8 text with no NUL");
  return name;
}

void SwitchAdd(Call& call) {
  Device device{.name = std::string(DeviceName(call))};
  const std::int64_t channels = call.Integer(1);
  if (channels < 1 || channels > switches::kMaxChannels) call.Refuse(1, "must be from 1 to 32");
  device.channels = static_cast<int>(channels);
  if (!call.IsNull(2)) device.reported = ReadMask(call.Bytes(2), device);

  std::optional<StoredDevice> known;
  WriteSwitches(call.connection(), Writes::kSeveralRows, [&](SwitchTables& tables) {
    if (!tables.exist()) tables.storage().Create();
    known = tables.storage().Find(device.name);
    device.now_us = SwitchClockUs();
    if (!known) return tables.storage().Insert(device);
    if (known->device.channels != device.channels) {
      Fail(Cause::kInvalid, Quote(device.name), " already has ", known->device.channels,
           " channels; call switch_remove(device) to start afresh");
    }
    if (known->device.Known() == device.Known() || !device.reported) return;
    Advance(known->device, device.now_us);
    AssumeState(known->device, *device.reported);
    tables.Save(*known);
  });
  call.Return(known ? 0 : 1);
}

void SwitchRemove(Call& call) {
  const std::string_view name = DeviceName(call);
  WriteSwitches(call.connection(), Writes::kOneRow,
                [&](SwitchTables& tables) { tables.storage().Remove(tables.Stored(name)); });
  call.Return(1);
}

// Applies `change` to the device that the call names, and returns what it returns.
template <typename Change>
void ChangeDevice(Call& call, Change&& change) {
  const std::string_view name = DeviceName(call);
  Cell result;
  WriteSwitches(call.connection(), Writes::kOneRow, [&](SwitchTables& tables) {
    StoredDevice stored = tables.Current(name);
    result = change(stored.device);
    tables.Save(stored);
  });
  ReturnCell(call.context(), result);
}

void SwitchSet(Call& call) {
  if (MayShareCommit(call.connection())) {
    if (const auto set = ReadPlainSet(DeviceName(call), call.Bytes(1), call.Bytes(2))) {
      return call.Return(std::int64_t{SetInSharedCommit(call.connection(), *set)});
    }
  }
  ChangeDevice(call, [&](Device& device) -> std::int64_t {
    const int channel = ReadChannel(call.Bytes(1), device);
    Set(device, switches::WishFor(channel, ReadIsOn(call.Bytes(2), device)));
    return Desired(device);
  });
}

void SwitchToggle(Call& call) {
  ChangeDevice(call, [&](Device& device) -> std::int64_t {
    Toggle(device, ReadChannel(call.Bytes(1), device));
    return Desired(device);
  });
}

void SwitchPulse(Call& call) {
  ChangeDevice(call, [&](Device& device) -> std::int64_t {
    return Pulse(device, ReadChannel(call.Bytes(1), device)) ? 1 : 0;
  });
}

bool IsBestEffort(Call& call) {
  constexpr auto kModes = std::to_array<std::string_view>({"all-or-nothing", "best-effort"});
  const auto mode = ParseWord<std::size_t>(call.Bytes(1).value_or(kModes[0]), kModes);
  if (!mode) call.Refuse(1, Concat("must be ", ListWords(kModes)));
  return *mode == 1;
}

void SwitchScene(Call& call) {
  if (call.IsNull(0)) call.Refuse(0, "must be a JSON object");
  const Scene scene = ReadScene(call.Bytes(0).value_or(""));
  const bool best_effort = IsBestEffort(call);
  std::string results;
  WriteSwitches(call.connection(), Writes::kSeveralRows, [&](SwitchTables& tables) {
    // Nothing is written until the whole scene is known to be good.
    std::vector<StoredDevice> changed;
    for (const auto& [name, entries] : scene) {
      results += Concat(results.empty() ? "" : ",", ToJson(name).text, ":");
      try {
        StoredDevice stored = tables.Current(name);
        Set(stored.device, ReadWish(entries, stored.device));
        Append(results, Desired(stored.device));
        changed.push_back(std::move(stored));
      } catch (const Error& error) {
        if (!best_effort || !IsRefusal(error)) throw;
        results += JsonObject({{"error", std::string(Word(error.cause()))},
                               {"message", std::string(error.detail())}})
                       .text;
      }
    }
    for (const StoredDevice& stored : changed) tables.Save(stored);
  });
  call.Return(Json{Concat("{", results, "}")});
}

// For what a device says. Returns to the caller whether `hear` took it in.
template <typename Hear>
void HearDevice(Call& call, Hear&& hear) {
  const std::string_view name = DeviceName(call);
  bool taken = false;
  WriteSwitches(call.connection(), Writes::kOneRow, [&](SwitchTables& tables) {
    StoredDevice stored = tables.Current(name);
    const Device before = stored.device;
    taken = hear(stored.device);
    // Devices repeat themselves, which need not wear the disk.
    if (stored.device != before) tables.Save(stored);
  });
  call.Return(taken ? 1 : 0);
}

void SwitchReport(Call& call) {
  // Commands are numbered on from a device's seq, so it has to leave room.
  constexpr switches::Seq kMostSeq = switches::kMaxSeq / 2;
  const auto seq = call.IsNull(2) ? std::nullopt : std::optional(call.Integer(2));
  if (seq.value_or(0) < 0) call.Refuse(2, "must not be negative");
  HearDevice(call, [&](Device& device) {
    if (seq > std::max(kMostSeq, device.sent_seq)) {
      call.Refuse(2, Concat("must be at most ", kMostSeq));
    }
    return Report(device, ReadMask(call.Bytes(1), device), seq);
  });
}

void SwitchReportChannel(Call& call) {
  HearDevice(call, [&](Device& device) {
    const switches::Mask bit = switches::BitOf(ReadChannel(call.Bytes(1), device));
    ReportChannels(device, bit, ReadIsOn(call.Bytes(2), device) ? bit : 0);
    return true;
  });
}

void SwitchOnline(Call& call) {
  HearDevice(call, [&](Device& device) {
    SetOnline(device, ReadYesOrNo("is_online", call.Bytes(1), device));
    return true;
  });
}

Json DescribeCommand(const Device& device, const switches::Command& command) {
  Json json = JsonObject({{"device", device.name},
                          {"seq", command.seq},
                          {"mask", std::int64_t{command.mask}},
                          {"changed", std::int64_t{command.awaited}}});
  if (const switches::Mask pulse = command.mask & device.momentary) {
    json.text.insert(json.text.size() - 1, Concat(R"(,"pulse":)", pulse));
  }
  return json;
}

// The named device, or else the one that is due first.
std::optional<StoredDevice> NextCandidate(const SwitchTables& tables, Typed name) {
  if (name) return tables.Stored(*name);
  return tables.exist() ? tables.storage().FirstDue() : std::nullopt;
}

// One that was saved in the future has seen the clock set back, and its times must be moved.
bool MayBeDue(const std::optional<StoredDevice>& stored, std::int64_t now_us) {
  return stored && stored->device.due_us &&
         (*stored->device.due_us <= now_us || stored->device.now_us > now_us);
}

std::optional<Json> TakeNextCommand(Connection& connection, Typed name) {
  std::optional<Json> taken;
  WriteSwitches(connection, Writes::kOneRow, [&](SwitchTables& tables) {
    const std::int64_t now_us = SwitchClockUs();
    while (!taken) {
      std::optional<StoredDevice> stored = NextCandidate(tables, name);
      if (!MayBeDue(stored, now_us)) return;
      Advance(stored->device, now_us);
      if (const auto command = TakeDue(stored->device)) {
        taken = DescribeCommand(stored->device, *command);
      }
      tables.Save(*stored);
    }
  });
  return taken;
}

std::optional<Json> AwaitNextCommand(Connection& connection, Typed name, std::int64_t timeout_ns) {
  SwitchListener listener(connection, timeout_ns);
  std::optional<StoredDevice> first;
  do {
    if (timeout_ns != 0) listener.Listen();
    // Looking takes no write lock, so an idle sender is in nobody's way.
    ReadSwitches(connection,
                 [&](const SwitchTables& tables) { first = NextCandidate(tables, name); });
    if (!MayBeDue(first, SwitchClockUs())) continue;
    if (auto taken = TakeNextCommand(connection, name)) return taken;
  } while (listener.Nap(first ? first->device.due_us : std::nullopt));
  return std::nullopt;
}

void SwitchNext(Call& call) {
  const Typed name = call.IsNull(0) ? Typed() : DeviceName(call);
  const std::int64_t timeout_ns = call.Timeout(1, 0);
  const bool in_transaction = IsInTransaction(call.connection().db());
  if (in_transaction && timeout_ns != 0) {
    call.Refuse(1,
                "must be 0 in a transaction or while a table is being read, as no set could be "
                "seen from there");
  }
  const auto taken = in_transaction ? TakeNextCommand(call.connection(), name)
                                    : AwaitNextCommand(call.connection(), name, timeout_ns);
  if (taken) call.Return(*taken);
}

constexpr auto kSwitchKeys = std::to_array<std::string_view>(
    {"ttl_ms", "gap_ms", "retry_ms", "interlock", "interlock_pause_ms", "per_channel"});
// Null for the interlock.
using SwitchSetting = std::int64_t Device::*;
constexpr std::array<SwitchSetting, kSwitchKeys.size()> kSwitchSettings = {
    &Device::ttl_ms,     &Device::gap_ms, &Device::retry_ms, nullptr, &Device::interlock_pause_ms,
    &Device::per_channel};

Cell SwitchSettingOf(const Device& device, SwitchSetting setting) {
  return setting == nullptr ? Cell(WriteInterlocks(device)) : Cell(device.*setting);
}

void ChangeSwitchSetting(Call& call, Device& device, SwitchSetting setting) {
  if (setting == nullptr) {
    return SetInterlocks(device, ReadInterlocks(call.Bytes(2).value_or("[]"), device));
  }
  if (setting == &Device::per_channel) {
    device.per_channel = ReadYesOrNo("per_channel", call.Bytes(2).value_or("0"), device) ? 1 : 0;
    return Plan(device);
  }
  const std::int64_t time_ms = call.IsNull(2) ? Device().*setting : call.Integer(2);
  const int least_ms = Device().*setting == 0 ? 0 : 1;
  if (time_ms < least_ms || time_ms > switches::kMaxSettingMs) {
    call.Refuse(2, Concat("must be from ", least_ms, " to ", switches::kMaxSettingMs, " ms"));
  }
  device.*setting = time_ms;
  Plan(device);
}

void SwitchConfig(Call& call) {
  const auto key = ParseWord<std::size_t>(call.Bytes(1).value_or(""), kSwitchKeys);
  if (!key) call.Refuse(1, Concat("must be ", ListWords(kSwitchKeys)));
  const SwitchSetting setting = kSwitchSettings[*key];
  if (call.size() == 2) {
    return ReadSwitches(call.connection(), [&](const SwitchTables& tables) {
      ReturnCell(call.context(), SwitchSettingOf(tables.Stored(DeviceName(call)).device, setting));
    });
  }
  ChangeDevice(call, [&](Device& device) {
    ChangeSwitchSetting(call, device, setting);
    return SwitchSettingOf(device, setting);
  });
}

}  // namespace

std::span<const Function> SwitchFunctions() {
  static constexpr auto kFunctions = std::to_array<Function>({
      {"switch_add(device, channels, mask)", 2, SwitchAdd},
      {"switch_remove(device)", 1, SwitchRemove},
      {"switch_set(device, channel, is_on)", 3, SwitchSet},
      {"switch_toggle(device, channel)", 2, SwitchToggle},
      {"switch_pulse(device, channel)", 2, SwitchPulse},
      {"switch_scene(json, mode)", 1, SwitchScene},
      {"switch_next(device, timeout_ms)", 0, SwitchNext},
      {"switch_report(device, mask, seq)", 2, SwitchReport},
      {"switch_report_channel(device, channel, is_on)", 3, SwitchReportChannel},
      {"switch_online(device, is_online)", 2, SwitchOnline},
      {"switch_config(device, key, value)", 2, SwitchConfig},
  });
  return kFunctions;
}

}  // namespace lockgraph::sqlite
