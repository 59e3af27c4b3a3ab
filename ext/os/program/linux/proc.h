#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/text.h"

namespace lockgraph::os {

inline std::string ReadProc(pid_t pid, std::string_view file) {
  std::ostringstream text;
  text << std::ifstream(Concat("/proc/", pid, "/", file)).rdbuf();
  return text.str();
}

inline bool ProcIsOurs() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self", ignored) == std::to_string(getpid());
}

}  // namespace lockgraph::os
