// Opens a damaged side file and uses it. It has a lease that still runs, as the first opener would
// otherwise lay it out afresh without reading it.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "fuzz/fuzz.h"
#include "table/layout.h"

namespace lockgraph::fuzz {
namespace {

// The parts of a side file that are not holes.
struct Image {
  std::string front;
  std::string pages;
};
constexpr std::size_t kFrontBytes = table::kSlotsOffset + 2 * table::kSlotBytes;

// As two connections would leave it if they were killed now.
Image MakeImage(const host::ScratchDatabase& database) {
  host::Connection one(database.path());
  host::Connection other(database.path());
  one.Text(R"(SELECT lock_add_site('far'), lock_acquire('c'), lock_acquire('d', 0, 'S'),
      lock_begin('T1', 0, 1e10), lock_begin('T2', 0, 1e10), lock_begin('T3'), lock_begin('T4'),
      lock_request('T1', 'a'), lock_request('T2', 'b', 'S'), lock_request('T3', 'b', 'S'),
      lock_request('T4', 'e'), lock_request('T1', 'e'), lock_request('T4', 'a'),
      lock_request('T2', 'a'), lock_request('T3', 'a', 'S'), lock_request('T2', 'c'),
      lock_request('T1', 'a', 'X', 'far'), lock_request('T3', 'a', 'X', 'far'))");
  other.Text("SELECT lock_acquire('d', 0, 'S'), lock_join('T1'), lock_config('detect', 'manual')");

  const std::size_t size = std::filesystem::file_size(database.side_file());
  Image image = {std::string(kFrontBytes, '\0'), std::string(size - table::kPagesOffset, '\0')};
  const int file = open(database.side_file().c_str(), O_RDONLY | O_CLOEXEC);
  if (pread(file, image.front.data(), image.front.size(), 0) <= 0 ||
      pread(file, image.pages.data(), image.pages.size(), table::kPagesOffset) <= 0) {
    throw std::runtime_error("cannot read the side file");
  }
  close(file);
  return image;
}

// Most of the file is zeros that nothing reads, so damage goes to the words that are not.
std::vector<std::size_t> WordsInUse(const std::string& bytes) {
  std::vector<std::size_t> offsets;
  for (std::size_t at = 0; at + 16 <= bytes.size(); at += 8) {
    if (bytes.compare(at, 8, std::string(8, '\0')) != 0) offsets.push_back(at);
  }
  return offsets;
}

void Damage(std::string& bytes, const std::vector<std::size_t>& in_use, Input& input) {
  const std::size_t at = input.Below(8) == 0 ? input.Below(bytes.size() - 16) : input.OneOf(in_use);
  if (input.Below(2) == 0) {
    bytes[at + input.Below(16)] = static_cast<char>(input.Below(256));
  } else {
    // A word from elsewhere is often a sound offset of the wrong record.
    const std::string word = bytes.substr(input.OneOf(in_use) + 4 * input.Below(2), 4);
    bytes.replace(at + 4 * input.Below(4), word.size(), word);
  }
}

void Write(const std::string& path, const Image& image) {
  // Some file systems flush a file that was truncated and written again.
  std::filesystem::remove(path);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (pwrite(file, image.front.data(), image.front.size(), 0) < 0 ||
      pwrite(file, image.pages.data(), image.pages.size(), table::kPagesOffset) < 0) {
    throw std::runtime_error("cannot write the side file");
  }
  close(file);
}

constexpr std::array kCalls = {
    "lock_try('c')",      "lock_try('a', 0.01)",     "lock_status()",
    "lock_dot()",         "lock_request('T1', 'b')", "lock_detect()",
    "lock_wait('T2', 0)", "lock_acquire('new', 0)",  "lock_config('deadlock', 'wound-wait')",
    "lock_kill('T2')",    "lock_restart('T2')",      "lock_commit('T1')",
    "lock_begin('T3')",   "lock_release_all()"};

bool UseDamagedSideFile(Input input) {
  static const host::ScratchDatabase database;
  static const Image sound = MakeImage(database);
  static const auto front_in_use = WordsInUse(sound.front);
  static const auto pages_in_use = WordsInUse(sound.pages);

  Image image = sound;
  const std::size_t first_call = input.Below(kCalls.size());
  const bool cut_short = input.Below(32) == 1;
  for (int count = 0; count < 16 && !input.done(); ++count) {
    if (input.Below(3) == 0) {
      Damage(image.front, front_in_use, input);
    } else {
      Damage(image.pages, pages_in_use, input);
    }
  }
  if (cut_short) image.pages.resize(input.Below(image.pages.size()));
  Write(database.side_file(), image);

  host::Connection db(database.path());
  for (std::size_t index = 0; index < kCalls.size(); ++index) {
    Attempt(db, std::string("SELECT ") + kCalls.at((first_call + index) % kCalls.size()));
  }
  return true;
}

const Target kSideFile("side_file", UseDamagedSideFile);

}  // namespace
}  // namespace lockgraph::fuzz
