#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bridge/dialects/dialect.h"
#include "core/error.h"

namespace lockgraph::bridge {

struct DeviceSpec {
  std::string name;
  int channels = 0;
  // Channels for which a hub's `on` is a pulse.
  Mask momentary = 0;
  // Keys and values for switch_config().
  std::vector<std::pair<std::string, std::string>> settings;
  std::unique_ptr<Dialect> dialect;
};

struct DevicesFile {
  std::string path;
  std::vector<DeviceSpec> devices;

  // Runs `step`, and adds the file and the device to the message of an `invalid`.
  template <typename Step>
  void About(std::string_view device, Step&& step) const {
    try {
      step();
    } catch (const Error& error) {
      if (error.cause() != Cause::kInvalid) throw;
      Fail(Cause::kInvalid, Printable(path), ", device ", Quote(device), ": ", error.detail());
    }
  }
};

// Raises `invalid` with the place of a mistake. `prefix` is that of the bridge's own topics.
DevicesFile ReadDevicesFile(const std::string& path, std::string_view prefix);
// The same for the file's text.
DevicesFile ParseDevicesFile(const std::string& text, const std::string& path,
                             std::string_view prefix);

}  // namespace lockgraph::bridge
