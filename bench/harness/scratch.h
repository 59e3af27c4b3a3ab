#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lockgraph::bench {

// Runs `body` in a child process and returns its exit status. However that ends, by Ctrl-C or a
// crash too, every process that it started has ended and its scratch folders are gone by then.
int RunAndCleanUp(const std::function<int()>& body);

// A new empty folder under $TMPDIR, removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string File(std::string_view name) const;

 private:
  std::string path_;
};

}  // namespace lockgraph::bench
