#include "sqlite/switches/input.h"

#include <bit>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "sqlite/binding/json.h"

namespace lockgraph::sqlite {
namespace {

using switches::BitOf;
using switches::Device;
using switches::Mask;

[[noreturn]] void RefuseTyped(std::string_view what, Typed text, const Device& device,
                              std::string_view must) {
  Fail(Cause::kInvalid, what, " cannot be ", text ? Quote(*text) : "NULL", " for ",
       Quote(device.name), ": it ", must);
}

// Reads exactly two levels of objects, or of arrays, as text. Unlike a parsed document it keeps
// keys that are repeated.
class TwoLevelReader : public nlohmann::json_sax<nlohmann::json> {
 public:
  using Groups = std::vector<std::pair<std::string, SceneEntries>>;

  static Groups Read(std::string_view json, bool objects, std::string_view what,
                     std::string_view example) {
    TwoLevelReader reader(objects);
    if (!IsPlainText(json) || !nlohmann::json::sax_parse(json, &reader)) {
      Fail(Cause::kInvalid, what, " ", Quote(json), " ", reader.fault_, "; write it like ",
           example);
    }
    return std::move(reader.groups_);
  }

  bool null() override { return Value("null"); }
  bool boolean(bool value) override { return Value(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override { return Value(Concat(value)); }
  bool number_unsigned(std::uint64_t value) override { return Value(Concat(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return Value(text); }
  bool string(std::string& text) override { return Value(text); }
  bool binary(binary_t& /*bytes*/) override { return Misplaced(); }
  bool key(std::string& text) override {
    key_ = text;
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return objects_ ? Enter() : Misplaced(); }
  bool start_array(std::size_t /*size*/) override { return objects_ ? Misplaced() : Enter(); }
  bool end_object() override { return depth_-- > 0; }
  bool end_array() override { return depth_-- > 0; }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    fault_ = Concat("is malformed JSON at byte ", position);
    return false;
  }

 private:
  explicit TwoLevelReader(bool objects) : objects_(objects) {}

  bool Enter() {
    if (++depth_ == 2) groups_.emplace_back(key_, SceneEntries());
    return depth_ <= 2 || Misplaced();
  }
  bool Value(std::string text) {
    if (depth_ != 2) return Misplaced();
    groups_.back().second.emplace_back(key_, std::move(text));
    return true;
  }
  bool Misplaced() {
    fault_ = Concat("has the wrong shape", key_.empty() ? "" : " at " + Quote(key_));
    return false;
  }

  bool objects_;
  int depth_ = 0;
  std::string key_;
  Groups groups_;
  std::string fault_ = "is not JSON text";
};

std::optional<std::int64_t> ParseMask(std::string_view text) {
  const std::string_view prefix = text.substr(0, 2);
  const int base = SameWord(prefix, "0b") ? 2 : SameWord(prefix, "0x") ? 16 : 10;
  if (base == 10) return ParseInteger(text);
  std::int64_t number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + 2, last, number, base);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

}  // namespace

int ReadChannel(Typed text, const Device& device) {
  const auto channel = ParseInteger(text.value_or(""));
  if (!channel || *channel < 1 || *channel > device.channels) {
    RefuseTyped("channel", text, device, Concat("must be from 1 to ", device.channels));
  }
  return static_cast<int>(*channel);
}

bool ReadYesOrNo(std::string_view what, Typed text, const Device& device) {
  if (const auto is_on = ParseBoolean(text.value_or(""))) return *is_on;
  const auto number = ParseInteger(text.value_or("")).value_or(-1);
  if (number != 0 && number != 1) {
    RefuseTyped(what, text, device, "must be 1 or 0, true or false, or on or off");
  }
  return number == 1;
}

Mask ReadMask(Typed text, const Device& device) {
  const std::string_view digits = Trim(text.value_or(""));
  const auto mask = ParseMask(digits);
  // Whoever writes '011' means three, and not eleven.
  const bool padded = digits.size() > 1 && digits.front() == '0' &&
                      digits.find_first_not_of("0123456789") == std::string_view::npos;
  if (!mask || *mask < 0 || padded) {
    RefuseTyped(
        "mask", text, device,
        "must be a whole number with no sign or leading zero, or bits written like '0b011'");
  }
  if (*mask > switches::AllOf(device.channels)) {
    RefuseTyped("mask", text, device,
                Concat("has ", std::bit_width(static_cast<std::uint64_t>(*mask)),
                       " bits, and the device has room for ", device.channels,
                       "; bits are written like '0b011'"));
  }
  return static_cast<Mask>(*mask);
}

Scene ReadScene(std::string_view json) {
  Scene scene;
  for (const auto& [device, entries] :
       TwoLevelReader::Read(json, true, "the scene", R"({"hall": {"1": true, "3": false}})")) {
    SceneEntries& all = scene[device];
    all.insert(all.end(), entries.begin(), entries.end());
  }
  return scene;
}

switches::Wish ReadWish(const SceneEntries& entries, const Device& device) {
  switches::Wish wish;
  for (const auto& [key, value] : entries) {
    const int channel = ReadChannel(key, device);
    (ReadIsOn(value, device) ? wish.on : wish.off) |= BitOf(channel);
    if ((wish.on & wish.off) != 0) {
      Fail(Cause::kInvalid, "the scene turns channel ", channel, " of ", Quote(device.name),
           " both on and off");
    }
  }
  return wish;
}

std::vector<Mask> ReadInterlocks(std::string_view json, const Device& device) {
  std::vector<Mask> groups;
  for (const auto& [no_key, entries] :
       TwoLevelReader::Read(json, false, "the interlock", "[[1, 2], [3, 4]]")) {
    Mask& group = groups.emplace_back();
    for (const auto& entry : entries) group |= BitOf(ReadChannel(entry.second, device));
    if (std::popcount(group) < 2) {
      RefuseTyped("interlock", json, device, "needs two or more channels in each group");
    }
  }
  if (groups.size() > switches::kMaxInterlocks) {
    Fail(Cause::kLimit, Quote(device.name), " can have at most ", switches::kMaxInterlocks,
         " interlock groups");
  }
  return groups;
}

Json WriteInterlocks(const Device& device) {
  return JsonArray(device.interlocks, [](Mask group) {
    std::vector<std::int64_t> channels;
    for (; group != 0; group &= group - 1) channels.push_back(std::countr_zero(group) + 1);
    return JsonArray(channels, [](std::int64_t channel) { return channel; });
  });
}

}  // namespace lockgraph::sqlite
