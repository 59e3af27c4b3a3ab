#include "os/process.h"

#include <array>
#include <filesystem>
#include <random>

#include "core/text.h"
#include "os/paths.h"
#include "os/windows/win32.h"

namespace lockgraph::os {
namespace {

constexpr std::size_t kLongestPath = 32768;

// SQLite unloads an extension with its last connection, when threads may still have state in it.
[[maybe_unused]] const bool kPinned = [] {
  HMODULE module = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            reinterpret_cast<const wchar_t*>(&fork_generation), &module) != 0;
}();

DWORD RightsOf(Access access) {
  if (access == Access::kRead || access == Access::kReadOwn) return GENERIC_READ;
  return access == Access::kWriteOwn ? GENERIC_WRITE : GENERIC_READ | GENERIC_WRITE;
}

}  // namespace

int ProcessId() { return static_cast<int>(GetCurrentProcessId()); }

std::string ProgramName() {
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(nullptr, path.data(), kLongestPath));
  return ToText(std::filesystem::path(path).stem());
}

std::string HostName() {
  std::array<wchar_t, 256> name{};
  DWORD size = name.size();
  GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size);
  return Narrow(name.data());
}

std::uint64_t RandomBits() {
  std::random_device source("rand_s");
  return Join(source(), source());
}

// Nothing forks here, but callers also count on it as a mutex.
std::unique_lock<std::mutex> HoldOffForks() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

std::shared_lock<std::shared_mutex> HoldOffForksInSqlite() { return {}; }

// Without FILE_SHARE_DELETE, nobody can delete or rename the file while it is open.
PrivateDescriptor::PrivateDescriptor(const std::string& path, Access access) {
  const DWORD flags = access >= Access::kReadOwn ? FILE_FLAG_OPEN_REPARSE_POINT : 0;
  Adopt(HandleToLong(CreateFileW(
      WidePath(path).c_str(), RightsOf(access), FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
      access == Access::kCreate ? CREATE_NEW : OPEN_EXISTING, flags, nullptr)));
}

PrivateDescriptor::PrivateDescriptor() {
  std::array<wchar_t, MAX_PATH + 1> folder{};
  GetTempPathW(folder.size(), folder.data());
  const std::string path = Concat(Narrow(folder.data()), "lockgraph-", RandomBits());
  Adopt(HandleToLong(CreateFileW(WidePath(path).c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr,
                                 CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE,
                                 nullptr)));
}

void PrivateDescriptor::Adopt(int number) noexcept {
  number_ = number;
  if (!valid()) SetErrno();
}

PrivateDescriptor::~PrivateDescriptor() {
  if (valid()) CloseHandle(HandleOf(*this));
}

}  // namespace lockgraph::os
