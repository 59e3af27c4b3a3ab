find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cpp)
add_library(bench_harness STATIC ${harness_sources})
target_include_directories(bench_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_harness
  PUBLIC lockgraph_core SQLite::SQLite3 PkgConfig::hiredis Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)

# Each file here that defines a Registration is a subcommand.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lockgraph-bench ${sources})
target_compile_definitions(lockgraph-bench PRIVATE LOCKGRAPH_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockgraph-bench PRIVATE bench_harness CLI11::CLI11)
