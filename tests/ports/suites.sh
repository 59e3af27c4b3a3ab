# shellcheck shell=bash disable=SC2154
# The part of ./run that runs the SQL tests on a port. Each function takes pytest's arguments.

# write_launcher FILE COMMAND...
# For a program that the kernel cannot start by itself.
write_launcher() {
  local file=$1
  shift
  mkdir -p "${file%/*}"
  # shellcheck disable=SC2016
  printf '#!/bin/bash\nexec %s "$@"\n' "${*@Q}" >"$file"
  chmod +x "$file"
}

need_wine() {
  need wine wine64
  # A newer Python asks Windows for its version in a way that Wine 8 lacks.
  conda_environment windows --platform win-64 python=3.11 sqlite pytest pytest-timeout pytest-xdist
  # From Linux, micromamba puts the pure packages where Linux would look for them.
  cp -rn "$tools"/windows/lib/python3.11/site-packages "$tools/windows/Lib"
  rm -rf "$tools/windows/lib/python3.11/site-packages/"*
  tests/ports/wine.sh winecfg -v win10 >/dev/null
}

test_on_windows() {
  build_port windows-x86_64 lockgraph_testing
  need_wine
  step "pytest on Windows, under Wine"
  LOCKGRAPH_PORT=windows LOCKGRAPH_BUILD=build-ports/windows-x86_64 \
    tests/ports/wine.sh "$tools/windows/python.exe" -m pytest -q -n "$jobs" -p no:cacheprovider "$@"
}

need_arm_python() {
  need qemu-user libc6-arm64-cross
  # This SQLite crashes on a value that has no connection, as no other in the tests does.
  conda_environment arm --platform linux-aarch64 python=3.12 libsqlite=3.53.4 pytest pytest-timeout \
    pytest-xdist
  # Without a fixed address space to reuse, qemu 7 keeps 6 MB for each side file ever mapped.
  qemu=(/usr/bin/qemu-aarch64 -L /usr/aarch64-linux-gnu -R 256G)
  # So that sys.executable is the launcher too.
  local launcher=$tools/arm/bin/python-in-qemu
  write_launcher "$launcher" "${qemu[@]}" -0 "$launcher" "$tools/arm/bin/python3.12"
}

test_on_arm() {
  build_port linux-aarch64 lockgraph_testing sqlite3
  need_arm_python
  local built=$PWD/build-ports/linux-aarch64
  local suite=$built/launchers
  write_launcher "$suite/bin/lockgraph" "${qemu[@]}" "$built/bin/lockgraph"
  write_launcher "$suite/bin/sqlite3" "${qemu[@]}" "$built/bin/sqlite3"
  ln -sf "$built/lockgraph.so" "$built/testing" "$suite"
  step "pytest on ARM64, under qemu-user"
  LOCKGRAPH_PORT=arm LOCKGRAPH_BUILD=$suite PATH=$suite/bin:$PATH \
    "$tools/arm/bin/python-in-qemu" -m pytest -q -n "$jobs" "$@"
}

test_on_old_glibc() {
  build_port linux-x86_64 lockgraph_testing
  LOCKGRAPH_PORT=linux LOCKGRAPH_BUILD=build-ports/linux-x86_64 run_pytest "$@"
}

# Neither Debian nor conda-forge has a Python for musl.
need_musl_python() {
  compgen -G "$tools/musl/lib/python3*/lib-dynload/_sqlite3*" >/dev/null && return
  need musl-tools
  step "Building Python for musl from Debian's source package"
  local source=$tools/musl-source
  rm -rf "$tools/musl"
  unpack_debian_source "$(basename "$(realpath "$python")")" "$source" --skip-patches
  (
    cd "$source" || exit
    # Both would lead to glibc's folders.
    sed -i 's/.CC --print-multiarch/true/' configure
    sed -i 's/self.add_multiarch_paths()/pass/' setup.py
    musl-gcc -O1 -fPIC -w -DHAVE_USLEEP -c "$tools/sqlite/sqlite3.c"
    mkdir sqlite && cp "$tools/sqlite/sqlite3.h" sqlite
    ar rcs sqlite/libsqlite3.a sqlite3.o
    ./configure CC=musl-gcc OPT=-O1 --prefix="$tools/musl" --with-pkg-config=no --without-ensurepip \
      --disable-test-modules --enable-loadable-sqlite-extensions \
      LIBSQLITE3_CFLAGS="-I$PWD/sqlite" LIBSQLITE3_LIBS="-L$PWD/sqlite -lsqlite3"
    make -j "$jobs"
    make libinstall sharedinstall bininstall COMPILEALL_OPTS=-x.
  ) >"$source.log" 2>&1
}

test_on_musl() {
  build_port musl-x86_64 lockgraph_testing
  need_musl_python
  local built=$PWD/build-ports/musl-x86_64
  [[ -e $built/bin/sqlite3 ]] ||
    musl-gcc -w -DHAVE_USLEEP -o "$built/bin/sqlite3" "$tools"/sqlite/{shell,sqlite3}.c
  # Debian's pytest is pure Python.
  LOCKGRAPH_PORT=musl LOCKGRAPH_BUILD=$built PATH=$built/bin:$PATH PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
    PYTHONPATH=/usr/lib/python3/dist-packages PYTEST_PLUGINS=xdist.plugin,pytest_timeout \
    python=$tools/musl/bin/python3 run_pytest "$@"
}

# All of the macOS back end but its two kernel.cpp files.
test_macos_back_end() {
  step "Building the macOS back end for Linux"
  configure build-ports/macos-on-linux -DLOCKGRAPH_BACK_END=macos -DLOCKGRAPH_SERVERS=OFF \
    -DLOCKGRAPH_TESTS=ON
  cmake --build build-ports/macos-on-linux -j "$jobs" --target lockgraph{,_testing,-cli}
  LOCKGRAPH_PORT=macos LOCKGRAPH_BUILD=build-ports/macos-on-linux run_pytest "$@"
}

test_port_packages() {
  need_wine
  need_arm_python
  need_musl_python
  conda_environment windows-node --platform win-64 nodejs=22
  local target
  for target in "${targets[@]}"; do package_port "$target" dist/ports; done
  with_node run_pytest tests/ports
}

test_a_slice_of_ports() {
  local slice=(tests/sql/{locks/test_locks,processes/test_crashes,programs/test_run_anywhere}.py)
  test_on_windows "${slice[@]}" tests/sql/{processes/test_paths,packages/test_python}.py
  test_on_arm "${slice[@]}" \
    tests/sql/rows/test_row_locks.py::test_a_row_has_one_name_however_its_key_is_spelt
}

test_every_port() {
  need_everything_for_tests
  local suite
  for suite in test_macos_back_end test_on_{old_glibc,musl,windows,arm}; do
    "$suite" --timeout=600 tests/sql
  done
  test_port_packages
}
