# One program has every target, and runs the one that its name gives: fuzz_<name> is a link to it.
# With LOCKGRAPH_FUZZ it is a libFuzzer; without, a test that runs the same code on seeded inputs.
# parsers/ each call one reader of bytes, and targets/ drive the whole extension.
file(GLOB targets CONFIGURE_DEPENDS parsers/*.cpp targets/*.cpp)
set(ext ${PROJECT_SOURCE_DIR}/ext)
add_executable(fuzzers fuzz.cpp ${ext}/cli/embedded.cpp ${ext}/no_failure_points.cpp)
if(LOCKGRAPH_FUZZ)
  find_package(CURL REQUIRED)
  target_sources(fuzzers PRIVATE libfuzzer_main.cpp
    ${ext}/cli/serve/etcd.cpp ${ext}/cli/serve/network.cpp)
  target_link_libraries(fuzzers PRIVATE CURL::libcurl)
  target_link_options(fuzzers PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzzers PRIVATE seeded_main.cpp)
  # It would compile the client of etcd a second time, and random bytes would seldom be JSON.
  list(FILTER targets EXCLUDE REGEX "/etcd_reply.cpp$")
endif()
target_sources(fuzzers PRIVATE ${targets})
target_include_directories(fuzzers PRIVATE ${ext}/cli)
target_compile_definitions(fuzzers PRIVATE SQLITE_CORE)
target_link_libraries(fuzzers PRIVATE test_host lockgraph_sqlite lockgraph_bridge lockgraph_cluster)

foreach(source ${targets})
  cmake_path(GET source STEM name)
  set(link ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fuzz_${name})
  add_custom_command(TARGET fuzzers POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink fuzzers ${link})
  add_test(NAME fuzz_${name} COMMAND ${link})
  set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 600)
endforeach()
