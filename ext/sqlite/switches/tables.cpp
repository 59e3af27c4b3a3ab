#include "sqlite/binding/features.h"
#include "sqlite/switches/access.h"
#include "sqlite/switches/input.h"

namespace lockgraph::sqlite {
namespace {

using switches::Device;
using switches::StoredDevice;

constexpr auto kChannelWords =
    std::to_array<std::string_view>({"confirmed", "pending", "expired", "unknown"});
constexpr auto kCommandWords =
    std::to_array<std::string_view>({"queued", "sent", "confirmed", "superseded", "expired"});

// A rowid is a device's id times this, plus the row's place among that device's.
constexpr std::int64_t kRowsOfDevice = switches::kMaxChannels;
static_assert(switches::kMaxCommands <= kRowsOfDevice);

// Rows that are made from one device at a time.
class DeviceRows : public Rows {
 public:
  using Count = std::size_t (*)(const Device&);
  using Read = Cell (*)(const Device&, std::size_t place, int column);

  DeviceRows(const Scan& scan, Count count, Read read)
      : connection_(scan.connection), count_(count), read_(read), keyed_(scan.key_column == 0) {
    switches::Storage& storage = SwitchStorage(connection_);
    if (storage.OpenToRead()) Visit(keyed_ ? storage.Find(scan.key) : storage.After(0));
  }

  bool Next() override {
    while (stored_ && seen_ == count_(stored_->device)) {
      Visit(keyed_ ? std::nullopt : SwitchStorage(connection_).After(stored_->id));
    }
    ++seen_;
    return stored_.has_value();
  }
  [[nodiscard]] Cell Get(int column) const override {
    return read_(stored_->device, seen_ - 1, column);
  }
  [[nodiscard]] std::optional<std::int64_t> Identity() const override {
    return stored_->id * kRowsOfDevice + static_cast<std::int64_t>(seen_) - 1;
  }

 private:
  void Visit(std::optional<StoredDevice> stored) {
    stored_ = std::move(stored);
    seen_ = 0;
    if (stored_) Advance(stored_->device, SwitchClockUs());
  }

