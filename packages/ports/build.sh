# shellcheck shell=bash disable=SC2034,SC2154
# The part of ./run that cross-builds, in build-ports/.

targets=(linux-x86_64 linux-aarch64 musl-x86_64 windows-x86_64 macos-aarch64 macos-x86_64)
tools=$PWD/build-newest

# unpack_debian_source PACKAGE FOLDER [OPTION]
# The source of a package in its release. A mirror soon drops that of each security update.
unpack_debian_source() {
  local lists=$2.apt address suite
  read -r address suite _ < <(apt-cache madison "$1" | tail -n 1 | cut -d'|' -f3)
  rm -rf "$2" "$lists"
  mkdir -p "$lists/partial"
  echo "deb-src $address ${suite/\// }" >"$lists.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$lists.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$lists" -o Dir::Cache::SrcPkgCache= -o Dir::Cache::PkgCache=)
  "${apt[@]}" update
  (cd "$lists" && "${apt[@]}" source --download-only "$1" && dpkg-source -q "${@:3}" -x ./*.dsc "$2")
  rm -r "$lists" "$lists.list"
}

need_sqlite_amalgamation() {
  [[ -e $tools/sqlite/sqlite3.c ]] && return
  need dpkg-dev make tcl
  step "Making sqlite3.c from Debian's source package"
  mkdir -p "$tools"
  unpack_debian_source libsqlite3-dev "$tools/sqlite"
  (cd "$tools/sqlite" && ./configure --disable-tcl && make shell.c sqlite3.c) >/dev/null
}

# build_port TARGET [CMAKE_TARGET...]
build_port() {
  local target=$1
  shift
  need "${build_packages[@]}" libcli11-dev
  need_sqlite_amalgamation
  if [[ $target == windows-* ]]; then
    need g++-mingw-w64-x86-64-posix
  else
    conda_environment zig zig=0.15
  fi
  step "Building for $target"
  configure "build-ports/$target" --toolchain "$PWD/packages/ports/toolchain.cmake" \
    -DLOCKGRAPH_TARGET="$target" -DLOCKGRAPH_TOOLS="$tools" -DLOCKGRAPH_CLI=ON \
    -DLOCKGRAPH_SERVERS=OFF
  cmake --build "build-ports/$target" -j "$jobs" --target lockgraph lockgraph-cli "$@"
}

# package_port TARGET FOLDER
package_port() {
  build_port "$1"
  need "${packaging_packages[@]}"
  need_node
  step "Packaging for $1"
  with_node "$python" packages/ports/pack.py "$1" "build-ports/$1" "$tools" "$2"
}

# tidy_together FILES COMPILER_OPTION...
tidy_together() {
  local file=build-lint/together.cpp
  tr ' ' '\n' <<<"$1" | sed 's/.*/#include "&"/' >"$file"
  clang-tidy --quiet "$file" -- -std=c++20 -I "$PWD" -I "$PWD/ext" "${@:2}" 2>&1 |
    sed '/ warnings\? generated\.$/d'
}

# What a native build leaves out, but for Darwin's two kernel.cpp, whose headers need a newer Clang.
tidy_other_systems() {
  need g++-mingw-w64-x86-64-posix
  local mingw
  mingw=$(x86_64-w64-mingw32-g++-posix -print-file-name=include/c++)
  tidy_together "$(echo ext/os/{,program/}windows/*.cpp ext/os/ticks/*.cpp)" \
    --target=x86_64-w64-mingw32 -DNOMINMAX -D_WIN32_WINNT=0x0A00 -isystem "$mingw" \
    -isystem "$mingw/x86_64-w64-mingw32" -idirafter /usr/include
  tidy_together "ext/os/macos/storage.cpp ext/os/program/macos/supervision.cpp"
}
