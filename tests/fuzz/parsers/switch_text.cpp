// Reads what users type about switches: scenes, interlocks, masks and channels.

#include "fuzz/fuzz.h"
#include "sqlite/binding/json.h"
#include "sqlite/switches/input.h"

namespace lockgraph::fuzz {
namespace {

// The channels that the text names. The first byte says what it is.
switches::Mask ChannelsIn(Input input, const switches::Device& device) {
  const std::uint64_t what = input.Below(4);
  const std::string_view text = input.Rest();
  if (what == 0) return sqlite::ReadMask(text, device);
  if (what == 1) return switches::BitOf(sqlite::ReadChannel(text, device));
  switches::Mask named = 0;
  if (what == 2) {
    for (const switches::Mask group : sqlite::ReadInterlocks(text, device)) named |= group;
    return named;
  }
  for (const auto& [name, entries] : sqlite::ReadScene(text)) {
    const switches::Wish wish = sqlite::ReadWish(entries, device);
    Expect((wish.on & wish.off) == 0, "a channel is to be both on and off");
    named |= wish.on | wish.off;
  }
  return named;
}

bool ReadAnySwitchText(Input input) {
  const switches::Device device = {.name = "hall", .channels = 5};
  const auto named =
      UnlessRefused({Cause::kInvalid, Cause::kLimit}, [&] { return ChannelsIn(input, device); });
  Expect((named.value_or(0) & ~switches::AllOf(device.channels)) == 0, "no such channel");
  return named.has_value();
}

Seeds SwitchTextSeeds() {
  return {"00b101",
          "0 0x1F",
          "0+1.7e1",
          "13.0",
          R"(2[[1, 2], ["3", 4.0, 5]])",
          R"(3{"hall": {"1": true, "2": "off"}, "\u00e9": {"3": 0}, "hall": {"5": 1.0}})"};
}

const Target kSwitchText("switch_text", ReadAnySwitchText, SwitchTextSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
