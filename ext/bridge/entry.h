#pragma once

// One device's object in the devices file.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockgraph::bridge {

using Document = nlohmann::ordered_json;

// A string as it is, and any other value as JSON.
std::string TextOf(const Document& value);

// Each reader raises `invalid`, naming the key. Keys are case-blind, and null is as good as absent.
class Entry {
 public:
  explicit Entry(const Document& object);

  // Null where it is absent.
  const Document* Find(std::string_view key);
  const Document& Require(std::string_view key);
  std::vector<std::string> List(std::string_view key);
  std::string Topic(std::string_view key, const std::optional<std::string>& fallback = {});
  // The same, where it is joined to further levels.
  std::string Stem(std::string_view key, const std::optional<std::string>& fallback = {});

  // Raises for a key that no reader has asked for.
  void RefuseOtherKeys() const;

 private:
  const Document& object_;
  std::vector<std::string_view> asked_;
};

[[noreturn]] void RefuseValue(std::string_view key, std::string_view text, std::string_view must);

}  // namespace lockgraph::bridge
