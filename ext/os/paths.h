#pragma once

// Paths are UTF-8 with forward slashes, on every system.

#include <filesystem>
#include <string>
#include <string_view>

namespace lockgraph::os {

inline std::filesystem::path ToPath(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string ToText(const std::filesystem::path& path) {
  const std::u8string text = path.generic_u8string();
  return {text.begin(), text.end()};
}

// No relative path leads to another drive, so that one stays whole.
inline std::string RelativeText(const std::filesystem::path& path,
                                const std::filesystem::path& folder) {
  return ToText(path.root_name() == folder.root_name() ? path.lexically_relative(folder) : path);
}

}  // namespace lockgraph::os
