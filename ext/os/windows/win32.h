#pragma once

#include <windows.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "os/process.h"

// A macro from 16-bit Windows.
#undef Yield

namespace lockgraph::os {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Some calls fail with a null handle, and some with this one.
inline Handle Own(HANDLE handle) {
  return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

inline HANDLE HandleOf(const OpenFile& file) { return LongToHandle(file.number()); }

constexpr std::uint64_t Join(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }
constexpr DWORD High(std::uint64_t number) { return static_cast<DWORD>(number >> 32); }
constexpr DWORD Low(std::uint64_t number) { return static_cast<DWORD>(number); }

// In units of 100 ns.
constexpr std::int64_t TicksOf(FILETIME time) {
  return static_cast<std::int64_t>(Join(time.dwHighDateTime, time.dwLowDateTime));
}
constexpr std::int64_t kTickNs = 100;
constexpr std::int64_t kUnixEpochTicks = 116'444'736'000'000'000;

std::wstring Widen(std::string_view text);
std::string Narrow(std::wstring_view text);
// With the prefix that lifts the limit of 260 characters, where it needs it.
std::wstring WidePath(const std::string& path);

// These two go by GetLastError().
void SetErrno();
[[noreturn]] void FailWindows(std::string_view action, std::string_view path);

OVERLAPPED At(std::uint64_t offset);
std::uint64_t SizeOf(const OpenFile& file, std::string_view path);
// Returns how many bytes there were.
std::size_t ReadFromStart(const OpenFile& file, void* out, std::size_t bytes,
                          std::string_view path);
bool TryEmpty(const OpenFile& file);

// The same in every process, for an address in a MappedFile.
std::array<wchar_t, 80> SharedNameOf(const void* address) noexcept;

}  // namespace lockgraph::os
