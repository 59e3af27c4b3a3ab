// Decodes the stored progress of a device.

#include "fuzz/fuzz.h"
#include "switches/encoding.h"
#include "switches/rules.h"

namespace lockgraph::fuzz {
namespace {

// The columns that are read before it.
switches::Device OtherColumns() {
  return {.name = "hall", .channels = 4, .reported = 0, .last_seq = 100, .now_us = 1'000'000};
}

bool DecodeAnyProgress(Input input) {
  switches::Device device = OtherColumns();
  if (!switches::DecodeProgress(input.Rest(), device)) return false;
  switches::Device again = OtherColumns();
  Expect(switches::DecodeProgress(switches::EncodeProgress(device), again) && again == device,
         "a device changes as it is stored again");
  return true;
}

Seeds ProgressSeeds() {
  switches::Device device = OtherColumns();
  device.last_seq = 0;
  Seeds seeds = {switches::EncodeProgress(device)};
  switches::SetInterlocks(device, {0b11});
  for (int channel = 1; channel <= device.channels; ++channel) {
    switches::Set(device, switches::WishFor(channel, true));
    switches::TakeDue(device);
    seeds.push_back(switches::EncodeProgress(device));
  }
  return seeds;
}

const Target kSwitchProgress("switch_progress", DecodeAnyProgress, ProgressSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
