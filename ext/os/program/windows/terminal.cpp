#include "os/program/terminal.h"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>

#include "os/files.h"
#include "os/windows/win32.h"

namespace lockgraph::os {

// What main() gets has been through the code page, which lacks most letters.
std::vector<std::string> StartProgram(std::span<char*> /*arguments*/) {
  _setmode(_fileno(stdout), _O_BINARY);
  _setmode(_fileno(stderr), _O_BINARY);
  HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
  if (DWORD mode = 0; GetConsoleMode(output, &mode) != 0) {
    SetConsoleMode(output, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  static const UINT kCodePage = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] { SetConsoleOutputCP(kCodePage); });

  int count = 0;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
  if (wide == nullptr) FailWindows("read", "the command line");
  std::vector<std::string> arguments;
  for (const wchar_t* each : std::span(wide, static_cast<std::size_t>(count))) {
    arguments.push_back(Narrow(each));
  }
  LocalFree(wide);
  return arguments;
}

std::optional<int> TerminalRows() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleScreenBufferInfo(GetStdHandle(STD_OUTPUT_HANDLE), &screen) == 0)
    return std::nullopt;
  return screen.srWindow.Bottom - screen.srWindow.Top + 1;
}

bool Feed(const char* command, std::string_view input) {
  FILE* pipe = _popen(command, "wb");
  if (pipe == nullptr) FailIo("start", command);
  std::fwrite(input.data(), 1, input.size(), pipe);
  return _pclose(pipe) == 0;
}

}  // namespace lockgraph::os
