// The command runs in a job, whose processes Windows ends as it closes the job's one handle. A
// dying process closes its handles in the order of their numbers, so the job is made before the
// side file is opened.

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>

#include "core/error.h"
#include "os/clock.h"
#include "os/futex.h"
#include "os/program/command.h"
#include "os/program/windows/command_line.h"
#include "os/windows/win32.h"

// It needs windows.h first.
#include <tlhelp32.h>

namespace lockgraph::os {
namespace {

constexpr DWORD kCheckEveryMs = 100;
constexpr UINT kExitKilled = 137;
constexpr std::int64_t kSweepPauseNs = 5 * kMillisecondNs;

HANDLE job = nullptr;
std::atomic<bool> asked_to_end = false;

bool SetEndsWithUs(bool ends) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = ends ? JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE : 0;
  return SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits) !=
         0;
}

bool JobIsEmpty() {
  JOBOBJECT_BASIC_ACCOUNTING_INFORMATION counts{};
  QueryInformationJobObject(job, JobObjectBasicAccountingInformation, &counts, sizeof counts,
                            nullptr);
  return counts.ActiveProcesses == 0;
}

void EndJob(std::int64_t grace_ns) {
  for (const std::int64_t deadline_ns = DeadlineAfter(grace_ns); !JobIsEmpty();
       Sleep(kSweepPauseNs)) {
    if (MonotonicNs() >= deadline_ns) TerminateJobObject(job, kExitKilled);
  }
}

// The console tells the command too, and the lock has to outlast its clean-up.
BOOL WINAPI OnConsoleKey(DWORD event) {
  asked_to_end = true;
  return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT ? TRUE : FALSE;
}

// It is in the job from its first instruction. Null where it cannot start.
Handle StartInJob(std::wstring line) {
  constexpr DWORD_PTR kJobList = 0x0002000D;
  SIZE_T bytes = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
  std::vector<std::byte> room(bytes);
  STARTUPINFOEXW startup{};
  startup.StartupInfo.cb = sizeof startup;
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  startup.StartupInfo.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
  startup.StartupInfo.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
  startup.StartupInfo.hStdError = GetStdHandle(STD_ERROR_HANDLE);
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(room.data());
  if (InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &bytes) == 0 ||
      UpdateProcThreadAttribute(startup.lpAttributeList, 0, kJobList, &job, sizeof job, nullptr,
                                nullptr) == 0) {
    FailWindows("start", "the command");
  }
  PROCESS_INFORMATION started{};
  if (CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, EXTENDED_STARTUPINFO_PRESENT,
                     nullptr, nullptr, &startup.StartupInfo, &started) == 0) {
    SetErrno();
    return nullptr;
  }
  CloseHandle(started.hThread);
  return Handle(started.hProcess);
}

int AwaitExit(const Handle& command, const std::function<void()>& check) {
  for (bool ended = false; !ended;) {
    ended = WaitForSingleObject(command.get(), kCheckEveryMs) != WAIT_TIMEOUT;
    try {
      check();
    } catch (const Error& error) {
      // A check that a stopped process held up says nothing about the lock.
      if (error.cause() != Cause::kTimeout) throw;
    }
  }
  DWORD status = 0;
  GetExitCodeProcess(command.get(), &status);
  return static_cast<int>(status);
}

// 0 where it cannot be found.
std::int64_t StartOf(DWORD pid) {
  const Handle process(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid));
  FILETIME created{};
  FILETIME unused;
  if (process) GetProcessTimes(process.get(), &created, &unused, &unused, &unused);
  return TicksOf(created);
}

}  // namespace

KeptFile::KeptFile(const std::string& path) {
  number_ = HandleToLong(CreateFileW(WidePath(path).c_str(), GENERIC_READ | GENERIC_WRITE,
                                     FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0,
                                     nullptr));
  if (!valid()) FailWindows("open", path);
}

KeptFile::~KeptFile() { CloseHandle(HandleOf(*this)); }

void PrepareForCommand() {
  job = CreateJobObjectW(nullptr, nullptr);
  if (job == nullptr || !SetEndsWithUs(true)) FailWindows("start", "the command");
}

void SetEnvironment(const char* name, const std::string& value) {
  SetEnvironmentVariableW(Widen(name).c_str(), Widen(value).c_str());
}

std::optional<CommandEnd> RunCommand(const std::vector<std::string>& command, const Watch& watch) {
  const std::int64_t hold_until_ns = DeadlineAfter(watch.min_hold_ns);
  SetConsoleCtrlHandler(OnConsoleKey, TRUE);
  CommandEnd end;
  try {
    const std::function<void()> check = watch.open_check();
    check();
    const Handle started = StartInJob(CommandLineOf(command));
    if (!started) return CommandEnd{.start_errno = errno};
    end.status = AwaitExit(started, check);
  } catch (const Error& error) {
    // There is no TERM to give a grace after.
    EndJob(0);
    if (error.cause() == Cause::kNotHeld) return std::nullopt;
    throw;
  }
  if (asked_to_end) EndJob(watch.grace_ns);
  SetEndsWithUs(false);
  watch.on_end();
  while (!asked_to_end && MonotonicNs() < hold_until_ns) Sleep(kSweepPauseNs);
  return end;
}

std::vector<EnclosingRun> EnclosingRuns() {
  std::map<DWORD, PROCESSENTRY32W> all;
  const Handle snapshot = Own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  PROCESSENTRY32W entry = {.dwSize = sizeof entry};
  for (BOOL more = Process32FirstW(snapshot.get(), &entry); more != 0;
       more = Process32NextW(snapshot.get(), &entry)) {
    all[entry.th32ProcessID] = entry;
  }
  std::vector<EnclosingRun> found;
  const PROCESSENTRY32W own = all[GetCurrentProcessId()];
  for (PROCESSENTRY32W child = own; auto parent = all.extract(child.th32ParentProcessID);) {
    // A parent's number is given out again once it has ended.
    if (StartOf(parent.key()) > StartOf(child.th32ProcessID)) break;
    child = parent.mapped();
    if (lstrcmpiW(child.szExeFile, own.szExeFile) == 0) {
      found.push_back({static_cast<int>(child.th32ProcessID)});
    }
  }
  return found;
}

}  // namespace lockgraph::os