  Connection& connection_;
  Count count_;
  Read read_;
  bool keyed_;
  std::optional<StoredDevice> stored_;
  std::size_t seen_ = 0;
};

enum ChannelColumn : std::uint8_t {
  kDeviceName,
  kChannel,
  kIsOn,
  kReported,
  kChannelStatus,
  kOnline
};

Cell ChannelCell(const Device& device, std::size_t place, int column) {
  const int channel = static_cast<int>(place) + 1;
  const auto bit = [&](switches::Mask known, switches::Mask mask) {
    return (known & switches::BitOf(channel)) != 0 ? Cell(std::int64_t{(mask >> place) & 1U})
                                                   : Cell();
  };
  switch (column) {
    case kDeviceName:
      return device.name;
    case kChannel:
      return std::int64_t{channel};
    case kIsOn:
      return bit(Decided(device), Desired(device));
    case kReported:
      return bit(device.Known(), device.reported.value_or(0));
    case kOnline:
      return std::int64_t{device.offline ? 0 : 1};
    default:
      return std::string(kChannelWords[static_cast<std::size_t>(StatusOf(device, channel))]);
  }
}

std::string BitsOf(switches::Mask mask, int channels) {
  std::string bits;
  for (; channels > 0; --channels) bits += (mask & switches::BitOf(channels)) != 0 ? '1' : '0';
  return bits;
}

Cell CommandCell(const Device& device, std::size_t place, int column) {
  enum : std::uint8_t { kName, kSeq, kMask, kBits, kState, kAt };
  const switches::Command& command = device.commands[place];
  switch (column) {
    case kName:
      return device.name;
    case kSeq:
      return command.seq;
    case kMask:
      return std::int64_t{command.mask};
    case kBits:
      return BitsOf(command.mask, device.channels);
    case kState:
      return std::string(kCommandWords[static_cast<std::size_t>(command.state)]);
    case kAt:
      return FormatTime(command.queued_us);
    default:
      // During an interlock's pause the due time is for a command that is not yet queued.
      const bool is_next =
          command.seq == device.last_seq && command.state != switches::CommandState::kConfirmed;
      return device.due_us && is_next ? FormatTime(*device.due_us) : Cell();
  }
}

// Tools that write a whole row back may repeat the other columns, but not change them.
void RequireOnlyIsOnChanges(const Device& device, std::size_t place,
                            std::span<sqlite3_value*> columns) {
  bool allowed = sqlite3_value_nochange(columns[kIsOn]) == 0;
  for (const int column : {kDeviceName, kChannel, kReported, kOnline}) {
    sqlite3_value* value = columns[static_cast<std::size_t>(column)];
    if (sqlite3_value_nochange(value) != 0) continue;
    Digits digits;
    const Cell cell = ChannelCell(device, place, column);
    const Typed given = BytesOf(value, digits);
    const auto* number = std::get_if<std::int64_t>(&cell);
    allowed &= number != nullptr ? given == Concat(*number)
                                 : given == (column == kDeviceName ? Typed(device.name) : Typed());
  }
  // Earlier rows of the statement may have changed the status, so it cannot be compared. Under
  // UPDATE FROM, SQLite 3.40 gives every column a value.
  allowed &= sqlite3_value_nochange(columns[kChannelStatus]) != 0 ||
             sqlite3_value_nochange(columns[kDeviceName]) == 0;
  if (!allowed) {
    Fail(Cause::kInvalid, "only is_on can be set in switch_state; what a device says of itself ",
         "goes to switch_report(device, mask, seq)");
  }
}

void UpdateChannel(Connection& connection, std::span<sqlite3_value*> values) {
  if (values.size() == 1 || sqlite3_value_type(values[0]) == SQLITE_NULL) {
    Fail(Cause::kInvalid, "rows of switch_state come and go with ",
         "switch_add(device, channels, mask) and switch_remove(device)");
  }
  const std::int64_t rowid = sqlite3_value_int64(values[0]);
  const auto place = static_cast<std::size_t>(rowid % kRowsOfDevice);
  const std::span<sqlite3_value*> columns = values.subspan(2);
  WriteSwitches(connection, Writes::kOneRow, [&](SwitchTables& tables) {
    std::optional<StoredDevice> stored = tables.storage().WithId(rowid / kRowsOfDevice);
    if (!stored || place >= static_cast<std::size_t>(stored->device.channels)) {
      Fail(Cause::kInvalid, "a device was removed by the statement that sets it");
    }
    Device& device = stored->device;
    Advance(device, SwitchClockUs());
    RequireOnlyIsOnChanges(device, place, columns);
    Digits digits;
    const bool is_on = ReadIsOn(BytesOf(columns[kIsOn], digits), device);
    Set(device, switches::WishFor(static_cast<int>(place) + 1, is_on));
    tables.Save(*stored);
  });
}

std::unique_ptr<Rows> ReadChannels(const Scan& scan) {
  return std::make_unique<DeviceRows>(
      scan, [](const Device& device) { return static_cast<std::size_t>(device.channels); },
      ChannelCell);
}

std::unique_ptr<Rows> ReadCommands(const Scan& scan) {
  return std::make_unique<DeviceRows>(
      scan, [](const Device& device) { return device.commands.size(); }, CommandCell);
}

}  // namespace

std::span<const Table> SwitchStateTables() {
  static constexpr auto kTables = std::to_array<Table>({
      {.name = "switch_state",
       .columns = "device TEXT, channel INTEGER, is_on INTEGER, reported INTEGER, status TEXT, "
                  "online INTEGER",
       .read = ReadChannels,
       .keys = {0, kNoColumn, kNoColumn},
       .update = UpdateChannel},
      {.name = "switch_commands",
       .columns =
           "device TEXT, seq INTEGER, mask INTEGER, bits TEXT, state TEXT, at TEXT, due_at TEXT",
       .read = ReadCommands,
       .keys = {0, kNoColumn, kNoColumn}},
  });
  return kTables;
}

}  // namespace lockgraph::sqlite
