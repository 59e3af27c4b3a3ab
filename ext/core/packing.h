#pragma once

// Integers and strings as bytes, for records that stay within one side file.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "core/error.h"

namespace lockgraph {

class Packer {
 public:
  // Most records fit, and so cost one allocation.
  Packer() { bytes_.reserve(256); }

  template <typename... Values>
  void Put(const Values&... values) {
    (PutOne(values), ...);
  }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  void PutOne(std::int64_t number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void PutOne(std::string_view text) {
    PutOne(static_cast<std::int64_t>(text.size()));
    bytes_ += text;
  }

  std::string bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <typename... Values>
  void Get(Values&... values) {
    (GetOne(values), ...);
  }
  [[nodiscard]] bool done() const { return rest_.empty(); }

 private:
  std::string_view Take(std::size_t size) {
    if (size > rest_.size()) Fail(Cause::kIo, "a record in the side file is damaged");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  void GetOne(std::int64_t& number) {
    std::memcpy(&number, Take(sizeof number).data(), sizeof number);
  }
  void GetOne(std::string& text) {
    std::int64_t size = 0;
    GetOne(size);
    text = Take(static_cast<std::size_t>(size));
  }

  std::string_view rest_;
};

}  // namespace lockgraph
