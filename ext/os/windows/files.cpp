#include "os/files.h"

#include <algorithm>
#include <cerrno>

#include "core/error.h"
#include "os/windows/win32.h"

namespace lockgraph::os {
namespace {

// Asks for no access, so it is in nobody's way.
Handle OpenToLook(const std::string& path) {
  return Own(CreateFileW(WidePath(path).c_str(), 0,
                         FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                         OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

// `C:/folder/file` or `//server/share/file`, in the letter case that the file has, and with links,
// short names and mapped drives resolved. Empty where Windows does not tell.
std::string FinalPathOf(const Handle& file) {
  std::wstring wide(GetFinalPathNameByHandleW(file.get(), nullptr, 0, 0) + 1, L'\0');
  const DWORD room = static_cast<DWORD>(wide.size());
  const DWORD size = GetFinalPathNameByHandleW(file.get(), wide.data(), room, 0);
  if (size == 0 || size >= room) return {};
  std::string path = Narrow({wide.data(), size});
  std::ranges::replace(path, '\\', '/');
  constexpr std::string_view kShare = "//?/UNC/";
  constexpr std::string_view kDrive = "//?/";
  return path.starts_with(kShare) ? "//" + path.substr(kShare.size()) : path.substr(kDrive.size());
}

bool IsMissing() {
  const DWORD code = GetLastError();
  return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND;
}

}  // namespace

const char* const kVfs = "win32-longpath";
const char* const kVfsWithoutLocks = "win32-longpath-none";
const bool kOpenFilesCanBeDeleted = false;

FileFacts Describe(const std::string& path) {
  const Handle file = OpenToLook(path);
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!file || GetFileInformationByHandle(file.get(), &facts) == 0) {
    FailWindows("find the database", path);
  }
  if ((facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    Fail(Cause::kInvalid, Quote(path), " is not a database file");
  }
  std::string real_path = FinalPathOf(file);
  if (real_path.empty()) FailWindows("find the database", path);
  return {std::move(real_path), facts.dwVolumeSerialNumber,
          Join(facts.nFileIndexHigh, facts.nFileIndexLow)};
}

std::string CanonicalSpelling(const char* path) {
  const Handle file = *path == 0 ? nullptr : OpenToLook(path);
  std::string real_path = file ? FinalPathOf(file) : "";
  return real_path.empty() ? path : real_path;
}

std::string NativeSpelling(const std::string& path) { return Narrow(WidePath(path)); }

bool TryCreate(const std::string& path) {
  return PrivateDescriptor(path, Access::kCreate).valid() || errno == EEXIST;
}

// It takes its permissions from the folder, as the database did.
void CreateLike(const std::string& path, const FileFacts& /*like*/) {
  if (!TryCreate(path)) FailIo("create", path);
}

std::optional<std::string_view> NetworkFileSystemOf(const std::string& path) {
  if (path.starts_with("//")) return "a network share";
  return std::nullopt;
}

std::int64_t ChangedAtNs(const char* path) {
  const Handle file = OpenToLook(path);
  FILE_BASIC_INFO facts{};
  if (!file || GetFileInformationByHandleEx(file.get(), FileBasicInfo, &facts, sizeof facts) == 0) {
    return 0;
  }
  // FAT has no time of change.
  const std::int64_t ticks = std::max(facts.ChangeTime.QuadPart, facts.LastWriteTime.QuadPart);
  return std::clamp<std::int64_t>(ticks - kUnixEpochTicks, 0, INT64_MAX / kTickNs) * kTickNs;
}

bool Exists(const std::string& path) {
  if (GetFileAttributesW(WidePath(path).c_str()) != INVALID_FILE_ATTRIBUTES) return true;
  if (!IsMissing()) FailWindows("find", path);
  return false;
}

void Remove(const std::string& path) {
  if (DeleteFileW(WidePath(path).c_str()) == 0 && !IsMissing()) FailWindows("remove", path);
}

void Rename(const std::string& from, const std::string& to) {
  if (MoveFileExW(WidePath(from).c_str(), WidePath(to).c_str(),
                  MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) == 0) {
    FailWindows("create", to);
  }
}

bool TryWriteAt(const PrivateDescriptor& file, std::uint64_t offset, std::string_view bytes) {
  OVERLAPPED position = At(offset);
  DWORD written = 0;
  return WriteFile(HandleOf(file), bytes.data(), Low(bytes.size()), &written, &position) != 0 &&
         written == bytes.size();
}

std::string ReadUpTo(const PrivateDescriptor& file, std::uint64_t most, std::string_view path) {
  std::string bytes(std::min(SizeOf(file, path), most), '\0');
  bytes.resize(ReadFromStart(file, bytes.data(), bytes.size(), path));
  return bytes;
}

void Truncate(const PrivateDescriptor& file, std::string_view path) {
  if (!TryEmpty(file)) FailWindows("empty", path);
}

OVERLAPPED At(std::uint64_t offset) {
  OVERLAPPED position{};
  position.Offset = Low(offset);
  position.OffsetHigh = High(offset);
  return position;
}

std::uint64_t SizeOf(const OpenFile& file, std::string_view path) {
  LARGE_INTEGER size;
  if (GetFileSizeEx(HandleOf(file), &size) == 0) FailWindows("measure", path);
  return static_cast<std::uint64_t>(size.QuadPart);
}

std::size_t ReadFromStart(const OpenFile& file, void* out, std::size_t bytes,
                          std::string_view path) {
  OVERLAPPED position = At(0);
  DWORD read = 0;
  if (ReadFile(HandleOf(file), out, Low(bytes), &read, &position) == 0 &&
      GetLastError() != ERROR_HANDLE_EOF) {
    FailWindows("read", path);
  }
  return read;
}

bool TryEmpty(const OpenFile& file) {
  FILE_END_OF_FILE_INFO end{};
  return SetFileInformationByHandle(HandleOf(file), FileEndOfFileInfo, &end, sizeof end) != 0;
}

}  // namespace lockgraph::os
