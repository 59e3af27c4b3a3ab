#include "os/windows/win32.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/error.h"

namespace lockgraph::os {

std::wstring Widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  const int written = MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size);
  wide.resize(static_cast<std::size_t>(written));
  return wide;
}

std::string Narrow(std::wstring_view text) {
  std::string narrow(3 * text.size(), '\0');
  const int size = static_cast<int>(text.size());
  const int written =
      WideCharToMultiByte(CP_UTF8, 0, text.data(), size, narrow.data(), 3 * size, nullptr, nullptr);
  narrow.resize(static_cast<std::size_t>(written));
  return narrow;
}

std::wstring WidePath(const std::string& path) {
  // SQLite adds endings of its own.
  constexpr std::size_t kLongestPlain = MAX_PATH - 32;
  std::wstring wide = Widen(path);
  std::ranges::replace(wide, L'/', L'\\');
  return wide.size() > kLongestPlain && wide[1] == L':' ? LR"(\\?\)" + wide : wide;
}

void SetErrno() {
  const auto code = static_cast<int>(GetLastError());
  const std::error_condition condition = std::system_category().default_error_condition(code);
  errno = condition.category() == std::generic_category() ? condition.value() : EIO;
}

void FailWindows(std::string_view action, std::string_view path) {
  const DWORD code = GetLastError();
  std::wstring reason(512, L'\0');
  reason.resize(FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr,
                               code, 0, reason.data(), static_cast<DWORD>(reason.size()), nullptr));
  reason.erase(reason.find_last_not_of(L".\r\n ") + 1);
  Fail(Cause::kIo, "cannot ", action, " ", path.empty() ? "memory" : Printable(path), ": ",
       Printable(Narrow(reason)), " (error ", code, ")");
}

}  // namespace lockgraph::os
