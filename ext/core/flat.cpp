#include "core/flat.h"

#include <array>

#include "core/error.h"

namespace lockgraph::flat {
namespace {

// MessagePack's tags. The next ones after each of the last three double its width.
constexpr std::uint8_t kLargestBareNumber = 0x7f;
constexpr std::uint8_t kBareArray = 0x90;
constexpr std::uint8_t kText8 = 0xc4;
constexpr std::uint8_t kNumber8 = 0xcc;
constexpr std::uint8_t kArray16 = 0xdc;

constexpr unsigned kCountBytes = 4;

bool IsAmong(std::uint8_t tag, std::uint8_t first, int count) {
  return tag >= first && tag < first + count;
}

void PutBigEndian(char* to, unsigned width, std::uint64_t number) {
  for (; width-- > 0; number >>= 8) to[width] = static_cast<char>(number);
}

}  // namespace

void Require(bool sound, Source source) {
  if (sound) return;
  if (source == Source::kSideFile) Fail(Cause::kIo, "a record in the side file is damaged");
  Fail(Cause::kInvalid, "a message is malformed, or of another version");
}

ItemWriter::ItemWriter() {
  // Most records fit, and so cost one allocation.
  bytes_.reserve(256);
  bytes_ += static_cast<char>(kArray16 + 1);
  bytes_.append(kCountBytes, '\0');
}

void ItemWriter::Number(std::uint64_t number) {
  number <= kLargestBareNumber ? bytes_.push_back(static_cast<char>(number))
                               : Head(kNumber8, number);
  CountItem();
}

void ItemWriter::Text(std::string_view text) {
  if (text.size() <= UINT8_MAX) {
    bytes_.push_back(static_cast<char>(kText8));
    bytes_.push_back(static_cast<char>(text.size()));
  } else {
    Head(kText8, text.size());
  }
  bytes_ += text;
  CountItem();
}

void ItemWriter::Head(std::uint8_t narrowest_tag, std::uint64_t number) {
  unsigned doublings = 0;
  while (doublings < 3 && number >> (8U << doublings) != 0) ++doublings;
  std::array<char, 1 + sizeof number> head = {static_cast<char>(narrowest_tag + doublings)};
  PutBigEndian(&head[1], 1U << doublings, number);
  bytes_.append(head.data(), 1 + (1U << doublings));
}

void ItemWriter::CountItem() {
  // Mostly only the last byte changes.
  bytes_[kCountBytes] = static_cast<char>(++count_);
  if (bytes_[kCountBytes] == 0) PutBigEndian(&bytes_[1], kCountBytes, count_);
}

ItemReader::ItemReader(std::string_view bytes, Source source) : rest_(bytes), source_(source) {
  const std::uint8_t tag = NextTag();
  Require(IsAmong(tag, kBareArray, 16) || IsAmong(tag, kArray16, 2));
  left_ = tag < kArray16 ? tag % 16U : TakeBigEndian(2U << (tag - kArray16));
}

bool ItemReader::NextIsText() const {
  return !rest_.empty() && IsAmong(static_cast<std::uint8_t>(rest_.front()), kText8, 3);
}

std::uint64_t ItemReader::Number() {
  const std::uint8_t tag = NextTag();
  if (tag <= kLargestBareNumber) return tag;
  Require(IsAmong(tag, kNumber8, 4));
  return TakeBigEndian(1U << (tag - kNumber8));
}

[[gnu::flatten]] std::string_view ItemReader::Text() {
  Require(NextIsText());
  return Take(TakeBigEndian(1U << (NextTag() - kText8)));
}

std::uint8_t ItemReader::NextTag() {
  Require(left_-- > 0);
  return static_cast<std::uint8_t>(Take(1).front());
}

std::string_view ItemReader::Take(std::uint64_t size) {
  Require(size <= rest_.size());
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::uint64_t ItemReader::TakeBigEndian(unsigned width) {
  std::uint64_t number = 0;
  for (const char byte : Take(width)) number = number << 8 | static_cast<std::uint8_t>(byte);
  return number;
}

}  // namespace lockgraph::flat
