#include "bridge/entry.h"

#include <algorithm>

#include "bridge/topics.h"
#include "core/error.h"

namespace lockgraph::bridge {

std::string TextOf(const Document& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void RefuseValue(std::string_view key, std::string_view text, std::string_view must) {
  Fail(Cause::kInvalid, key, " cannot be ", Quote(text), ": it must ", must);
}

Entry::Entry(const Document& object) : object_(object) {
  if (object.is_object()) return;
  Fail(Cause::kInvalid, R"(it must be an object like {"kind": "tasmota", "topic": "hall", )",
       R"("channels": 3})");
}

const Document* Entry::Find(std::string_view key) {
  asked_.push_back(key);
  const Document* found = nullptr;
  for (auto member = object_.begin(); member != object_.end(); ++member) {
    if (!SameWord(member.key(), key) || member->is_null()) continue;
    if (found != nullptr) Fail(Cause::kInvalid, key, " is given twice");
    found = &*member;
  }
  return found;
}

const Document& Entry::Require(std::string_view key) {
  if (const Document* value = Find(key)) return *value;
  std::string keys;
  for (const auto& member : object_.items())
    if (!member.value().is_null()) keys += (keys.empty() ? "" : ", ") + Quote(member.key());
  Fail(Cause::kInvalid, key, " is missing", keys.empty() ? "" : " among the keys " + keys);
}

std::vector<std::string> Entry::List(std::string_view key) {
  const Document* list = Find(key);
  if (list == nullptr) return {};
  if (!list->is_array()) RefuseValue(key, TextOf(*list), "be a list in square brackets");
  std::vector<std::string> items;
  for (const Document& item : *list) items.push_back(TextOf(item));
  return items;
}

std::string Entry::Topic(std::string_view key, const std::optional<std::string>& fallback) {
  const Document* value = fallback ? Find(key) : &Require(key);
  if (value == nullptr) return *fallback;
  std::string topic = TextOf(*value);
  if (!value->is_string() && !value->is_number_integer()) RefuseValue(key, topic, "be text");
  CheckTopic(key, topic);
  return topic;
}

std::string Entry::Stem(std::string_view key, const std::optional<std::string>& fallback) {
  std::string stem = Topic(key, fallback);
  if (stem.ends_with('/')) stem.pop_back();
  return stem;
}

void Entry::RefuseOtherKeys() const {
  for (const auto& member : object_.items()) {
    if (ParseWord<std::size_t>(member.key(), asked_)) continue;
    Fail(Cause::kInvalid, "there is no key ", Quote(member.key()), " for this kind; it takes ",
         ListWords(asked_));
  }
}

}  // namespace lockgraph::bridge
