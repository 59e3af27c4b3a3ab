# Each file in targets/ is a program, fuzz_<name>. With LOCKGRAPH_FUZZ it is a libFuzzer; without,
# a test that runs the same code on seeded random inputs.
add_library(fuzz_support STATIC fuzz.cpp)
target_link_libraries(fuzz_support PUBLIC test_host)
if(LOCKGRAPH_FUZZ)
  target_link_options(fuzz_support PUBLIC -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE seeded_main.cpp)
endif()

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS targets/*.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support lockgraph_protocol)
  add_dependencies(fuzzers fuzz_${name})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name})
  set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 600)
endforeach()

# This one runs the agent, so it has the extension's code linked in, as the program has.
set(ext ${PROJECT_SOURCE_DIR}/ext)
target_sources(fuzz_wire PRIVATE ${ext}/cli/embedded.cpp ${ext}/no_failure_points.cpp)
target_include_directories(fuzz_wire PRIVATE ${ext}/cli)
target_link_libraries(fuzz_wire PRIVATE lockgraph_sqlite lockgraph_cluster)
set_target_properties(fuzz_wire PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(fuzz_wire PRIVATE SQLITE_CORE)
