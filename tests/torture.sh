# shellcheck shell=bash disable=SC2154
# The part of ./run that tortures: the tests that `./run test` runs as short slices, at a hundred
# times the length and with a new seed.

# at_length TITLE PYTEST_ARGUMENT...
at_length() {
  step "$1"
  LOCKGRAPH_BUILD=build "$python" -m pytest -q -n "$jobs" --timeout=3600 "${@:2}"
}

torture_with_deaths() {
  step "Deaths at each write, random kills, failed allocations and clock jumps"
  seq 0 $((jobs - 1)) | GTEST_TOTAL_SHARDS=$jobs xargs -P "$jobs" -I {} \
    env GTEST_SHARD_INDEX={} build/bin/crash_test
  at_length "Deaths and stops at each failure point, the bank, the side file and the limits" \
    tests/sql/*/test_{crashes,side_file,processes,limits,model}.py
  at_length "Sets that share commits, among kills" tests/sql/switches -k among_kills
}

torture_with_servers() {
  at_length "Crowds between hosts, and the slower failures" \
    tests/sql/cluster/test_{cluster_load,cluster_operating,failover,failover_etcd}.py
  at_length "The bank on three hosts, while agents, servers, clients and links fail" \
    tests/sql/cluster/test_cluster_{faults,deaths}.py
  at_length "Sets and presses on every kind of device, while bridges and the broker are killed" \
    tests/sql/bridge -k at_random
}

torture_the_build() {
  step "Each file compiled alone, where a unity file would hide a missing include"
  cmake -B build-plain -G Ninja --log-level=WARNING -DLOCKGRAPH_TESTS=ON -DLOCKGRAPH_BENCH=ON \
    -DCMAKE_BUILD_TYPE=None
  cmake --build build-plain -j "$jobs"
  at_length "A wheel from a git URL" tests/sql/packages -k git_url
}

torture_with_threads() {
  step "Thread sanitizer"
  configure build-threads -DLOCKGRAPH_TESTS=ON -DLOCKGRAPH_SANITIZE=thread
  cmake --build build-threads -j "$jobs" --target threads_test
  # This sanitizer's memory map clashes with the address randomisation of some kernels.
  TSAN_OPTIONS=halt_on_error=1 setarch -R build-threads/bin/threads_test
}

# fuzz SOURCE
fuzz() {
  local name seconds=$((3 * LOCKGRAPH_SCALE))
  name=fuzz_$(basename "$1" .cpp)
  # A parser tries far more inputs even in a tenth of the time.
  [[ $1 != */parsers/* ]] || seconds=$(((seconds + 9) / 10))
  local corpus=build-fuzz/corpus/$name
  mkdir -p "$corpus"
  setarch -R "build-fuzz/bin/$name" -seed="$LOCKGRAPH_SEED" -max_total_time="$seconds" \
    -timeout=20 -max_len=512 -len_control=0 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$corpus-" "$corpus" 2>&1 | sed "s/^/$name: /"
}

torture_with_fuzzers() {
  step "Building the fuzzers"
  configure build-fuzz -DCMAKE_CXX_COMPILER=clang++ -DLOCKGRAPH_TESTS=ON -DLOCKGRAPH_FUZZ=ON \
    -DLOCKGRAPH_SANITIZE=address,undefined
  cmake --build build-fuzz -j "$jobs" --target fuzzers
  step "Fuzzing"
  export -f fuzz
  # shellcheck disable=SC2016
  printf '%s\n' tests/fuzz/{parsers,targets}/*.cpp |
    xargs -P "$jobs" -I {} bash -o pipefail -c 'fuzz "$0"' {}
}

# whole_suite COMMAND
# These are slow enough at their own lengths.
whole_suite() {
  step "./run $1 all"
  env -u LOCKGRAPH_SCALE -u LOCKGRAPH_EXHAUSTIVE ./run "$1" all
}

# A part that fails does not hide what the later ones would find.
run_every_part() {
  local part failed=()
  for part in "$@"; do
    # In a condition, the subshell would ignore `set -e`.
    set +e
    (set -e && $part)
    # shellcheck disable=SC2181
    (($? == 0)) || failed+=("$part")
    set -e
  done
  ((${#failed[@]})) || return 0
  step "Failed with LOCKGRAPH_SEED=$LOCKGRAPH_SEED"
  printf '%s\n' "${failed[@]}"
  return 1
}

command_torture() {
  need_everything_for_tests clang libclang-rt-dev
  export LOCKGRAPH_SEED=${LOCKGRAPH_SEED:-$((RANDOM + 1))} LOCKGRAPH_SCALE=${LOCKGRAPH_SCALE:-100}
  export LOCKGRAPH_EXHAUSTIVE=${LOCKGRAPH_EXHAUSTIVE-1}
  step "Building, to run with LOCKGRAPH_SEED=$LOCKGRAPH_SEED LOCKGRAPH_SCALE=$LOCKGRAPH_SCALE"
  configure build -DLOCKGRAPH_TESTS=ON
  cmake --build build -j "$jobs" --target lockgraph_testing lockgraph-cli crash_test
  run_every_part "whole_suite "{ports,sanitize,newest} torture_with_{fuzzers,threads,deaths,servers} \
    torture_the_build
}
